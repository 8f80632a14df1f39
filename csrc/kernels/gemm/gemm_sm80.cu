// A GEMM's launches: packing a small right operand, the main loop, and the sum of split-K's slices.
#include "kernels/gemm/main_loop.cuh"
#include "kernels/gemm/mma_engine.cuh"

namespace gcnrt::dense {
namespace {

constexpr int kPackThreads = 128;
constexpr int kAddingWarps = 8;

template <class F>
__global__ void pack_right(Gemm gemm, int steps, int positions, std::byte* packed) {
  using T = typename F::Element;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");  // The main loop may be set up at once: it waits for this to end.
#endif
  // Eight neighbours write one core matrix, and a warp reads runs of both the columns and the depth.
  const int64_t core = thread_index() / kCoreColumns, octet = core / F::kChunks;
  const int chunk = core % F::kChunks, octets = positions / kCoreColumns, step = octet / octets;
  const int position = octet % octets * kCoreColumns + threadIdx.x % kCoreColumns;
  const int column = Packed<F>::column_at(position);
  const T* elements = static_cast<const T*>(gemm.right.data) + column * gemm.right.stride;
  await_previous_kernel();
  if (step >= steps) return;
  Packed<F>::write(packed + int64_t{step} * positions * Packed<F>::kColumnBytes, position, chunk,
                   [&](int pack, int element) {
                     const int depth = step * step_depth(F::kForm) + pack * kPackElements<F> + element;
                     const bool inside = column < gemm.columns && depth < gemm.depth;
                     return inside ? elements[depth * gemm.right.depth_stride] : T{};
                   });
}

// A block finishes 32 elements. Each warp adds every eighth slice, and the first adds up the warps.
template <class T>
__global__ void reduce_split_k(const __grid_constant__ Job job) {
  __shared__ float of_warp[kAddingWarps][kWarpLanes];
  await_previous_kernel();
  const Gemm& gemm = job.gemm;
  const int warp = threadIdx.x / kWarpLanes, lane = threadIdx.x % kWarpLanes;
  const int64_t index = int64_t{blockIdx.x} * kWarpLanes + lane, each = int64_t{gemm.rows} * job.partial_columns;
  float sum = 0;
  if (index < each) {
#pragma unroll 4
    for (int slice = warp; slice < job.schedule.slices; slice += kAddingWarps) sum += job.partial[slice * each + index];
  }
  of_warp[warp][lane] = sum;
  __syncthreads();
  if (warp != 0 || index >= each) return;
  for (int other = 1; other < kAddingWarps; ++other) sum += of_warp[other][lane];
  const int row = index / job.partial_columns, column = index % job.partial_columns;
  if (column >= gemm.columns) return;
  static_cast<T*>(gemm.out)[row * gemm.out_row_stride + column * gemm.out_column_stride] =
      finished<T>(gemm, sum, row, column);
}

// Whether it is 16-bit lines of adjacent elements, one way or the other, that each start on a pack.
bool has_aligned_lines(const Operand& operand) {
  const int64_t apart = operand.depth_stride == 1 ? operand.stride : operand.stride == 1 ? operand.depth_stride : 0;
  return apart > 0 && (reinterpret_cast<uint64_t>(operand.data) | 2 * apart) % kPackBytes == 0;
}

}  // namespace

void multiply_cuda(const Context& context, const Gemm& gemm, const Schedule& schedule, bool portable) {
  if (schedule.stationary && gemm.left.depth_stride == 1 && has_aligned_lines(gemm.left) &&
      has_aligned_lines(gemm.right))
    return run_stationary_sm90a(context, gemm, schedule);
  const int capability = gpu::describe(context.device).capability;
  const bool tall = gemm.layout == Layout::kTall, split_k = !tall || schedule.slices > 1;
  const int packed_columns = schedule.across() * schedule.coarse.columns;
  const int partial_columns = round_up(gemm.columns, kPackBytes / element_bytes(gemm.form));
  const Bytes packed(context, tall ? int64_t{schedule.steps} * packed_columns * packed_column_bytes(gemm.form) : 0);
  const Buffer<float> partial(context, split_k ? int64_t{schedule.slices} * gemm.rows * partial_columns : 0);
  Stages stages = stages_for(gemm.form, gemm.layout, schedule.coarse, shared_limit(capability));
  if (const int whole_tiles = stages.count / schedule.steps * schedule.steps; !split_k && whole_tiles >= kFewestStages)
    stages.count = whole_tiles;  // See load_tall.
  const Job job{gemm,
                schedule,
                stages,
                log_classes_of(gemm),
                {delays_of(gemm, kLeft), delays_of(gemm, kRight)},
                packed.data(),
                packed_columns,
                partial.data(),
                partial_columns};

  with_form(gemm.form, [&]<class F>(F) {
    if (tall) {
      const int64_t threads = int64_t{schedule.steps} * packed_columns * F::kChunks;
      // Kernels share a multiprocessor only if they divide its memory alike.
      set_once<pack_right<F>>(context, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
      launch(context, pack_right<F>, {ceil_div(threads, kPackThreads), kPackThreads}, gemm, schedule.steps,
             packed_columns, packed.data());
    }
    if (portable || capability != 90) {
      run_main_loop<MmaEngine>(context, job);
    } else {
      run_main_loop_sm90a(context, job);
    }
    if (split_k) {
      const int64_t blocks = ceil_div(int64_t{gemm.rows} * partial_columns, kWarpLanes);
      launch(context, reduce_split_k<typename F::Element>, {blocks, kAddingWarps * kWarpLanes}, job);
    }
  });
}

}  // namespace gcnrt::dense
