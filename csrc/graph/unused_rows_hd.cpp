#include "common/for_each.h"
#include "graph/unused_rows.h"

namespace gcnrt {
namespace {

template <class T>
GCNRT_HD T& element_of(const StridedMatrix& matrix, int64_t row, int64_t column) {
  return static_cast<T*>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
}

template <class T>
void resum_as(const Context& context, const WeightGradient gradient) {
  for_each(context, gradient.slots * gradient.slot_width * gradient.right_width, [=] GCNRT_HD(int64_t index) {
    const int64_t left_column = index / gradient.right_width, right_column = index % gradient.right_width;
    T& result = element_of<T>(gradient.result, left_column, right_column);
    if (const Wide<T> value = widen(result); value == value) return;
    const int* const degrees = gradient.degrees + left_column / gradient.slot_width;
    double sum = 0;
    for (int64_t row = 0; row < gradient.rows && sum == sum; ++row) {
      const double left = widen(element_of<T>(gradient.left, row, left_column));
      const double right = widen(element_of<T>(gradient.right, row, right_column));
      if (degrees[row * gradient.slots] > 0) sum += left * right;
    }
    result = narrow<T>(Wide<T>(sum));
  });
}

}  // namespace

bool may_have_unused_rows(const Topology& topology, Direction direction) {
  return topology.ready() || !topology.measured() || topology.stats(direction).degrees.rows[0] > 0;
}

void resum_over_used_rows(const Context& context, const WeightGradient& gradient) {
  with_scalar(gradient.dtype, [&]<class T>(T) { resum_as<T>(context, gradient); });
}

}  // namespace gcnrt
