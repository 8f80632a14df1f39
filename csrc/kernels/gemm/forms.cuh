// How each form turns elements into the 32-bit words that the tensor cores take.
//
// One step of one row or column is kChunks chunks of four words, for each of kTerms terms. `words(read, chunk, word)`
// makes one word of each term, where `read(pack, element)` gives an element of the step's 16-byte packs. Both operands
// use this function, so it may take the depth in any order.
#pragma once

#include "common/ptx.cuh"
#include "kernels/gemm/tiling.h"

namespace gcnrt::dense {

// Float32 is split into terms of bfloat16.
constexpr ptx::Input input_of(Form form) {
  return form == Form::kTf32      ? ptx::Input::kTf32
         : form == Form::kFloat16 ? ptx::Input::kFloat16
                                  : ptx::Input::kBFloat16;
}

template <int kTerms>
struct Words {
  uint32_t of_term[kTerms];
};

// x = high + middle + low, each a bfloat16, and six of the nine products of terms are kept.
struct SplitFloat32 {
  using Element = float;
  static constexpr Form kForm = Form::kFloat32;
  static constexpr int kTerms = 3, kChunks = 4;

  // This lifts the least subnormal float32 to the least bfloat16, so the split is exact down to zero. What overflows
  // because of it is no longer finite, and the epilogue computes such sums again.
  static constexpr float kLift = 0x1p16f;
  static constexpr float kSumScale = 1 / (kLift * kLift);

  template <class Read>
  __device__ static Words<kTerms> words(const Read& read, int chunk, int word) {
    float first = read(2 * chunk, word) * kLift, second = read(2 * chunk + 1, word) * kLift;
    Words<kTerms> terms;
#pragma unroll
    for (uint32_t& pair : terms.of_term) {
      pair = ptx::round_pair(first, second);
      first -= __uint_as_float(pair << 16);
      second -= __uint_as_float(pair & 0xffff0000u);
    }
    return terms;
  }
};

struct Tf32 {
  using Element = float;
  static constexpr Form kForm = Form::kTf32;
  static constexpr int kTerms = 1, kChunks = 8;
  static constexpr float kSumScale = 1;

  template <class Read>
  __device__ static Words<kTerms> words(const Read& read, int chunk, int word) {
    return {ptx::round_to_tf32(read(chunk, word))};
  }
};

template <class T>
struct LowPrecision {
  using Element = T;
  static constexpr Form kForm = std::is_same_v<T, Half> ? Form::kFloat16 : Form::kBFloat16;
  static constexpr int kTerms = 1, kChunks = 8;
  static constexpr float kSumScale = 1;

  template <class Read>
  __device__ static Words<kTerms> words(const Read& read, int chunk, int word) {
    return {read(chunk, 2 * word).bits | uint32_t{read(chunk, 2 * word + 1).bits} << 16};
  }
};

template <class Function>
void with_form(Form form, const Function& function) {
  if (form == Form::kFloat32) return function(SplitFloat32{});
  if (form == Form::kTf32) return function(Tf32{});
  if (form == Form::kBFloat16) return function(LowPrecision<BFloat16>{});
  function(LowPrecision<Half>{});
}

template <class F>
inline constexpr int kPackElements = kPackBytes / sizeof(typename F::Element);

// A thread's share of its warp's 16 rows for one step: the A operand of one instruction for each two chunks.
template <class F>
struct Fragments {
  static constexpr int kSlices = F::kChunks / 2;

  uint32_t words[F::kTerms][kSlices][4];
};

// Calls `multiply(left term, right term, is first)` with the smallest products first, because the tensor cores
// truncate each sum.
template <class F, class Multiply>
__device__ __forceinline__ void for_each_term_pair(const Multiply& multiply) {
#pragma unroll
  for (int order = F::kTerms - 1; order >= 0; --order) {
#pragma unroll
    for (int left = 0; left <= order; ++left) multiply(left, order - left, order == F::kTerms - 1 && left == 0);
  }
}

}  // namespace gcnrt::dense
