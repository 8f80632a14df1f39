// What every aggregation kernel and the GEMM do to a sum on its way to memory, on the host and on the GPU:
//
//     y = dropout(activation(scale * sum + bias + residual))
//
// A new activation is an enumerator in operands.h and a line in each of the first two functions.
#pragma once

#include "common/operands.h"

#ifdef __CUDACC__
#include "common/pack.cuh"
#endif

// Always inlined, or the linker might give every caller the copy that a *_simd.cpp file compiled for AVX-512.
#define GCNRT_HD_INLINE GCNRT_HD inline __attribute__((always_inline))

// GCC would otherwise unroll so short a loop before it tries vectors, and branch on each element.
#ifdef __CUDA_ARCH__
#define GCNRT_EACH_ELEMENT _Pragma("unroll")
#else
#define GCNRT_EACH_ELEMENT _Pragma("omp simd")
#endif

namespace gcnrt {

// A NaN passes, as in torch.
template <class V>
GCNRT_HD_INLINE V activate(Activation activation, V value) {
  if (activation == Activation::kRelu) return value < 0 ? 0 : value;
  return value;
}

// The gradient before the activation, given the one after it and the activation's result.
template <class V>
GCNRT_HD_INLINE V activation_backward(Activation activation, V gradient, V result) {
  if (activation == Activation::kRelu) return result <= 0 ? 0 : gradient;
  return gradient;
}

// Adjacent elements. On a GPU they must be aligned as a Pack is.
#ifdef __CUDA_ARCH__
template <class T, int kSize>
using Run = Pack<T, kSize>;
#else
template <class T, int kSize>
struct Run {
  T elements[kSize];

  GCNRT_HD_INLINE T operator[](int index) const { return elements[index]; }
  GCNRT_HD_INLINE Wide<T> wide(int index) const { return widen(elements[index]); }
  GCNRT_HD_INLINE void store(void* address) const { memcpy(address, elements, sizeof(elements)); }

  GCNRT_HD_INLINE static Run load(const void* address) {
    Run run;
    memcpy(run.elements, address, sizeof(elements));
    return run;
  }

  GCNRT_HD_INLINE static Run of(const Wide<T> (&values)[kSize]) {
    Run run;
    for (int i = 0; i < kSize; ++i) run.elements[i] = narrow<T>(values[i]);
    return run;
  }
};
#endif

// Zeros if the array is null.
template <class T, int kSize>
GCNRT_HD_INLINE Run<T, kSize> load_run(const void* array, int64_t first) {
  return array ? Run<T, kSize>::load(static_cast<const T*>(array) + first) : Run<T, kSize>{};
}

// The epilogue for results of type T. A `place` is an element's index in y. Loading is apart from the arithmetic, so
// that a kernel with few warps can have the loads of several runs in flight.
//
// kAffine leaves out all after the bias. The GPU's main kernels are compiled both with and without it: they have no
// register to spare, and spill if a branch chooses.
template <class T, bool kAffine = false, class Bias = Wide<T>>
struct Finish {
  Epilogue epilogue;

  template <int kSize>
  struct Terms {
    Run<Bias, kSize> bias;
    Run<T, kSize> residual;
    Run<uint8_t, kSize> keep;
  };

  template <int kSize>
  GCNRT_HD_INLINE Run<Bias, kSize> load_bias(int column) const {
    return load_run<Bias, kSize>(epilogue.bias, column);
  }

  // For runs that share their columns' bias.
  template <int kSize>
  GCNRT_HD_INLINE Terms<kSize> load(int64_t place, const Run<Bias, kSize>& bias) const {
    return {bias, load_run<T, kSize>(kAffine ? nullptr : epilogue.residual, place),
            load_run<uint8_t, kSize>(kAffine ? nullptr : epilogue.keep, place)};
  }

  template <int kSize>
  GCNRT_HD_INLINE Terms<kSize> load(int64_t place, int column) const {
    return load<kSize>(place, load_bias<kSize>(column));
  }

  // Dropout multiplies, as torch's does: what is dropped is NaN if it was not finite.
  template <class V, int kSize>
  GCNRT_HD_INLINE void operator()(V (&sums)[kSize], V scale, const Terms<kSize>& terms) const {
    GCNRT_EACH_ELEMENT
    for (int i = 0; i < kSize; ++i) sums[i] = sums[i] * scale + terms.bias.wide(i);
    if (kAffine) return;
    if (epilogue.residual) {
      GCNRT_EACH_ELEMENT
      for (int i = 0; i < kSize; ++i) sums[i] += terms.residual.wide(i);
    }
    if (epilogue.activation != Activation::kNone) {
      GCNRT_EACH_ELEMENT
      for (int i = 0; i < kSize; ++i) sums[i] = activate(epilogue.activation, sums[i]);
    }
    if (epilogue.keep) {
      const V keep_scale = Wide<T>(epilogue.keep_scale);
      GCNRT_EACH_ELEMENT
      for (int i = 0; i < kSize; ++i) sums[i] *= terms.keep[i] * keep_scale;
    }
  }

  template <class V>
  GCNRT_HD_INLINE T operator()(V sum, V scale, int64_t place, int column) const {
    V sums[] = {sum};
    (*this)(sums, scale, load<1>(place, column));
    return narrow<T>(sums[0]);
  }
};

// From the gradient of y to that of the activation's input.
template <class T>
struct FinishBackward {
  Epilogue epilogue;  // After ReLU the mask may be null, since y is zero where an element was dropped.
  const void* y;      // Null without an activation.

  template <int kSize>
  struct Terms {
    Run<T, kSize> y;
    Run<uint8_t, kSize> keep;
  };

  template <int kSize>
  GCNRT_HD_INLINE Terms<kSize> load(int64_t place) const {
    return {load_run<T, kSize>(y, place), load_run<uint8_t, kSize>(epilogue.keep, place)};
  }

  template <int kSize>
  GCNRT_HD_INLINE void operator()(Wide<T> (&gradients)[kSize], const Terms<kSize>& terms) const {
    // The zero is for a dropout that keeps nothing.
    const Wide<T> scale = epilogue.keep_scale, unscale = scale == 0 ? 0 : 1 / scale;
    const uint8_t unmasked = !epilogue.keep;
    GCNRT_EACH_ELEMENT
    for (int i = 0; i < kSize; ++i) gradients[i] *= (terms.keep[i] | unmasked) * scale;
    if (epilogue.activation == Activation::kNone) return;
    GCNRT_EACH_ELEMENT
    for (int i = 0; i < kSize; ++i)
      gradients[i] = activation_backward(epilogue.activation, gradients[i], terms.y.wide(i) * unscale);
  }
};

}  // namespace gcnrt
