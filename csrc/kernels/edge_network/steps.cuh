// A GEMM goes in steps, each over some of its depth and a panel of its columns. This is how a step's operands lie.
//
// The weights are [columns / 8, terms, depth / 8] core matrices of 8 columns by 16 bytes, as in gemm/packed.cuh.
#pragma once

#include "kernels/edge_network/values.cuh"

namespace gcnrt::network {

inline constexpr int kCoreBytes = 128;

template <class T>
struct Form {
  static constexpr int kTerms = sizeof(T) == 4 ? 3 : 1;
  static constexpr ptx::Input kInput = std::is_same_v<T, Half> ? ptx::Input::kFloat16 : ptx::Input::kBFloat16;

  // Float32 is the sum of three bfloat16, and six of the nine products of terms are kept. An infinity goes to the last
  // term. That meets only the other operand's first, so no zero or opposite sign turns it into a NaN.
  __device__ __forceinline__ static void split(float first, float second, uint32_t (&words)[kTerms]) {
#pragma unroll
    for (int term = 0; term < kTerms - 1; ++term) {
      words[term] = ptx::round_finite_pair(first, second);
      first -= __uint_as_float(words[term] << 16), second -= __uint_as_float(words[term] & 0xffff0000u);
    }
    words[kTerms - 1] = std::is_same_v<T, Half> ? ptx::round_half_pair(first, second) : ptx::round_pair(first, second);
  }
};

template <class T, int kSpans>
struct Step {
  using F = Form<T>;
  static constexpr int kChunks = 2 * kSpans, kOctetBytes = F::kTerms * kChunks * kCoreBytes;

  uint32_t left[F::kTerms][kSpans][4];

  __device__ static constexpr int core_offset(int octet, int term, int chunk) {
    return octet * kOctetBytes + (term * kChunks + chunk) * kCoreBytes;
  }

  // Calls `multiply(left term, right term, span, is first)` with the smallest products first, because the tensor cores
  // truncate each sum.
  template <class Multiply>
  __device__ __forceinline__ static void for_each_product(const Multiply& multiply) {
#pragma unroll
    for (int order = F::kTerms - 1; order >= 0; --order) {
#pragma unroll
      for (int term = 0; term <= order; ++term) {
#pragma unroll
        for (int span = 0; span < kSpans; ++span)
          multiply(term, order - term, span, order == F::kTerms - 1 && term == 0 && span == 0);
      }
    }
  }
};

// The column that the tensor cores know by this position, so that a lane's four positions in a span are adjacent.
__device__ constexpr int column_at(int position) {
  return position / kSpanColumns * kSpanColumns + position % 8 / 2 * 4 + position / 8 % 2 * 2 + position % 2;
}

// The blocks along y pack one step of an [out, in] matrix, or of the transpose of an [in, out] one. The ring
// copies so many bytes of every step, so zeros follow a smaller one.
template <class T, int kIn, int kOut, int kDepth, int kPanel, bool kTransposed>
__device__ void pack_step(const Heads& matrix, int step, uint8_t* packed, int bytes) {
  using F = Form<T>;
  constexpr int kPanels = ceil_div(kOut, kPanel);
  const int first_in = step / kPanels * kDepth, first_out = step % kPanels * kPanel;
  const int chunks = (padded(kIn) % kDepth == 0 ? kDepth : min(kDepth, padded(kIn) - first_in)) / 8;
  const int columns = min(kPanel, padded(kOut) - first_out);
  const int own = blockIdx.y * kHelperThreads + threadIdx.x, stride = gridDim.y * kHelperThreads;
  const int pairs = columns * chunks * 4;
  for (int word = pairs * F::kTerms + own; word < bytes / 4; word += stride)
    reinterpret_cast<uint32_t*>(packed)[word] = 0;
  for (int item = own; item < pairs; item += stride) {
    const int word = item % 4, chunk = item / 4 % chunks, position = item / 4 / chunks;
    const int out = first_out + column_at(position), first = first_in + column_at(8 * chunk + 2 * word);
    const auto element = [&](int in) {
      return out < kOut && in < kIn ? widen(*(kTransposed ? matrix.at<T>(0, in, out) : matrix.at<T>(0, out, in))) : 0;
    };
    uint32_t words[F::kTerms];
    F::split(element(first), element(first + 1), words);
    for (int term = 0; term < F::kTerms; ++term) {
      uint8_t* const core = packed + ((position / 8 * F::kTerms + term) * chunks + chunk) * kCoreBytes;
      reinterpret_cast<uint32_t*>(core + position % 8 * kPackBytes)[word] = words[term];
    }
  }
}

}  // namespace gcnrt::network
