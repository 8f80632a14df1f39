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

template <int kCount>
__device__ __forceinline__ void pin_sums(float* sums) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) wgmma::pin(sums[i]);
}

template <int kColumns, bool kAdds, class S>
__device__ __forceinline__ void start_unit(float* sums, S& step, uint32_t weights) {
  const uint32_t cores = __shfl_sync(kWholeWarp, wgmma::start(weights), 0) | wgmma::strides(kCoreBytes, 0);
  wgmma::pin(step.left);
  wgmma::begin();
  S::for_each_product([&](int left, int right, int span, bool is_first) {
    start_product<kColumns, S::F::kInput, S::kOctetBytes>(
        sums, step.left[left][span], cores + S::core_offset(0, right, 2 * span) / kPackBytes, kAdds || !is_first);
  });
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for a unit, behind which so many have been started. Until then its registers must be left alone.
template <int kColumns, int kLater, class S>
__device__ __forceinline__ void await_unit(float* sums, S& step) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
  wgmma::pin(step.left);
  pin_sums<kColumns / 2>(sums);
}

#else

template <int kColumns, bool kAdds, class S>
__device__ __forceinline__ void start_unit(float* sums, const S& step, uint32_t weights) {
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

template <int kColumns, int kLater, class S>
__device__ void await_unit(float*, S&) {}

#endif

// y = x times the matrix whose steps the ring brings next. `x(i)` gives a lane's values once `fetch(span)` is called.
//
// A step is multiplied in units. While one runs, the lanes prepare the next, and finish a narrow one before it.
template <class T, int kIn, int kOut, int kDepth, int kPanel, int kUnit, class Ring, class Fetch, class Value>
struct Linear {
  static constexpr int kStepSpans = kDepth / kSpanColumns;
  Ring& ring;
  float* y;
  const Fetch& fetch;
  const Value& x;

  template <int kFirstSpan, class Finish>
  __device__ __forceinline__ void from_step(const Finish& finish_previous) const {
    constexpr int kSpans = lesser(kStepSpans, spans_of(kIn) - kFirstSpan);
    Step<T, kSpans> step;
#pragma unroll
    for (int word = 0; word < 4 * kSpans; ++word) {
      const int i = kFirstSpan * kSpanValues + 2 * word;
      if (word % 4 == 0) fetch(kFirstSpan + word / 4);
      uint32_t words[Form<T>::kTerms];
      Form<T>::split(is_column<kIn>(i) ? x(i) : 0, is_column<kIn>(i + 1) ? x(i + 1) : 0, words);
#pragma unroll
      for (int term = 0; term < Form<T>::kTerms; ++term) step.left[term][word / 4][word % 4] = words[term];
    }
    from_unit<kFirstSpan, 0>(step, 0, finish_previous);
  }

  // The tensor cores truncate, which would bias a long float32 sum: each step is summed apart, and added with rounding.
  template <int kFirstSpan, int kFirst, class S, class Finish>
  __device__ __forceinline__ void from_unit(S& step, uint32_t panel, const Finish& finish_previous) const {
    constexpr int kColumns = lesser(kUnit, padded(kOut) - kFirst), kEnd = kFirst + kColumns;
    constexpr bool kApart = kFirstSpan > 0 && Form<T>::kTerms > 1,
                   kIsLastStep = kFirstSpan + kStepSpans >= spans_of(kIn);
    constexpr bool kIsLast = kIsLastStep && kEnd == padded(kOut);
    // Two units in flight never share their sums.
    constexpr bool kOverlaps = kUnit < 128 && !(Form<T>::kTerms == 1 && kColumns == padded(kOut));
    float of_step[kColumns / 2], *const own = y + kFirst / 2, *const sums = kApart ? of_step : own;
    if constexpr (!kOverlaps) finish_previous();
    if constexpr (kFirst % kPanel == 0) panel = ring.await();
    start_unit<kColumns, (kFirstSpan > 0 && !kApart)>(sums, step, panel + S::core_offset(kFirst % kPanel / 8, 0, 0));
    if constexpr (kOverlaps) finish_previous();
    const auto finish = [&] {
      await_unit<kColumns, kOverlaps && !kIsLast>(sums, step);
      if constexpr (kEnd % kPanel == 0 || kEnd == padded(kOut)) ring.release();
#pragma unroll
      for (int i = 0; i < kApart * kColumns / 2; ++i) own[i] += of_step[i];
    };
    if constexpr (kEnd < padded(kOut)) {
      from_unit<kFirstSpan, kEnd>(step, panel, finish);
    } else if constexpr (!kIsLast) {
      from_step<kFirstSpan + kStepSpans>(finish);
    } else {
      finish();
    }
  }
};

template <class T, int kIn, int kOut, int kDepth, int kPanel, int kUnit, class Ring, class Fetch, class Value>
__device__ __forceinline__ void linear(Ring& ring, float (&y)[values_of(kOut)], const Fetch& fetch, const Value& x) {
  Linear<T, kIn, kOut, kDepth, kPanel, kUnit, Ring, Fetch, Value>{ring, y, fetch, x}.template from_step<0>([] {});
}

}  // namespace gcnrt::network
