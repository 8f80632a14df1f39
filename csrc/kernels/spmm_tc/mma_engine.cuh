// One consumer warp's sums of a window over 32 columns, with mma.sync.
//
// In mma.m16n8k16, lane 4g + t holds rows g and g + 8 of the left operand and of the result, and column g of the right
// one. Four products side by side cover the 32 columns, interleaved so that a lane loads and stores whole quads.
#pragma once

#include "kernels/spmm_tc/fragments.cuh"

namespace gcnrt {

// The scales of low-precision rows are part of the column scale, which leaves no room for weights. Their results are
// float32.
template <class T, int kTerms, bool kWeighted, bool kLowPrecision = false>
class MmaWindow {
  static constexpr int kOperands = kWindowRows / 16;
  using Left = EdgeFragments<kTerms, kWeighted>;
  using Right = uint32_t[kTerms][kSteps][kQuad][2];
  static_assert(!kWeighted || !kLowPrecision);

 public:
  using Scalar = T;
  using Result = std::conditional_t<kLowPrecision, float, T>;

  GCNRT_HD static constexpr BlockShape shape(int width) {
    return {TileEngine::kMma, width, sizeof(T), kWeighted ? kTerms : 0, kLowPrecision};
  }

  // A lane's results are two quads in each of eight rows.
  static constexpr int kRows = 2 * kOperands, kQuads = 2;
  __device__ static int place(int row) { return 8 * row + g(); }
  __device__ static int column(int quad) { return first_column() + 16 * quad + kQuad * t(); }
  __device__ float& sum(int row, int quad, int i) { return sums_[row / 2][i][row % 2 * 2 + quad]; }

  // Takes the next stage from the ring and adds it.
  __device__ void add_stage(Ring& ring, bool scaled) {
    StageHeader& header = ring.header();
    header.filled.wait(ring.parity());
    const uint64_t bits = header.bits[lane()];
    const float* const values = kWeighted ? ring.values_of_lane() : nullptr;
    Right right;
    split_rows<T, kQuad, kTerms>(
        ring, (first_column() + (g() / 2 + g() % 2 * 4) * kQuad) * sizeof(T), !kWeighted && scaled,
        [&](int term, int step, int half, int i, uint32_t both) { right[term][step][i][half] = both; });
    if (!kWeighted) header.drained.arrive();
    ring.advance();
#pragma unroll
    for (int operand = 0; operand < kOperands; ++operand) {
      const Left left(bits, values, operand);
      kLowPrecision ? multiply(left, right, sums_[operand]) : multiply_apart(left, right, sums_[operand]);
    }
    if (kWeighted) header.drained.arrive();
  }

  // After the last stage.
  __device__ void finish() {
    if constexpr (kLowPrecision) {
#pragma unroll
      for (int i = 0; i < kOperands * kQuad * 4; ++i) sums_[i / (kQuad * 4)][i / 4 % kQuad][i % 4] *= Left::kScale;
    }
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int g() { return lane() / 4; }
  __device__ static int t() { return lane() % 4; }
  __device__ static int first_column() { return threadIdx.x - lane(); }

  __device__ static void multiply(const Left& left, const Right& right, float (&sums)[kQuad][4]) {
    Left::each_product([&](int left_term, int right_term) {
#pragma unroll
      for (int i = 0; i < kSteps * kQuad; ++i) {
        ptx::multiply_add<ptx::Input::kBFloat16>(sums[i % kQuad], left.words[left_term][i / kQuad],
                                                 right[right_term][i / kQuad][i % kQuad]);
      }
    });
  }

  // Tensor cores cut their sums off instead of rounding, an error that would grow with each stage. So a stage starts
  // from zero, and joins the running sums by ordinary addition. The rounding of low-precision rows dwarfs that error.
  __device__ static void multiply_apart(const Left& left, const Right& right, float (&sums)[kQuad][4]) {
    float stage[kQuad][4] = {};
    multiply(left, right, stage);
#pragma unroll
    for (int i = 0; i < kQuad * 4; ++i) sums[i / 4][i % 4] += stage[i / 4][i % 4] * Left::kScale;
  }

  float sums_[kOperands][kQuad][4] = {};
};

}  // namespace gcnrt
