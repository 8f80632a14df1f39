// A tall 16-bit GEMM whose weight stays in shared memory. Nothing is packed, and nothing passes through registers on
// its way in. Two warpgroups take tiles of 64 rows in turn, so that one stores while the other multiplies.
#include "common/wgmma.cuh"
#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/tensor_map.cuh"

namespace gcnrt::dense {
namespace {

constexpr int kBoxLines = 64, kSliceDepth = 16, kWarpRows = 16;
constexpr int kSwizzleBytes = 8 * kStepBytes;  // The pattern repeats after eight lines.

struct Maps {
  CUtensorMap left, right, out;
};

struct Barriers {
  ptx::Barrier weight[kMostStationarySteps], rows[2][kMostStationarySteps];
};

// kAcross: the weight is stored with the depth outermost, as for an input's gradient.
template <class F, int kWidth, bool kAcross, bool kAffine>
class Stationary {
  using T = typename F::Element;
  static constexpr int kBoxes = kWidth / kBoxLines, kDepth = step_depth(F::kForm);

 public:
  __device__ Stationary(std::byte* shared, const Gemm& gemm, const Maps& maps, int steps)
      : shared_(shared),
        gemm_(gemm),
        maps_(maps),
        steps_(steps),
        group_(__shfl_sync(kWholeWarp, threadIdx.x / kGroupThreads, 0)) {}

  __device__ Barriers& barriers() const { return *reinterpret_cast<Barriers*>(staging(kMultiplierWarps)); }
  __device__ int group() const { return group_; }

  __device__ void load_weight() const {
    for (int step = 0; step < steps_; ++step) {
      ptx::Barrier& landed = barriers().weight[step];
      landed.arrive_expecting(kBoxes * kStationaryBoxBytes);
      for (int box = 0; box < kBoxes; ++box) {
        const int column = first_column() + box * kBoxLines, depth = step * kDepth;
        landed.tma_copy_box(weight(step) + box * kStationaryBoxBytes, &maps_.right, kAcross ? column : depth,
                            kAcross ? depth : column);
      }
    }
  }

  __device__ void load_rows(int first_row) const {
    for (int step = 0; step < steps_; ++step) {
      ptx::Barrier& landed = barriers().rows[group_][step];
      landed.arrive_expecting(kStationaryBoxBytes);
      landed.tma_copy_box(rows(step), &maps_.left, step * kDepth, first_row);
    }
  }

  __device__ void multiply(float (&sums)[kWidth / 2], int parity) const {
    constexpr int kEach = lesser(kWidth, wgmma::kWidestInstruction);
    constexpr uint64_t kAlongLines = wgmma::kSwizzle128 | wgmma::strides(kPackBytes, kSwizzleBytes);
    constexpr uint64_t kAcrossLines = wgmma::kSwizzle128 | wgmma::strides(kStationaryBoxBytes, kSwizzleBytes);
    wgmma::pin(sums);
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      barriers().weight[step].wait_or_trap(0);
      barriers().rows[group_][step].wait_or_trap(parity);
      const uint64_t left = kAlongLines | wgmma::start(ptx::shared_address(rows(step)));
      const uint64_t right = (kAcross ? kAcrossLines : kAlongLines) | wgmma::start(ptx::shared_address(weight(step)));
      wgmma::begin();
#pragma unroll
      for (int depth = 0; depth < kDepth; depth += kSliceDepth) {
#pragma unroll
        for (int column = 0; column < kWidth; column += kEach) {
          const int offset = column * kStepBytes + depth * (kAcross ? kStepBytes : sizeof(T));
          wgmma::multiply_from_shared<kEach, input_of(F::kForm), kAcross>(
              sums + column / 2, left + depth * sizeof(T) / kPackBytes, right + offset / kPackBytes, step + depth > 0);
        }
      }
      wgmma::commit();
    }
    wgmma::wait();
    wgmma::pin(sums);
  }

  // Each warp hands its 16 rows to TMA, 64 columns at a time.
  __device__ void store(const float (&sums)[kWidth / 2], int tile_row, int& turn) const {
    const int lane = threadIdx.x % kWarpLanes, warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarpLanes, 0);
    const int first_row = tile_row + warp % 4 * kWarpRows;
    const int rows[] = {min(first_row + lane / 4, gemm_.rows - 1), min(first_row + lane / 4 + 8, gemm_.rows - 1)};
    const float scales[] = {scale_of(gemm_, rows[0]), scale_of(gemm_, rows[1])};
    const Finish<T, kAffine, T> finish{gemm_.epilogue};
    const bool is_bare = kAffine && !gemm_.epilogue.bias && !gemm_.epilogue.row_scale;
#pragma unroll
    for (int box = 0; box < kBoxes; ++box, turn ^= 1) {
      const int box_column = first_column() + box * kBoxLines;
      if (box_column >= gemm_.columns || first_row >= gemm_.rows) break;
      uint32_t words[kBoxLines / 4];
      const auto pair_at = [&](int word) { return sums + box * kBoxLines / 2 + 2 * word; };
      if (is_bare) {
#pragma unroll
        for (int word = 0; word < kBoxLines / 4; ++word) words[word] = rounded(pair_at(word));
      } else {
#pragma unroll
        for (int word = 0; word < kBoxLines / 4; ++word) {
          const int column = min(box_column + word / 2 * 8 + lane % 4 * 2, gemm_.columns - 2);
          float pair[] = {pair_at(word)[0], pair_at(word)[1]};
          finish(pair, scales[word % 2],
                 finish.template load<2>(rows[word % 2] * gemm_.out_row_stride + column, column));
          words[word] = rounded(pair);
        }
      }
      std::byte* const staged = staging(warp) + turn * kWarpRows * kStepBytes;
      if (lane == 0) ptx::wait_for_store_reads<1>();
      __syncwarp();
#pragma unroll
      for (int pack = 0; pack < kStepBytes / kPackBytes; pack += 2) {
        const int offset = lane % 16 * kStepBytes + ((pack + lane / 16) ^ lane % 8) * kPackBytes;
        ptx::store_matrices(ptx::shared_address(staged) + offset, words + 2 * pack);
      }
      ptx::publish_stores();
      __syncwarp();
      if (lane == 0) ptx::tma_store_box(staged, &maps_.out, box_column, first_row);
    }
  }

