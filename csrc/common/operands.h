// The arguments that aggregation kernels share. Row r of the result is
//
//     sum  = reduce over r's edges e of values[e] * x[indices[e]] + self_weight[r] * x[r]
//     y[r] = dropout(activation(row_scale[r] * sum + bias + residual[r]))
//
// Features, results and the residual have the type that `dtype` names. Values, scales and the bias have its Wide type.
// Any of the factors and terms may be null, which leaves it out.
#pragma once

#include "common/scalar.h"

namespace gcnrt {

enum class Reducer {
  kSum,
  kMax,   // A row with no edge gives 0, and a NaN wins. The epilogue is empty.
  kMin,   // Likewise.
  kTied,  // A sum over only those (edge, column) pairs that attained an earlier kMax or kMin: see Ties.
};

// A compressed sparse row matrix.
struct SparseRows {
  const int* indptr = nullptr;
  const int* indices = nullptr;
  const void* values = nullptr;
  // An earlier kernel has read these arrays and the plan, so a GPU kernel may start on them before the last has ended.
  bool complete = false;
};

// Edges in the caller's order. An edge whose ends are negative was out of range, and is skipped.
struct EdgeList {
  const int* sources = nullptr;
  const int* targets = nullptr;
  int count = 0;
};

enum class Activation { kNone, kRelu };

// What becomes of a row's sum. common/epilogue.h does the arithmetic.
struct Epilogue {
  const void* row_scale = nullptr;
  const void* self_weight = nullptr;  // Where it is zero, x[r] is left out even if it is not finite.
  const void* bias = nullptr;
  const void* residual = nullptr;  // Laid out as y is, but never y itself: autotuning runs a kernel many times.
  const void* keep = nullptr;      // Dropout's mask, laid out as y is: a byte of 0 or 1 for each element.
  double keep_scale = 1;
  Activation activation = Activation::kNone;

  GCNRT_HD bool is_affine() const {
    return (reinterpret_cast<uintptr_t>(residual) | reinterpret_cast<uintptr_t>(keep) | unsigned(activation)) == 0;
  }
};

// An element of an array of values or scales, which may be null.
template <class W>
GCNRT_HD W factor(const void* factors, int64_t index, W otherwise = 1) {
  return factors ? static_cast<const W*>(factors)[index] : otherwise;
}

// An earlier call's inputs and result, all contiguous. Edge e from s to t attained column c if
// narrow(weights[e] * inputs[s, c]) == extremes[t, c].
struct Ties {
  const void* inputs = nullptr;
  const void* extremes = nullptr;
  const void* weights = nullptr;  // In the order of the edges that go with it; null for ones.
  bool rows_are_sources = false;  // True when the SparseRows are the transpose.
};

template <class T>
GCNRT_HD bool attains(Wide<T> weight, T input, T extreme) {
  return widen(narrow<T>(weight * widen(input))) == widen(extreme);
}

// Wide sums from the tensor-core kernel, which join a row's own sum before the epilogue.
struct Carry {
  struct alignas(8) Span {
    int first, count;  // Row r adds rows first, first + kStep, ... of `sums`.
  };
  static constexpr int kStep = 64;

  const Span* spans = nullptr;  // One for each row, or null for no carry at all.
  const void* sums = nullptr;
  int64_t stride = 0;  // In elements: a multiple of eight.
};

struct Operands {
  DType dtype = DType::kFloat32;
  Reducer reducer = Reducer::kSum;
  int rows = 0;    // Of y.
  int x_rows = 0;  // Of x.
  int width = 0;   // At least 1.
  const void* x = nullptr;
  int64_t x_stride = 0;   // In elements. It may be zero.
  bool x_packed = false;  // Every row starts on a 16-byte boundary and may be read up to the next one.
  void* y = nullptr;      // Contiguous, aligned and uninitialised.
  Epilogue epilogue;
  Ties ties;
  Carry carry;
};

}  // namespace gcnrt
