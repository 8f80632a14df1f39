// The B-spline basis of SplineConv. An edge is in the support of (degree + 1) ^ dimensions of its kernel's weights.
#pragma once

#include "common/context.h"

namespace gcnrt::geometry {

inline constexpr int kMostSplineDegree = 3, kMostSplineDimensions = 16;

template <class Real>
struct Spline {
  const Real* pseudo;  // [edges, dimensions], from 0 to 1.
  const int64_t *kernel_size, *is_open;
  int64_t edges;
  int dimensions, degree, support;
};

// How often to differentiate along each axis.
struct Derivative {
  int orders[kMostSplineDimensions];
};

// [edges, support]
template <class Real>
void spline_values(const Context& context, const Spline<Real>& spline, const Derivative& derivative, Real* values);

// The weights that those values are for. Synchronises, and raises ValueError for an edge that has none.
template <class Real>
void spline_indices(const Context& context, const Spline<Real>& spline, int64_t* indices);

}  // namespace gcnrt::geometry
