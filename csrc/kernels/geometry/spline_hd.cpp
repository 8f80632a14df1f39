#include <cmath>

#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/geometry/spline.h"

namespace gcnrt::geometry {
namespace {

// A piece of the uniform B-spline, or a derivative of it, by the Cox-de Boor recursion. `along` is from 0 to 1.
template <class Real>
GCNRT_HD Real spline_piece(int degree, int piece, int order, Real along) {
  if (order > degree) return 0;
  Real pieces[kMostSplineDegree + 1] = {1};
  for (int level = 1; level <= degree; ++level) {
    const bool differentiates = level > degree - order;
    for (int each = level; each >= 0; --each) {
      const Real rising = each > 0 ? pieces[each - 1] : 0, falling = pieces[each];
      pieces[each] = differentiates ? rising - falling
                                    : ((along + (level - each)) * rising + (each + 1 - along) * falling) / level;
    }
  }
  return pieces[piece];
}

template <class Real>
GCNRT_HD Real intervals_of(const Spline<Real>& spline, int axis) {
  return spline.kernel_size[axis] - (spline.is_open[axis] ? spline.degree : 0);
}

// The product is rounded before anything is taken from it, so that values and indices agree on its interval.
template <class Real>
GCNRT_HD Real knot_position(const Spline<Real>& spline, int64_t edge, int axis) {
  const volatile Real position = spline.pseudo[edge * spline.dimensions + axis] * intervals_of(spline, axis);
  return position;
}

}  // namespace

template <class Real>
void spline_values(const Context& context, const Spline<Real>& spline, const Derivative& derivative, Real* values) {
  for_each(context, spline.edges * spline.support, [=] GCNRT_HD(int64_t item) {
    Real value = 1;
    for (int axis = 0, pieces = item % spline.support; axis < spline.dimensions; ++axis, pieces /= spline.degree + 1) {
      const Real position = knot_position(spline, item / spline.support, axis);
      const int order = derivative.orders[axis];
      value *= spline_piece(spline.degree, pieces % (spline.degree + 1), order, position - std::floor(position));
      for (int each = 0; each < order; ++each) value *= intervals_of(spline, axis);
    }
    values[item] = value;
  });
}

template <class Real>
void spline_indices(const Context& context, const Spline<Real>& spline, int64_t* indices) {
  const auto faults = zeros<int>(context, 1);
  int* const from_end = faults.data();
  for_each(context, spline.edges * spline.support, [=] GCNRT_HD(int64_t item) {
    const int64_t edge = item / spline.support;
    int64_t index = 0, stride = 1;
    for (int axis = 0, pieces = item % spline.support; axis < spline.dimensions; ++axis, pieces /= spline.degree + 1) {
      const Real position = knot_position(spline, edge, axis);
      const int64_t size = spline.kernel_size[axis];
      const bool has_weights = size >= 1 && size <= INT64_MAX / stride;
      if (!(position > -1 && position < Real(0x1p62)) || !has_weights) return atomic_min(from_end, edge - spline.edges);
      index += (int64_t(position) + pieces % (spline.degree + 1)) % size * stride;
      stride *= size;
    }
    indices[item] = index;
  });
  const int fault = last_of(context, faults);
  require(!fault, "edge ", spline.edges + fault,
          " lies outside the spline: its pseudo-coordinates (edge_attr) must be ",
          "from 0 to 1, as PyG's Cartesian transform makes them, and kernel_size at least the degree");
}

template void spline_values(const Context&, const Spline<float>&, const Derivative&, float*);
template void spline_values(const Context&, const Spline<double>&, const Derivative&, double*);
template void spline_indices(const Context&, const Spline<float>&, int64_t*);
template void spline_indices(const Context&, const Spline<double>&, int64_t*);

}  // namespace gcnrt::geometry
