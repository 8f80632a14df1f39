// A stage's edges and its rows of x as the bfloat16 operands of tensor cores.
#pragma once

#include "common/pack.cuh"
#include "kernels/spmm_tc/by_edges.h"
#include "kernels/spmm_tc/pipeline.cuh"

namespace gcnrt {

inline constexpr int kSteps = kStageColumns / 16;

// Writes two floats as kTerms pairs of bfloat16 values that add up to them, largest first. Three terms are exact even
// if they are cut off rather than rounded, which is cheaper.
template <int kTerms, bool kRound, class Store>
__device__ void split_pair(float low, float high, const Store& store) {
#pragma unroll
  for (int term = 0; term < kTerms; ++term) {
    const uint32_t low_bits = __float_as_uint(low), high_bits = __float_as_uint(high);
    const uint32_t pair = kRound ? ptx::round_pair(low, high) : __byte_perm(low_bits, high_bits, 0x7632);
    store(term, pair);
    low -= __uint_as_float(kRound ? pair << 16 : low_bits & 0xffff0000);
    high -= __uint_as_float((kRound ? pair : high_bits) & 0xffff0000);
  }
}

// Types of rows with a quicker way overload this.
template <class T, int kSize>
__device__ float wide_element(const Pack<T, kSize>& pack, int index) {
  return pack.wide(index);
}

// Calls store(term, step, half of the step, i, register) for kSize adjacent elements of each of this lane's rows of x.
template <class T, int kSize, int kTerms, class Store>
__device__ void split_rows(const Ring& ring, int first_byte, bool scaled, const Store& store) {
#pragma unroll
  for (int pair = 0; pair < 2 * kSteps; ++pair) {
    const int low = 8 * pair + threadIdx.x % 4, high = low + 4;
    const auto low_pack = Pack<T, kSize>::load(ring.row(low) + first_byte);
    const auto high_pack = Pack<T, kSize>::load(ring.row(high) + first_byte);
    const float low_scale = scaled ? ring.header().column_scale[low] : 1;
    const float high_scale = scaled ? ring.header().column_scale[high] : 1;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      // The products are rounded here and not fused into the split, whose terms must add up exactly.
      split_pair<kTerms, (kTerms < 3)>(__fmul_rn(wide_element(low_pack, i), low_scale),
                                       __fmul_rn(wide_element(high_pack, i), high_scale),
                                       [&](int term, uint32_t both) { store(term, pair / 2, pair % 2, i, both); });
    }
  }
}

// 16 rows of a stage's edges, in the layout of mma.m16n8k16's left operand.
template <int kRowTerms, bool kWeighted>
struct EdgeFragments {
  static constexpr int kTerms = kWeighted ? kRowTerms : 1;
  // An unweighted edge becomes 2.0, whose bfloat16 form is a single bit. This undoes that.
  static constexpr float kScale = kWeighted ? 1 : 0.5f;

  uint32_t words[kTerms][kSteps][4];

  // `bits` and `values` are this lane's.
  __device__ EdgeFragments(uint64_t bits, const float* values, int operand) {
    const int first_bit = first_bit_of(operand);
    const uint32_t word = bits >> first_bit;
    const float* low = kWeighted ? values + bits_below(bits, first_bit) : nullptr;
    const float* high = kWeighted ? values + bits_below(bits, first_bit + 16) : nullptr;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      if constexpr (kWeighted) {
        const float low_value = word >> i & 1 ? *low++ : 0, high_value = word >> (16 + i) & 1 ? *high++ : 0;
        split_pair<kTerms, true>(low_value, high_value,
                                 [&](int term, uint32_t both) { words[term][i / 4][i % 4] = both; });
      } else {
        words[0][i / 4][i % 4] = word << (14 - i) & 0x40004000;
      }
    }
  }

  // Calls multiply(the edges' term, the rows' term) for the products that count, smallest first.
  template <class Multiply>
  __device__ __forceinline__ static void each_product(const Multiply& multiply) {
#pragma unroll
    for (int order = kRowTerms - 1; order >= 0; --order) {
#pragma unroll
      for (int term = 0; term <= lesser(order, kTerms - 1); ++term) multiply(term, order - term);
    }
  }
};

}  // namespace gcnrt
