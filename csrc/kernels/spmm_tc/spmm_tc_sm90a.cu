// A warpgroup's sums of a window, with wgmma.
//
// Only the left operand can come from registers, where x must be split. So the product is transposed: 64 columns of x
// on the left, and on the right the stage's edges, which the four warps spell out in shared memory, a quarter each.
#include "common/wgmma.cuh"
#include "kernels/spmm_tc/kernel.cuh"

namespace gcnrt {
namespace {

// It takes kSlices slices of 64 columns in turn.
template <class T, int kTerms, bool kWeighted, int kSlices>
class WgmmaWindow {
  using Edges = EdgeFragments<kTerms, kWeighted>;
  static constexpr int kSliceColumns = 64, kSums = kWindowRows / 2, kThreads = kMostConsumers * kWarpLanes;
  // The edges lie as [term][8 rows of the window][8 of the stage's columns], and each item is a core matrix.
  static constexpr int kCoreBytes = 128, kOctetBytes = kCoreBytes * kStageColumns / 8, kTermBytes = 2 * kStageCells;

 public:
  using Scalar = T;
  using Result = T;

  GCNRT_HD static constexpr BlockShape shape(int width) {
    return {kSlices == 1 ? TileEngine::kWgmma64 : TileEngine::kWgmma128, width, sizeof(T), kWeighted ? kTerms : 0,
            false};
  }

  // After `finish`, a lane's results are a quad of each slice in each of eight rows.
  static constexpr int kRows = kWindowRows / 8, kQuads = kSlices;
  __device__ static int place(int row) { return 8 * row + 2 * (lane() % 4) + is_upper(); }
  __device__ static int column(int quad) {
    return kSliceColumns * quad + 16 * warp() + kQuad * (lane() / 4 % 2 + lane() / 16 * 2);
  }
  __device__ float& sum(int row, int quad, int i) { return sums_[quad][4 * row + i % 2 * 2 + i / 2]; }

  // Takes the next stage from the ring and adds it.
  __device__ void add_stage(Ring& ring, bool scaled) {
    StageHeader& header = ring.header();
    header.filled.wait(ring.parity());
    const uint32_t edges = ptx::shared_address(ring.block_memory());
    spell_out(Edges(header.bits[lane()], kWeighted ? ring.values_of_lane() : nullptr, warp()), edges);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      uint32_t rows[kTerms][kSteps][4];
      split_rows<T, 2, kTerms>(
          ring, (column(slice) + 2 * is_upper()) * sizeof(T), !kWeighted && scaled,
          [&](int term, int step, int half, int i, uint32_t both) { rows[term][step][2 * half + i] = both; });
      if (slice == kSlices - 1) header.drained.arrive();
      if (slice == 0) ptx::sync_threads<kThreads>();
      multiply(rows, edges, sums_[slice]);
    }
    ring.advance();
  }

  // A lane has summed two columns of two adjacent rows. It trades one row for the other half of its quad.
  __device__ void finish() {
#pragma unroll
    for (int i = 0; i < kSlices * kSums; i += 2) {
      float &even_row = sums_[i / kSums][i % kSums], &odd_row = sums_[i / kSums][i % kSums + 1];
      const float traded = __shfl_xor_sync(kWholeWarp, is_upper() ? even_row : odd_row, 8);
      even_row = is_upper() ? traded : even_row;
      odd_row = is_upper() ? odd_row : traded;
    }
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int warp() { return threadIdx.x / kWarpLanes; }
  __device__ static int is_upper() { return lane() / 8 % 2; }

  __device__ static void spell_out(const Edges& fragments, uint32_t edges) {
    const uint32_t row =
        edges + (2 * warp() + is_upper()) * kOctetBytes + lane() / 16 * kCoreBytes + lane() % 8 * kPackBytes;
    ptx::sync_threads<kThreads>();  // Every warp has multiplied the stage before.
#pragma unroll
    for (int i = 0; i < Edges::kTerms * kSteps; ++i)
      ptx::store_matrices(row + i / kSteps * kTermBytes + i % kSteps * 2 * kCoreBytes,
                          fragments.words[i / kSteps][i % kSteps]);
    ptx::publish_stores();
  }

  // A stage starts from zero, as in MmaWindow.
  __device__ static void multiply(uint32_t (&rows)[kTerms][kSteps][4], uint32_t edges, float (&sums)[kSums]) {
    const uint64_t cores = wgmma::start(edges) | wgmma::strides(kCoreBytes, kOctetBytes);
    float stage[kSums];
    bool adds = false;
    wgmma::pin(rows);
    wgmma::begin();
    Edges::each_product([&](int edges_term, int rows_term) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step, adds = true) {
        const int offset = edges_term * kTermBytes + step * 2 * kCoreBytes;
        wgmma::multiply<kWindowRows, ptx::Input::kBFloat16>(stage, rows[rows_term][step], cores + offset / kPackBytes,
                                                            adds);
      }
    });
    wgmma::end();
    wgmma::pin(stage);
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] += stage[i] * Edges::kScale;
  }

  float sums_[kSlices][kSums] = {};
};

}  // namespace

void spmm_tc_sm90a(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                   const Settings& settings, bool allow_tf32) {
  with_terms(tiles, operands, allow_tf32, [&]<class T, int kTerms, bool kWeighted>() {
    const auto run = TileEngine(settings.algorithm) == TileEngine::kWgmma64
                         ? launch_tiles<WgmmaWindow<T, kTerms, kWeighted, 1>>
                         : launch_tiles<WgmmaWindow<T, kTerms, kWeighted, 2>>;
    run(context, tiles, plan, operands, settings.tma);
  });
}

}  // namespace gcnrt
