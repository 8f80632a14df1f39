// What the kernels that give a warp one row, or one neighbour group, have in common.
#pragma once

#include "common/launch.cuh"
#include "common/pack.cuh"
#include "common/ptx.cuh"
#include "common/row_group.cuh"
#include "kernels/maxk/settings.h"

namespace gcnrt::maxk {

__device__ inline int lane_index() { return threadIdx.x % kWarpLanes; }
__device__ inline int64_t warp_index() { return thread_index() / kWarpLanes; }
__device__ inline unsigned earlier_lanes() { return (1u << lane_index()) - 1; }

inline Grid grid_of_warps(int64_t warps, int threads = 256, size_t shared_bytes_per_warp = 0) {
  const int per_block = threads / kWarpLanes;
  return {ceil_div(warps, per_block), threads, 1, shared_bytes_per_warp * per_block};
}

template <class Kernel>
void allow_shared_memory(const Context& context, Kernel kernel, const Grid& grid) {
  constexpr size_t kUnaskedBytes = 48 << 10;
  if (grid.shared_bytes > kUnaskedBytes)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most_shared_bytes(gpu::describe(context.device).capability)));
}

template <class W>
__device__ W* shared_memory() {
  extern __shared__ uint4 shared_words[];
  return reinterpret_cast<W*>(shared_words);
}

// A place in shared memory, for inner loops: given a pointer, the compiler works its address out again at every use.
template <class W>
struct SharedRow {
  uint32_t address;

  __device__ static SharedRow at(const W* pointer) { return {uint32_t(settled(int(ptx::shared_address(pointer))))}; }
  __device__ SharedRow operator+(unsigned offset) const { return {address + offset * unsigned(sizeof(W))}; }

  __device__ W load() const {
    W value;
    if constexpr (sizeof(W) == 4) {
      asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address) : "memory");
    } else {
      asm volatile("ld.shared.f64 %0, [%1];" : "=d"(value) : "r"(address) : "memory");
    }
    return value;
  }

  __device__ void store(W value) const {
    if constexpr (sizeof(W) == 4) {
      asm volatile("st.shared.f32 [%1], %0;" ::"f"(value), "r"(address) : "memory");
    } else {
      asm volatile("st.shared.f64 [%1], %0;" ::"d"(value), "r"(address) : "memory");
    }
  }
};

// Row `row` of a matrix in global memory, in one instruction.
template <class T>
__device__ T* row_of(T* first, int row, int row_bytes) {
  T* row_start;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(row_start) : "r"(row), "r"(row_bytes), "l"(first));
  __builtin_assume(__isGlobal(row_start));
  return row_start;
}

// The edges `first`, `first + step`, ... Those past `end` repeat the last, so that no load needs a test.
template <class W, int kCount>
__device__ void load_edges(const SparseRows& matrix, int first, int step, int end, int (&neighbours)[kCount],
                           W (&weights)[kCount]) {
#pragma unroll
  for (int u = 0; u < kCount; ++u) {
    const int edge = min(first + u * step, end - 1);
    neighbours[u] = matrix.indices[edge];
    weights[u] = factor<W>(matrix.values, edge);
  }
}

// Adjacent indices, moved by one load and left packed until they are used.
template <class Index, int kSize>
struct Columns {
  static constexpr int kBytes = sizeof(Index) * kSize;
  using Unit = std::conditional_t<kBytes == 8, uint64_t, std::conditional_t<kBytes == 1, uint8_t, Word<kBytes>>>;

  std::conditional_t<kBytes == 8, uint64_t, uint32_t> bits;

  __device__ static Columns load(const Index* address) { return {*reinterpret_cast<const Unit*>(address)}; }

  __device__ unsigned operator[](int index) const {
    if constexpr (sizeof(Index) == 1) return __byte_perm(uint64_t{bits} >> index / 4 * 32, 0, 0x4440 + index % 4);
    return Index(bits >> 8 * sizeof(Index) * index);
  }
};

}  // namespace gcnrt::maxk
