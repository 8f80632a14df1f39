#include "common/epilogue.h"
#include "common/for_each.h"
#include "common/rows.h"

namespace gcnrt {
namespace {

// Sets each element of a contiguous, aligned matrix to element(row, column). A thread takes a pack of them, to share
// one division and one store.
template <class T, class Element>
void fill_matrix(const Context& context, T* matrix, int64_t rows, int64_t width, const Element& element) {
  constexpr int kSize = kPackBytes / sizeof(T);
  const int64_t count = rows * width;
  for_each(context, ceil_div(count, kSize), [=] GCNRT_HD(int64_t thread) {
    struct alignas(kPackBytes) Values {
      T at[kSize];
    } values{};
    const int64_t first = thread * kSize;
    int64_t row = first / width;
    int column = first - row * width;
    for (int i = 0; i < kSize; ++i) {
      values.at[i] = element(lesser(row, rows - 1), column);
      if (++column == width) column = 0, ++row;
    }
    if (first + kSize <= count) {
      *reinterpret_cast<Values*>(matrix + first) = values;
    } else {
      for (int i = 0; i < kSize; ++i) {
        if (first + i < count) matrix[first + i] = values.at[i];
      }
    }
  });
}

template <class From, class To>
void copy_as(const Context& context, const Operands& operands, To* to, int64_t stride) {
  const auto* x = static_cast<const From*>(operands.x);
  const int64_t width = operands.width, x_stride = operands.x_stride;
  fill_matrix(context, to, operands.x_rows, stride, [=] GCNRT_HD(int64_t row, int column) {
    return narrow<To>(column < width ? widen(x[row * x_stride + column]) : 0);
  });
}

template <class T, bool kAffine>
void finish_as(const Context& context, const Operands& operands, const Wide<T>* sums) {
  using W = Wide<T>;
  const auto* x = static_cast<const T*>(operands.x);
  const Finish<T, kAffine> finish{operands.epilogue};
  const int64_t width = operands.width, x_stride = operands.x_stride;
  fill_matrix(context, static_cast<T*>(operands.y), operands.rows, width, [=] GCNRT_HD(int64_t row, int column) {
    const Epilogue& epilogue = finish.epilogue;
    const W weight = factor<W>(epilogue.self_weight, row, 0),
            own = epilogue.self_weight ? widen(x[row * x_stride + column]) : 0;
    const W loop = (weight == 0 ? 0 : weight * own) * factor<W>(epilogue.row_scale, row);
    const int64_t place = row * width + column;
    return finish(sums[place] + loop, W{1}, place, column);
  });
}

// Calls pass(std::integral_constant<int, kSize>{}, begin, end) on ranges of whole runs that cover `count` elements.
// No run crosses a multiple of `period`, unless that is zero.
template <class T, class Pass>
void in_runs(const Context& context, int64_t count, int64_t period, const Pass& pass) {
  constexpr int kGpuRun = kPackBytes / sizeof(T), kCpuRun = 16;  // The CPU needs a whole vector of the mask.
  int64_t done = 0;
  if (!context.on_gpu() && period % kCpuRun == 0) {
    pass(std::integral_constant<int, kCpuRun>{}, 0, done = count / kCpuRun * kCpuRun);
  } else if (period % kGpuRun == 0 && count % kGpuRun == 0) {  // A remainder would cost a second launch.
    pass(std::integral_constant<int, kGpuRun>{}, 0, done = count);
  }
  pass(std::integral_constant<int, 1>{}, done, count);
}

template <class T, int kSize>
void finish_runs(const Context& context, Finish<T> finish, T* y, int64_t width, int64_t begin, int64_t end) {
  for_each(context, (end - begin) / kSize, [=] GCNRT_HD(int64_t thread) {
    const int64_t place = begin + thread * kSize;
    const auto run = Run<T, kSize>::load(y + place);
    const auto terms = finish.template load<kSize>(place, finish.epilogue.bias ? place % width : 0);
    Wide<T> values[kSize];
    for (int i = 0; i < kSize; ++i) values[i] = run.wide(i);
    finish(values, Wide<T>{1}, terms);
    Run<T, kSize>::of(values).store(y + place);
  });
}

template <class T, int kSize>
void finish_runs_backward(const Context& context, FinishBackward<T> backward, const T* grad_y, T* gradient,
                          int64_t begin, int64_t end) {
  for_each(context, (end - begin) / kSize, [=] GCNRT_HD(int64_t thread) {
    const int64_t place = begin + thread * kSize;
    const auto run = Run<T, kSize>::load(grad_y + place);
    const auto terms = backward.template load<kSize>(place);
    Wide<T> values[kSize];
    for (int i = 0; i < kSize; ++i) values[i] = run.wide(i);
    backward(values, terms);
    Run<T, kSize>::of(values).store(gradient + place);
  });
}

template <class T>
void fill_as(const Context& context, T* features, int64_t count) {
  for_each(context, count, [=] GCNRT_HD(int64_t i) { features[i] = narrow<T>(int16_t(scramble(i)) * 0x1p-15f); });
}

}  // namespace

Bytes copy_rows(const Context& context, const Operands& operands, DType to, int64_t stride) {
  const Bytes copy(context, operands.x_rows * stride * element_bytes(to));
  with_scalar(operands.dtype, [&]<class T>(T) {
    if (to == operands.dtype) return copy_as<T>(context, operands, reinterpret_cast<T*>(copy.data()), stride);
    copy_as<T>(context, operands, reinterpret_cast<Wide<T>*>(copy.data()), stride);
  });
  return copy;
}

void finish_sums(const Context& context, const Operands& operands, const void* sums) {
  const Epilogue& epilogue = operands.epilogue;
  if (sums == operands.y && !epilogue.self_weight && !epilogue.bias && epilogue.is_affine()) return;
  with_scalar(operands.dtype, [&]<class T>(T) {
    const auto pass = epilogue.is_affine() ? finish_as<T, true> : finish_as<T, false>;
    pass(context, operands, static_cast<const Wide<T>*>(sums));
  });
}

void finish_in_place(const Context& context, DType dtype, const Epilogue& epilogue, void* y, int64_t rows,
                     int64_t width) {
  with_scalar(dtype, [&]<class T>(T) {
    in_runs<T>(context, rows * width, epilogue.bias ? width : 0, [&](auto size, int64_t begin, int64_t end) {
      finish_runs<T, decltype(size)::value>(context, {epilogue}, static_cast<T*>(y), width, begin, end);
    });
  });
}

void finish_backward(const Context& context, DType dtype, const GradientPass& pass, const void* grad_y, int64_t count) {
  with_scalar(dtype, [&]<class T>(T) {
    in_runs<T>(context, count, 0, [&](auto size, int64_t begin, int64_t end) {
      finish_runs_backward<T, decltype(size)::value>(context, {pass.epilogue, pass.y}, static_cast<const T*>(grad_y),
                                                     static_cast<T*>(pass.gradient), begin, end);
    });
  });
}

void fill_sample(const Context& context, DType dtype, void* features, int64_t count) {
  with_scalar(dtype, [&]<class T>(T) { fill_as(context, static_cast<T*>(features), count); });
}

}  // namespace gcnrt
