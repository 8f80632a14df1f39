// One consumer warp's sums of a window over 32 columns, on tensor cores.
//
// In mma.m16n8k16, lane 4g + t holds rows g and g + 8 of the left operand and of the result, and column g of the right
// one. Four products side by side cover the 32 columns, interleaved so that a lane loads and stores whole quads.
#pragma once

#include "common/pack.cuh"
#include "kernels/spmm_tc/by_edges.h"
#include "kernels/spmm_tc/pipeline.cuh"

namespace gcnrt {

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
template <class T>
__device__ float wide_element(const Pack<T, kQuad>& quad, int index) {
  return quad.wide(index);
}

// The scales of low-precision rows are part of the column scale, which leaves no room for weights. Their results are
// float32.
template <class T, int kTerms, bool kWeighted, bool kLowPrecision = false>
class WindowSpmm {
  static constexpr int kOperands = kWindowRows / 16, kSteps = kStageColumns / 16;
  static constexpr int kLeftTerms = kWeighted ? kTerms : 1;
  using Left = uint32_t[kLeftTerms][kSteps][4];
  using Right = uint32_t[kTerms][kSteps][kQuad][2];
  static_assert(!kWeighted || !kLowPrecision);

 public:
  using Scalar = T;
  using Result = std::conditional_t<kLowPrecision, float, T>;
  static constexpr int kRegisters = tile_registers(kLowPrecision);

  // A lane's results are two quads in each of eight rows.
  static constexpr int kRows = 2 * kOperands, kQuads = 2;
  __device__ static int place(int row) { return 8 * row + g(); }
  __device__ static int column(int quad) { return 16 * quad + kQuad * t(); }
  __device__ float& sum(int row, int quad, int i) { return sums_[row / 2][i][row % 2 * 2 + quad]; }

  // Takes the next stage from the ring and adds it. `first_byte` is where this warp's columns start in a row.
  __device__ void add_stage(Ring& ring, int first_byte, const TileView& tiles) {
    StageHeader& header = ring.header();
    header.filled.wait(ring.parity());
    const uint64_t bits = header.bits[lane()];
    const float* const values = kWeighted ? tiles.values + header.value_offsets[lane()] : nullptr;
    Right right;
    load_right(ring, first_byte, !kWeighted && tiles.column_scale, right);
    header.drained.arrive();
    ring.advance();
#pragma unroll
    for (int operand = 0; operand < kOperands; ++operand) {
      Left left;
      make_left(bits, values, operand, left);
      kLowPrecision ? multiply(left, right, sums_[operand]) : multiply_apart(left, right, sums_[operand]);
    }
  }

  // After the last stage.
  __device__ void finish() {
    if constexpr (kLowPrecision) {
#pragma unroll
      for (int i = 0; i < kOperands * kQuad * 4; ++i) sums_[i / (kQuad * 4)][i / 4 % kQuad][i % 4] *= 0.5f;
    }
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int g() { return lane() / 4; }
  __device__ static int t() { return lane() % 4; }

  __device__ static void load_right(const Ring& ring, int first_byte, bool scaled, Right& right) {
    const int offset = first_byte + (g() / 2 + g() % 2 * 4) * kQuad * sizeof(T);
#pragma unroll
    for (int pair = 0; pair < 2 * kSteps; ++pair) {
      const int low = 8 * pair + t(), high = low + 4;
      const auto low_quad = Pack<T, kQuad>::load(ring.row(low) + offset);
      const auto high_quad = Pack<T, kQuad>::load(ring.row(high) + offset);
      const float low_scale = scaled ? ring.header().column_scale[low] : 1;
      const float high_scale = scaled ? ring.header().column_scale[high] : 1;
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        // The products are rounded here and not fused into the split, whose terms must add up exactly.
        split_pair<kTerms, (kTerms < 3)>(__fmul_rn(wide_element(low_quad, i), low_scale),
                                         __fmul_rn(wide_element(high_quad, i), high_scale),
                                         [&](int term, uint32_t both) { right[term][pair / 2][i][pair % 2] = both; });
      }
    }
  }

  // An unweighted edge becomes 2.0, whose bfloat16 form is a single bit.
  __device__ static void make_left(uint64_t bits, const float* values, int operand, Left& left) {
    const int first_bit = operand / 2 * 32 + operand % 2 * 8;
    const uint32_t word = bits >> first_bit;
    const float* low = kWeighted ? values + bits_below(bits, first_bit) : nullptr;
    const float* high = kWeighted ? values + bits_below(bits, first_bit + 16) : nullptr;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      if constexpr (kWeighted) {
        const float low_value = word >> i & 1 ? *low++ : 0, high_value = word >> (16 + i) & 1 ? *high++ : 0;
        split_pair<kTerms, true>(low_value, high_value,
                                 [&](int term, uint32_t both) { left[term][i / 4][i % 4] = both; });
      } else {
        left[0][i / 4][i % 4] = word << (14 - i) & 0x40004000;
      }
    }
  }

  // Smallest terms first.
  __device__ static void multiply(const Left& left, const Right& right, float (&sums)[kQuad][4]) {
#pragma unroll
    for (int order = kTerms - 1; order >= 0; --order) {
#pragma unroll
      for (int term = 0; term <= lesser(order, kLeftTerms - 1); ++term) {
#pragma unroll
        for (int i = 0; i < kSteps * kQuad; ++i) {
          ptx::multiply_add<ptx::Input::kBFloat16>(sums[i % kQuad], left[term][i / kQuad],
                                                   right[order - term][i / kQuad][i % kQuad]);
        }
      }
    }
  }

  // Tensor cores cut their sums off instead of rounding, an error that would grow with each stage. So a stage starts
  // from zero, and joins the running sums by ordinary addition. The rounding of low-precision rows dwarfs that error.
  __device__ static void multiply_apart(const Left& left, const Right& right, float (&sums)[kQuad][4]) {
    float stage[kQuad][4] = {};
    multiply(left, right, stage);
#pragma unroll
    for (int i = 0; i < kQuad * 4; ++i) sums[i / 4][i % 4] += stage[i / 4][i % 4] * (kWeighted ? 1.0f : 0.5f);
  }

  float sums_[kOperands][kQuad][4] = {};
};

}  // namespace gcnrt
