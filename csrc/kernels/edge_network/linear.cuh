// A slice's rows times a matrix, from registers to registers. With GCNRT_WGMMA_ENGINE, four warps multiply together.
#pragma once

#include "kernels/edge_network/steps.cuh"
#if GCNRT_WGMMA_ENGINE
#include "common/wgmma.cuh"
#endif

namespace gcnrt::network {

#if GCNRT_WGMMA_ENGINE

// In as few instructions as cover the columns. `right` is the lower half of a descriptor.
template <int kColumns, ptx::Input kInput, int kOctetBytes>
__device__ __forceinline__ void start_product(float* sums, const uint32_t (&left)[4], uint32_t right, bool adds) {
  constexpr int kEach = kColumns >= 128 ? 128 : kColumns >= 64 ? 64 : kColumns >= 32 ? 32 : 16;
  wgmma::multiply<kEach, kInput>(sums, left, wgmma::strides(0, kOctetBytes) | right, adds);
  if constexpr (kColumns > kEach) {
    start_product<kColumns - kEach, kInput, kOctetBytes>(sums + kEach / 2, left,
                                                         right + kEach / 8 * kOctetBytes / kPackBytes, adds);
  }
}

template <int kColumns, bool kAdds, class S>
__device__ __forceinline__ void multiply(float* sums, S& step, uint32_t weights) {
  const uint32_t cores = __shfl_sync(kWholeWarp, wgmma::start(weights), 0) | wgmma::strides(kCoreBytes, 0);
  const auto pin_sums = [&] {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) wgmma::pin(sums[i]);
  };
  wgmma::pin(step.left);
  if constexpr (kAdds) pin_sums();
  wgmma::begin();
  S::for_each_product([&](int left, int right, int span, bool is_first) {
    start_product<kColumns, S::F::kInput, S::kOctetBytes>(
        sums, step.left[left][span], cores + S::core_offset(0, right, 2 * span) / kPackBytes, kAdds || !is_first);
  });
  wgmma::end();
  pin_sums();
}

#else

template <int kColumns, bool kAdds, class S>
__device__ __forceinline__ void multiply(float* sums, const S& step, uint32_t weights) {
  const int lane = this_lane();
  const uint32_t lines = weights + S::core_offset(lane / 16, 0, lane / 8 % 2) + lane % 8 * kPackBytes;
#pragma unroll
  for (int octet = 0; octet < kColumns / 8; octet += 2) {
    uint32_t cores[S::F::kTerms][S::kChunks / 2][4];
    float* const own = sums + 4 * octet;
#pragma unroll
    for (int i = 0; i < kSpanValues; ++i) own[i] = kAdds ? own[i] : 0;
    S::for_each_product([&](int left, int right, int span, bool) {
      if (left + right == S::F::kTerms - 1)
        ptx::load_matrices(cores[right][span], lines + S::core_offset(octet, right, 2 * span));
      ptx::multiply_add<S::F::kInput>(own, step.left[left][span], cores[right][span]);
      ptx::multiply_add<S::F::kInput>(own + 4, step.left[left][span], cores[right][span] + 2);
    });
  }
}

#endif

// The tensor cores truncate, which would bias a long float32 sum: each step is summed apart, and added with rounding.
template <int kColumns, int kPanel, bool kAdds, class S, class Ring>
__device__ __forceinline__ void multiply_panels(Ring& ring, S& step, float* y) {
  constexpr int kOwn = lesser(kColumns, kPanel);
  if constexpr (kAdds && S::F::kTerms > 1) {
    float of_step[kOwn / 2];
    multiply<kOwn, false>(of_step, step, ring.await());
    ring.release();
#pragma unroll
    for (int i = 0; i < kOwn / 2; ++i) y[i] += of_step[i];
  } else {
    multiply<kOwn, kAdds>(y, step, ring.await());
    ring.release();
  }
  if constexpr (kColumns > kOwn) multiply_panels<kColumns - kOwn, kPanel, kAdds>(ring, step, y + kOwn / 2);
}

// y = x times the matrix whose steps the ring brings next. `x(i)` gives a lane's values, which are rounded to T.
template <class T, int kIn, int kOut, int kPanel, int kFirstSpan = 0, class Ring, class Value>
__device__ __forceinline__ void linear(Ring& ring, float (&y)[values_of(kOut)], const Value& x) {
  constexpr int kSpans = lesser(Form<T>::kDepth / kSpanColumns, spans_of(kIn) - kFirstSpan);
  Step<T, kSpans> step;
#pragma unroll
  for (int word = 0; word < 4 * kSpans; ++word) {
    const int i = kFirstSpan * kSpanValues + 2 * word;
    uint32_t words[Form<T>::kTerms];
    Form<T>::split(is_column<kIn>(i) ? x(i) : 0, is_column<kIn>(i + 1) ? x(i + 1) : 0, words);
#pragma unroll
    for (int term = 0; term < Form<T>::kTerms; ++term) step.left[term][word / 4][word % 4] = words[term];
  }
  multiply_panels<padded(kOut), kPanel, (kFirstSpan > 0)>(ring, step, y);
  if constexpr (kFirstSpan + kSpans < spans_of(kIn)) linear<T, kIn, kOut, kPanel, kFirstSpan + kSpans>(ring, y, x);
}

}  // namespace gcnrt::network
