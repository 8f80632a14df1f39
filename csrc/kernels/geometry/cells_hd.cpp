#include "common/for_each.h"
#include "common/scalar.h"
#include "kernels/geometry/cells.h"
#include "kernels/geometry/shortlist.h"

namespace gcnrt::geometry {
namespace {

// In a piece of a column that is as long as it is wide. From 6 to 32, the CPU's time changes by about a tenth.
constexpr int kPointsPerCell = 16;

// How far the bulk of a cloud reaches along an axis, by a sample without its extremes.
template <class Real>
GCNRT_HD double extent_of(const Points<Real>& points, int first, int size, int axis) {
  constexpr int kSamples = 32, kExtremes = 3;
  Real values[kSamples];
  Shortlist<Real> sorted(values, kSamples);
  for (int sample = 0; sample < kSamples; ++sample) {
    sorted.add(sorted_point(points, first + scramble(sample) % size).at[axis]);
  }
  return double{values[kSamples - 1 - kExtremes]} - values[kExtremes];
}

// Makes the cells about as long as wide, by cutting where they are longest. It decides speed alone.
template <class Real>
GCNRT_HD Cuts cuts_of(const Points<Real>& points, int cloud, int first, int size) {
  const int first_strip = first / kPointsPerCell + cloud, cells = size / kPointsPerCell;
  if (cells < 2) return {first_strip, size > 0, 1};
  double extents[kCellAxes];
  int64_t parts[kCellAxes] = {1, 1, 1};
  for (int axis = 0; axis < kCellAxes; ++axis) extents[axis] = extent_of(points, first, size, axis);
  while (true) {
    int longest = 0;
    for (int axis = 1; axis < kCellAxes; ++axis) {
      const double lead = extents[axis] * parts[longest] - extents[longest] * parts[axis];
      if (lead > 0 || (lead == 0 && parts[axis] < parts[longest])) longest = axis;
    }
    const int64_t step = 1 + parts[longest] / 16, all = parts[0] * parts[1] * parts[2];
    if (all / parts[longest] * (parts[longest] + step) > cells) return {first_strip, int(parts[0]), int(parts[1])};
    parts[longest] += step;
  }
}

// Unsigned integers in the order of the numbers.
template <class Real>
GCNRT_HD uint64_t ordered_bits(Real value) {
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Real) - 1);
  const Bits bits = reinterpret_bits<Bits>(value);
  return bits & kSign ? Bits(-bits) : Bits(bits | kSign);
}

// The ids by group, then by one coordinate, then by id. `groups` are below `limit`.
template <class Real>
Buffer<int> sorted_along(const Context& context, const Points<Real>& points, int axis, const int* groups, int limit) {
  Buffer<int> ids = tabulate<int>(context, points.count, [] GCNRT_HD(int64_t id) { return int(id); });
  if (axis < points.dimensions) {
    const auto keys =
        tabulate<uint64_t>(context, points.count, [=] GCNRT_HD(int64_t id) { return ordered_bits(points[id][axis]); });
    ids = sort_pairs(context, keys.data(), ids.data(), points.count, 8 * sizeof(Real)).values;
  }
  if (limit == 1) return ids;
  const int* const order = ids.data();
  const auto keys = tabulate<int>(context, points.count, [=] GCNRT_HD(int64_t place) { return groups[order[place]]; });
  return sort_pairs(context, keys.data(), order, points.count, ceil_log2(limit)).values;
}

// Cuts points that are sorted along x into slabs, or along y into columns. Each point's group becomes its strip.
template <class Real>
Buffer<Strip<Real>> cut_strips(const Context& context, const Search<Real>& search, const Cuts* cuts, int axis,
                               const int* order, int* groups, int limit) {
  const auto made = tabulate<Strip<Real>>(context, limit, [] GCNRT_HD(int64_t) {
    return Strip<Real>{{}, 0, 0, INT32_MAX};
  });
  Strip<Real>* const strips = made.data();
  for_each(context, search.points.count, [=] GCNRT_HD(int64_t place) {
    const int cloud = search.points.cloud_of(place), first = search.starts[cloud], id = order[place];
    const int64_t size = search.starts[cloud + 1] - first;
    const int64_t count = cuts[cloud].slabs * (axis == 0 ? 1 : cuts[cloud].columns_per_slab);
    const int64_t scaled = (place - first) * count, index = scaled / size, rest = scaled % size;
    groups[id] = cuts[cloud].first_strip + index;
    Strip<Real>& strip = strips[groups[id]];
    if (rest < count) strip.span.low = sorted_point(search.points, id).at[axis], strip.first = place;
    if (rest + count >= size) strip.span.high = sorted_point(search.points, id).at[axis], strip.end = place + 1;
    atomic_min(&strip.least_id, id);
  });
  return made;
}

template <class Real>
Buffer<Interval<Real>> heights_of(const Context& context, const Points<Real>& points, const Cells<Real>& cells) {
  const Cuts* const cuts = cells.cuts.data();
  const Strip<Real>*const slabs = cells.slabs.data(), *const columns = cells.columns.data();
  const SortedPoint<Real>* const sorted = cells.points.data();
  return tabulate<Interval<Real>>(context, cells.slabs.size(), [=] GCNRT_HD(int64_t slab) {
    Interval<Real> height{Real(INFINITY), -Real(INFINITY)};
    if (slabs[slab].end == 0) return height;  // No cloud uses this place.
    const Cuts cut = cuts[points.cloud_of(slabs[slab].first)];
    const Strip<Real>* const own = columns + cut.first_strip + (slab - cut.first_strip) * cut.columns_per_slab;
    for (int column = 0; column < cut.columns_per_slab; ++column) {
      height.low = std::min(height.low, sorted[own[column].first].at[2]);
      height.high = std::max(height.high, sorted[own[column].end - 1].at[2]);
    }
    return height;
  });
}

}  // namespace

template <class Real>
Cells<Real> build_cells(const Context& context, const Search<Real>& search) {
  const Points<Real> points = search.points;
  const int* const starts = search.starts;
  const int strips = points.count / kPointsPerCell + search.clouds;
  Cells<Real> cells;
  cells.cuts = tabulate<Cuts>(context, search.clouds, [=] GCNRT_HD(int64_t cloud) {
    return cuts_of(points, cloud, starts[cloud], starts[cloud + 1] - starts[cloud]);
  });
  const auto groups = tabulate<int>(context, points.count, [=] GCNRT_HD(int64_t id) { return points.cloud_of(id); });
  Buffer<int> order = sorted_along(context, points, 0, groups.data(), search.clouds);
  cells.slabs = cut_strips(context, search, cells.cuts.data(), 0, order.data(), groups.data(), strips);
  order = sorted_along(context, points, 1, groups.data(), strips);
  cells.columns = cut_strips(context, search, cells.cuts.data(), 1, order.data(), groups.data(), strips);
  order = sorted_along(context, points, 2, groups.data(), strips);
  const int* const ids = order.data();
  cells.points = tabulate<SortedPoint<Real>>(context, points.count,
                                             [=] GCNRT_HD(int64_t place) { return sorted_point(points, ids[place]); });
  cells.heights = heights_of(context, points, cells);
  return cells;
}

template Cells<float> build_cells(const Context&, const Search<float>&);
template Cells<double> build_cells(const Context&, const Search<double>&);

}  // namespace gcnrt::geometry
