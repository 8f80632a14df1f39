// A cell list whose cells hold equal numbers of points, so that outliers and clumps cannot crowd any of them.
//
// A cloud is cut along x into slabs, each slab along y into columns, and each column is sorted by z
// (sort-tile-recursive packing). Every boundary is some point's coordinate, so no rounding can put a point in the wrong
// cell.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/geometry/search.h"

namespace gcnrt::geometry {

inline constexpr int kCellAxes = 3;

template <class Real>
struct Interval {
  Real low, high;

  GCNRT_HD Real gap_to(Real at) const { return std::max(std::max(low - at, at - high), Real{0}); }
};

// A slab or a column.
template <class Real>
struct Strip {
  Interval<Real> span;  // Along the axis that it was cut by.
  int first, end;       // Among the sorted points.
  int least_id;         // With this, a query passes over duplicates that would lose the tie.
};

// As wide as a coordinate, so that a copy of both reads no uninitialised padding.
template <class Real>
using IdBeside = std::conditional_t<sizeof(Real) == 8, int64_t, int>;

template <class Real>
struct alignas(16) SortedPoint {
  Real at[kCellAxes];
  IdBeside<Real> id;
};

// How one cloud is cut.
struct Cuts {
  int first_strip;  // In both arrays of strips.
  int slabs, columns_per_slab;
};

template <class Real>
struct Cells {
  Buffer<Cuts> cuts;
  Buffer<Strip<Real>> slabs, columns;
  Buffer<SortedPoint<Real>> points;
  Buffer<Interval<Real>> heights;  // Of each slab, along z. They bound the search of a query above or below the cloud.
};

// Axes that the points lack are zero.
template <class Real>
GCNRT_HD SortedPoint<Real> sorted_point(const Points<Real>& points, int id) {
  SortedPoint<Real> point{{}, id};
  for (int axis = 0; axis < kCellAxes; ++axis) point.at[axis] = axis < points.dimensions ? points[id][axis] : 0;
  return point;
}

template <class Real>
Cells<Real> build_cells(const Context& context, const Search<Real>& search);

}  // namespace gcnrt::geometry
