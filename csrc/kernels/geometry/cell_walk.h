// One thread takes a query outwards through slabs, columns and points, until they are out of its reach.
//
// What it gathers is up to a selection, which says whether it `reaches` a squared distance, and whether it `wants` a
// point of at least this distance and id.
#pragma once

#include <algorithm>

#include "kernels/geometry/cells.h"
#include "kernels/geometry/warp.h"

namespace gcnrt::geometry {

// The first of some sorted items that is not below, or else the last. It has no branch to mispredict.
template <class Item, class IsBelow>
GCNRT_HD int first_not_below(const Item* items, int count, const IsBelow& is_below) {
  int first = 0, left = count;
  for (int step; (step = left / 4) > 0; left -= 3 * step) {  // Three reads at once halve the chain of waits.
    const Item* const last = items + first - 1;
    first += step * (is_below(last[step]) + is_below(last[2 * step]) + is_below(last[3 * step]));
  }
  for (; left > 1; --left) first += is_below(items[first]);
  return first;
}

// Visits the places below `count` from `up`, by turns up and down. Each way ends at a visit that returns false.
template <class Visit>
GCNRT_HD void outwards(int up, int count, const Visit& visit) {
  int down = up - 1;
  for (bool is_up = true; up < count || down >= 0; is_up = !is_up) {
    is_up = down < 0 || (is_up && up < count);
    const bool goes_on = visit(is_up ? up : down);
    up = !is_up ? up : goes_on ? up + 1 : count;
    down = is_up ? down : goes_on ? down - 1 : -1;
  }
}

template <class Real>
struct CellWalk {
  using Point = SortedPoint<Real>;

  Search<Real> search;
  const Cuts* cuts;
  const Strip<Real>*slabs, *columns;
  const Point* points;
  const Interval<Real>* heights;

  GCNRT_HD Real distance_between(const Point& point, const Point& query) const {
    Real distance = 0;
    for (int axis = 0; axis < kCellAxes; ++axis) distance = add_square(distance, point.at[axis] - query.at[axis]);
    for (int axis = kCellAxes; axis < search.points.dimensions; ++axis) {
      distance = add_square(distance, search.points[point.id][axis] - search.queries[query.id][axis]);
    }
    return distance;
  }

  // Calls enter(a strip's index, the least squared distance to it) for those that may hold a wanted point. All
  // are at least `rise` away along z.
  template <class Selection, class Enter>
  GCNRT_HD static void cross(const Strip<Real>* strips, int count, Real at, Real least, Real rise,
                             const Selection& selection, const Enter& enter) {
    const int own = first_not_below(strips, count, [&](const Strip<Real>& strip) { return strip.span.high < at; });
    outwards(own, count, [&](int index) {
      const Strip<Real>& strip = strips[index];
      const Real across = add_square(least, strip.span.gap_to(at)), bound = add_square(across, rise);
      if (selection.wants(bound, strip.least_id)) enter(index, across);
      return selection.reaches(bound);
    });
  }

  // The nearest come first, which soonest narrows a reach that depends on them.
  template <class Selection>
  GCNRT_HD void sweep_outwards(const Point* column, int count, const Point& query, Real least,
                               Selection& selection) const {
    const int skipped = search.skipped_by(query.id);
    const int own = first_not_below(column, count, [&](const Point& point) { return point.at[2] < query.at[2]; });
    outwards(own, count, [&](int index) {
      const Point point = column[index];
      if (!selection.reaches(add_square(least, point.at[2] - query.at[2]))) return false;
      const Real distance = distance_between(point, query);
      if (selection.wants(distance, point.id) && point.id != skipped) selection.add(distance, point.id);
      return true;
    });
  }

  // For a fixed radius, whose ball spans a known part of the column.
  template <class Selection>
  GCNRT_HD void sweep_upwards(const Point* column, int count, const Point& query, Real least,
                              Selection& selection) const {
    constexpr Real kSlack = 1 + 0x1p-16;  // Far more than a distance's rounding.
    const Real span = std::sqrt(search.squared_radius * kSlack - least);
    const Real low = query.at[2] - span, high = query.at[2] + span;
    const int skipped = search.skipped_by(query.id);
    int index = first_not_below(column, count, [&](const Point& point) { return point.at[2] < low; });
    // A run of points is measured before any is taken: with neither a branch nor a store, they overlap.
    for (int length = kWarpLanes; length == kWarpLanes && selection.reaches(least); index += kWarpLanes) {
      const Point* const run = column + index;
      const int most = lesser(count - index, kWarpLanes);
      uint32_t wanted = 0;
      for (length = 0; length < most && run[length].at[2] <= high; ++length) {
        const Point point = run[length];
        wanted |= uint32_t(selection.wants(distance_between(point, query), point.id) & (point.id != skipped)) << length;
      }
      for (; wanted; wanted &= wanted - 1) selection.add(run[first_lane(wanted)].id);
    }
  }

  template <class Selection>
  GCNRT_HD void run(const Point& query, Selection& selection) const {
    const Cuts cut = cuts[search.queries.cloud_of(query.id)];
    cross(slabs + cut.first_strip, cut.slabs, query.at[0], 0, 0, selection, [&](int slab, Real to_slab) {
      const Strip<Real>* const own = columns + cut.first_strip + slab * cut.columns_per_slab;
      const Real rise = heights[cut.first_strip + slab].gap_to(query.at[2]);
      cross(own, cut.columns_per_slab, query.at[1], to_slab, rise, selection, [&](int column, Real least) {
        const int first = own[column].first, count = own[column].end - first;
        if constexpr (Selection::kNarrows) {
          sweep_outwards(points + first, count, query, least, selection);
        } else {
          sweep_upwards(points + first, count, query, least, selection);
        }
      });
    });
  }
};

}  // namespace gcnrt::geometry
