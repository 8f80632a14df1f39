// A warp's two kinds of product, for 16 rows of a window and the 32 columns of a stage.
//
// In mma.sync, lane 4g + t holds rows g and g + 8 of the result, and columns 2t and 2t + 1 of every eight.
#pragma once

#include "common/pack.cuh"
#include "kernels/attention_tc/block_shape.h"
#include "kernels/edge_pass/lane.cuh"

namespace gcnrt {

// [eight columns][2 * (0 for row g, 1 for row g + 8) + (0 for column 2t, 1 for the next)]
template <int kColumns>
using Fragments = float[kColumns / 8][4];
using Cells = Fragments<kStageColumns>;

template <class T, int kWidth>
class Products {
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr int kPitch = kWidth * sizeof(T) + kPackBytes, kDepthBytes = 32;
  static constexpr ptx::Input kInput = kIsFloat                  ? ptx::Input::kTf32
                                       : std::is_same_v<T, Half> ? ptx::Input::kFloat16
                                                                 : ptx::Input::kBFloat16;

 public:
  // The column of the head that `add_weighted` leaves at this place of a lane's Fragments.
  __device__ static int column(int octet, int next) {
    return kIsFloat ? octet / 4 * 32 + 8 * t() + 4 * next + octet % 4 : 8 * octet + 2 * t() + next;
  }

  // cells = own . other. The pass over sources has the operands exchanged, and gets the same bits.
  template <bool kExchanged>
  __device__ static void dot(const char* own, const char* other, Cells& cells) {
    const uint32_t left = ptx::shared_address(own) + lane() % 16 * kPitch + lane() / 16 * kPackBytes;
    const uint32_t right =
        ptx::shared_address(other) + (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * kPackBytes;
    unrolled<16>([&](int i) { cells[i / 4][i % 4] = 0; });
#pragma unroll(kIsFloat ? 2 : 8)
    for (int depth = 0; depth < kWidth * int(sizeof(T)); depth += kDepthBytes) {
      uint32_t a[4], b[8];
      ptx::load_matrices(a, left + depth);
      unrolled<2>([&](int half) { ptx::load_matrices(b + 4 * half, right + 16 * half * kPitch + depth); });
      const Operand<4> rows(a);
      unrolled<4>([&](int octet) { add_product<kExchanged>(cells[octet], rows, Operand<2>(b + 2 * octet)); });
    }
  }

  // sums += weights other
  __device__ static void add_weighted(const Cells& weights, const char* other, Fragments<kWidth>& sums) {
    if constexpr (kIsFloat) {
      // The depth is taken in the order in which a lane holds the weights, and four products share each load.
      const char* const first = other + 2 * t() * kPitch + lane() / 4 * kPackBytes;
      unrolled<kStageColumns / 8>([&](int step) {
        const float* const w = weights[step];
        const uint32_t a[] = {__float_as_uint(w[0]), __float_as_uint(w[2]), __float_as_uint(w[1]),
                              __float_as_uint(w[3])};
        const Operand<4> rows(a);
        unrolled<kWidth / 32>([&](int group) {
          const char* const at = first + 8 * step * kPitch + group * 32 * sizeof(T);
          const auto even = Pack<uint32_t, 4>::load(at), odd = Pack<uint32_t, 4>::load(at + kPitch);
          unrolled<4>([&](int i) {
            const uint32_t b[] = {even[i], odd[i]};
            add_product<false>(sums[4 * group + i], rows, Operand<2>(b));
          });
        });
      });
    } else {
      const uint32_t first = ptx::shared_address(other) + lane() % 16 * kPitch + lane() / 16 * kPackBytes;
      unrolled<kStageColumns / 16>([&](int step) {
        uint32_t a[4];
        unrolled<4>([&](int i) {
          const float* const pair = weights[2 * step + i / 2] + i % 2 * 2;
          a[i] = kInput == ptx::Input::kFloat16 ? ptx::round_half_pair(pair[0], pair[1])
                                                : ptx::round_pair(pair[0], pair[1]);
        });
        unrolled<kWidth / 16>([&](int group) {
          uint32_t b[4];
          ptx::load_transposed_matrices(b, first + 16 * step * kPitch + group * kDepthBytes);
          unrolled<2>([&](int i) { ptx::multiply_add<kInput>(sums[2 * group + i], a, b + 2 * i); });
        });
      });
    }
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int t() { return threadIdx.x % 4; }

  // Float32 is its nearest TF32 number plus the rest, which together miss at most its last bit.
  template <int kWords>
  struct Operand {
    uint32_t high[kWords], low[kWords];

    __device__ explicit Operand(const uint32_t* words) {
      unrolled<kWords>([&](int i) {
        high[i] = kIsFloat ? (words[i] + 0x1000) & 0xffffe000 : words[i];
        low[i] = __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(high[i]));
      });
    }
  };

  // Tensor cores cut their sums off instead of rounding, so float32 joins the running sums by ordinary addition.
  template <bool kExchanged>
  __device__ static void add_product(float (&sums)[4], const Operand<4>& a, const Operand<2>& b) {
    if constexpr (kIsFloat) {
      float product[4] = {};
      ptx::multiply_add<kInput>(product, kExchanged ? a.high : a.low, kExchanged ? b.low : b.high);
      ptx::multiply_add<kInput>(product, kExchanged ? a.low : a.high, kExchanged ? b.high : b.low);
      ptx::multiply_add<kInput>(product, a.high, b.high);
      unrolled<4>([&](int i) { sums[i] += product[i]; });
    } else {
      ptx::multiply_add<kInput>(sums, a.high, b.high);
    }
  }
};

}  // namespace gcnrt