 private:
  __device__ static int first_column() { return blockIdx.y * kWidth; }

  __device__ static uint32_t rounded(const float* pair) {
    return std::is_same_v<T, Half> ? ptx::round_half_pair(pair[0], pair[1]) : ptx::round_pair(pair[0], pair[1]);
  }

  __device__ std::byte* weight(int step) const { return shared_ + step * kBoxes * kStationaryBoxBytes; }
  __device__ std::byte* rows(int step) const { return weight(steps_) + (group_ * steps_ + step) * kStationaryBoxBytes; }
  __device__ std::byte* staging(int warp) const {
    return weight(steps_) + 2 * steps_ * kStationaryBoxBytes + warp * kStagingBytes;
  }

  std::byte* const shared_;
  const Gemm& gemm_;
  const Maps& maps_;
  const int steps_, group_;
};

template <class F, int kWidth, bool kAcross, bool kAffine>
__global__ void __launch_bounds__(2 * kGroupThreads, kWidth == 256 ? 1 : 2)
    stationary(const __grid_constant__ Gemm gemm, const __grid_constant__ Maps maps, int steps) {
  extern __shared__ __align__(kSwizzleBytes) std::byte swizzled[];
  const Stationary<F, kWidth, kAcross, kAffine> block(swizzled, gemm, maps, steps);
  const int warp = __shfl_sync(kWholeWarp, threadIdx.x / kWarpLanes % 4, 0);
  if (threadIdx.x < 3) prefetch_map((&maps.left)[threadIdx.x]);
  if (threadIdx.x < sizeof(Barriers) / sizeof(ptx::Barrier)) {
    reinterpret_cast<ptx::Barrier*>(&block.barriers())[threadIdx.x].init(1);
    ptx::publish_barriers();
  }
  __syncthreads();
  await_previous_kernel();

  const int64_t stride = 2 * gridDim.x * kGroupRows;
  int64_t row = (block.group() * gridDim.x + blockIdx.x) * kGroupRows;
  if (warp == 1 && block.group() == 0 && is_driver()) block.load_weight();
  if (warp == 0 && row < gemm.rows && is_driver()) block.load_rows(row);
  __syncwarp();
  // The second group starts a tile's multiplication late, and then stays so.
  constexpr int kHandOver = 2;
  if (block.group() == 1) ptx::sync_threads<2 * kGroupThreads>(kHandOver);
  for (int parity = 0, turn = 0; row < gemm.rows; row += stride, parity ^= 1) {
    float sums[kWidth / 2];
    block.multiply(sums, parity);
    if (row < stride && block.group() == 0) ptx::arrive_at_sync<2 * kGroupThreads>(kHandOver);
    ptx::sync_threads<kGroupThreads>(block.group());
    if (warp == 0 && row + stride < gemm.rows && is_driver()) block.load_rows(row + stride);
    __syncwarp();
    block.store(sums, row, turn);
  }
  if (threadIdx.x % kWarpLanes == 0) ptx::wait_for_store_reads<0>();  // Shared memory must outlive them.
}

LineClass lines_of(const void* data, int64_t stride, int length, int lines) {
  return {reinterpret_cast<uint64_t>(data), 2 * stride, 2 * int64_t{length}, lines};
}

template <class F, int kWidth>
void launch_stationary(const Context& context, const Gemm& gemm, const Schedule& schedule) {
  const Operand& right = gemm.right;
  const bool across = right.depth_stride != 1, affine = gemm.epilogue.is_affine();
  const auto map = [](const LineClass& lines, int box_lines) {
    return tensor_map(lines, 2, {box_lines, kStepBytes}, CU_TENSOR_MAP_SWIZZLE_128B);
  };
  const Maps maps{map(lines_of(gemm.left.data, gemm.left.stride, gemm.depth, gemm.rows), kGroupRows),
                  map(across ? lines_of(right.data, right.depth_stride, gemm.columns, gemm.depth)
                             : lines_of(right.data, right.stride, gemm.depth, gemm.columns),
                      kBoxLines),
                  map(lines_of(gemm.out, gemm.out_row_stride, gemm.columns, gemm.rows), kWarpRows)};
  const auto kernel = across ? (affine ? stationary<F, kWidth, true, true> : stationary<F, kWidth, true, false>)
                             : (affine ? stationary<F, kWidth, false, true> : stationary<F, kWidth, false, false>);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit(90)));
  const Grid grid{schedule.blocks / schedule.across(), 2 * kGroupThreads, schedule.across(),
                  size_t(stationary_bytes(kWidth, schedule.steps))};
  launch(context, kernel, grid, gemm, maps, schedule.steps);
}

}  // namespace

void run_stationary_sm90a(const Context& context, const Gemm& gemm, const Schedule& schedule) {
  with_form(gemm.form, [&]<class F>(F) {
    if constexpr (sizeof(typename F::Element) == 2) {
      const int width = schedule.coarse.columns;
      const auto run = width == 64    ? launch_stationary<F, 64>
                       : width == 128 ? launch_stationary<F, 128>
                                      : launch_stationary<F, 256>;
      run(context, gemm, schedule);
    }
  });
}

}  // namespace gcnrt::dense
