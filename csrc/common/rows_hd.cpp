#include "common/rows.h"

#include "common/for_each.h"

namespace gcnrt {
namespace {

constexpr int kElementsPerThread = 4;

// Calls body(row, column, index) for each element of a contiguous matrix. A thread takes a few, to share one division.
template <class Body>
void for_each_element(const Context& context, int64_t rows, int64_t width, const Body& body) {
  const int64_t count = rows * width;
  for_each(context, ceil_div(count, kElementsPerThread), [=] GCNRT_HD(int64_t thread) {
    const int64_t first = thread * kElementsPerThread;
    int64_t row = first / width, column = first - row * width;
    for (int i = 0; i < kElementsPerThread; ++i) {
      if (first + i < count) body(row, column, first + i);
      if (++column == width) column = 0, ++row;
    }
  });
}

template <class From, class To>
void copy_as(const Context& context, const Operands& operands, To* to, int64_t stride) {
  const auto* x = static_cast<const From*>(operands.x);
  const int64_t width = operands.width, x_stride = operands.x_stride;
  for_each_element(context, operands.x_rows, stride, [=] GCNRT_HD(int64_t row, int64_t column, int64_t index) {
    to[index] = narrow<To>(column < width ? widen(x[row * x_stride + column]) : 0);
  });
}

template <class T>
void seed_as(const Context& context, const Operands& operands, Wide<T>* sums) {
  const auto* x = static_cast<const T*>(operands.x);
  const auto* row_scale = static_cast<const Wide<T>*>(operands.epilogue.row_scale);
  const auto* self_weight = static_cast<const Wide<T>*>(operands.epilogue.self_weight);
  const auto* bias = static_cast<const Wide<T>*>(operands.epilogue.bias);
  const int64_t x_stride = operands.x_stride;
  for_each_element(context, operands.rows, operands.width, [=] GCNRT_HD(int64_t row, int64_t column, int64_t index) {
    Wide<T> sum = self_weight && self_weight[row] != 0 ? self_weight[row] * widen(x[row * x_stride + column]) : 0;
    if (row_scale) sum *= row_scale[row];
    sums[index] = bias ? sum + bias[column] : sum;
  });
}

template <class T>
void round_as(const Context& context, const Wide<T>* sums, T* y, int64_t count) {
  for_each(context, count, [=] GCNRT_HD(int64_t i) { y[i] = narrow<T>(sums[i]); });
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

void seed_sums(const Context& context, const Operands& operands, void* sums) {
  if (!operands.epilogue.self_weight && !operands.epilogue.bias) {
    return clear_bytes(context, sums, int64_t{operands.rows} * operands.width * element_bytes(wide_type(operands.dtype)));
  }
  with_scalar(operands.dtype, [&]<class T>(T) { seed_as<T>(context, operands, static_cast<Wide<T>*>(sums)); });
}

void round_sums(const Context& context, const Operands& operands, const void* sums) {
  with_scalar(operands.dtype, [&]<class T>(T) {
    round_as(context, static_cast<const Wide<T>*>(sums), static_cast<T*>(operands.y),
             int64_t{operands.rows} * operands.width);
  });
}

void fill_sample(const Context& context, DType dtype, void* features, int64_t count) {
  with_scalar(dtype, [&]<class T>(T) { fill_as(context, static_cast<T*>(features), count); });
}

}  // namespace gcnrt
