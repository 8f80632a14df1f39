#include "common/for_each.h"
#include "kernels/mx/codes.h"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {
namespace {

template <class T>
void dequantize_as(const Context& context, Format format, Matrix matrix, T* out) {
  // A GPU's neighbouring threads should write neighbouring values. Either length lies within one group.
  const int run = context.on_gpu() ? 4 : 32, runs = ceil_div(matrix.columns, run);
  for_each(context, int64_t{matrix.rows} * runs, [=] GCNRT_HD(int64_t item) {
    const int row = item / runs, first = item % runs * run, last = lesser(first + run, matrix.columns);
    const Wide<T> scale = scale_at(format, matrix, row, first);
    for (int i = first; i < last; ++i)
      out[int64_t{row} * matrix.columns + i] = narrow<T>(decode(format.element, matrix.row(row)[i]) * scale);
  });
}

}  // namespace

void dequantize(const Context& context, Format format, const Matrix& matrix, DType dtype, void* out) {
  with_scalar(dtype, [&]<class T>(T) { dequantize_as(context, format, matrix, static_cast<T*>(out)); });
}

}  // namespace gcnrt::mx
