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

template <class T>
void finish_as(const Context& context, const Operands& operands, const Wide<T>* sums) {
  const auto* x = static_cast<const T*>(operands.x);
  const auto* row_scale = static_cast<const Wide<T>*>(operands.epilogue.row_scale);
  const auto* self_weight = static_cast<const Wide<T>*>(operands.epilogue.self_weight);
  const auto* bias = static_cast<const Wide<T>*>(operands.epilogue.bias);
  const int64_t width = operands.width, x_stride = operands.x_stride;
  fill_matrix(context, static_cast<T*>(operands.y), operands.rows, width, [=] GCNRT_HD(int64_t row, int column) {
    const Wide<T> weight = self_weight ? self_weight[row] : 0,
                  own = self_weight ? widen(x[row * x_stride + column]) : 0;
    const Wide<T> loop = (weight == 0 ? 0 : weight * own) * (row_scale ? row_scale[row] : 1);
    return narrow<T>(sums[row * width + column] + loop + (bias ? bias[column] : 0));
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
  if (sums == operands.y && !operands.epilogue.self_weight && !operands.epilogue.bias) return;
  with_scalar(operands.dtype, [&]<class T>(T) { finish_as<T>(context, operands, static_cast<const Wide<T>*>(sums)); });
}

void fill_sample(const Context& context, DType dtype, void* features, int64_t count) {
  with_scalar(dtype, [&]<class T>(T) { fill_as(context, static_cast<T*>(features), count); });
}

}  // namespace gcnrt
