// The low-precision GEMM's use of the tensor cores, with mma.sync and with wgmma.
#pragma once

#include "common/wgmma.cuh"
#include "kernels/mx/codes.cuh"
#include "kernels/mx/variant.h"

namespace gcnrt::mx {

// A warp's sums for one slab. Lane 4g + t holds, at 4j + 2h + e, row g + 8h at position 8j + 2t + e.
inline constexpr int kSlabSums = kWarpRows * kSlabColumns / kWarpLanes;

// A warp's rows of a for one slice. Lane 4g + t holds, in word 2c + h, row g + 8h from depth 16c + 4t.
struct Fragment {
  uint32_t words[4];
};

// Where a 16-byte chunk of a row of one step lies: wgmma's 128-byte swizzle, which also suits ldmatrix.
__device__ inline uint32_t swizzled(int row, int chunk) { return row * kStepDepth + (chunk ^ (row & 7)) * kPackBytes; }

__device__ inline Fragment load_fragment(uint32_t row) {
  Fragment loaded;
  ptx::load_matrices(loaded.words, row);
  return loaded;
}

// sums = a * (one slice of the slab of b at `slab`), plus what they were if `keep`. Calls lie between `begin` and
// `end`, and `settle` brackets both.
template <Instruction kInstruction, Element kA, Element kB>
struct Multiplier;

template <Element kA, Element kB>
struct Multiplier<Instruction::kWarp, kA, kB> {
  __device__ static void publish() {}
  __device__ static void begin() {}
  __device__ static void end() {}
  template <class Sum>
  __device__ static void settle(Sum (&)[kSlabSums]) {}

  template <class Sum>
  __device__ static void add(Sum (&sums)[kSlabSums], const Fragment& a, uint32_t slab, int slice, bool keep) {
    const int lane = threadIdx.x % kWarpLanes;
#pragma unroll
    for (int i = 0; i < kSlabSums; ++i) sums[i] = keep ? sums[i] : 0;
#pragma unroll
    for (int j = 0; j < kSlabColumns / 8; j += 2) {
      const Fragment b = load_fragment(slab + swizzled(8 * (j + lane / 16) + lane % 8, 2 * slice + lane / 8 % 2));
      add_eight_columns(sums + 4 * j, a.words, b.words);
      add_eight_columns(sums + 4 * j + 4, a.words, b.words + 2);
    }
  }

 private:
  __device__ static void add_eight_columns(int* sums, const uint32_t* a, const uint32_t* b) {
    ptx::multiply_add<ptx::Input::kInt8>(sums, a, b);
  }

  // The instruction takes a lane's two pairs to lie eight apart. They are adjacent, but alike in a and b.
  __device__ static void add_eight_columns(float* sums, const uint32_t* a, const uint32_t* b) {
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const uint32_t left[] = {widen_pair<kA>(a[2 * c], 0), widen_pair<kA>(a[2 * c + 1], 0),
                               widen_pair<kA>(a[2 * c], 1), widen_pair<kA>(a[2 * c + 1], 1)};
      const uint32_t right[] = {widen_pair<kB>(b[c], 0), widen_pair<kB>(b[c], 1)};
      ptx::multiply_add<ptx::Input::kFloat16>(sums, left, right);
    }
  }
};

constexpr ptx::Input input_of(Element element) {
  return element == Element::kInt8   ? ptx::Input::kInt8
         : element == Element::kE4M3 ? ptx::Input::kE4M3
                                     : ptx::Input::kE5M2;
}

template <Element kA, Element kB>
struct Multiplier<Instruction::kWarpGroup, kA, kB> {
  // Lets the tensor cores see what this thread has copied, once a barrier has followed.
  __device__ static void publish() { ptx::publish_stores(); }
  __device__ static void begin() { wgmma::begin(); }
  __device__ static void end() { wgmma::end(); }

  template <class Sum>
  __device__ static void settle(Sum (&sums)[kSlabSums]) {
    wgmma::pin(sums);
  }

  template <class Sum>
  __device__ static void add(Sum (&sums)[kSlabSums], const Fragment& a, uint32_t slab, int slice, bool keep) {
    constexpr uint64_t kLayout = wgmma::strides(kPackBytes, 8 * kStepDepth) | wgmma::kSwizzle128;
    const uint64_t b = kLayout | (wgmma::start(slab) + slice * (kSliceDepth / kPackBytes));
    wgmma::multiply<kSlabColumns, input_of(kA), input_of(kB)>(sums, a.words, b, keep);
  }
};

}  // namespace gcnrt::mx
