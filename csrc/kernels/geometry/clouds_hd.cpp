#include "common/for_each.h"
#include "kernels/geometry/clouds.h"

namespace gcnrt::geometry {
namespace {

// Each starts at zero, so minima are kept as the negative distance from a bound.
struct CloudTally {
  struct Side {
    int not_finite, out_of_order;
    int64_t clouds;
  } sides[2];
  int smallest, largest, has_huge, has_sizeable;
};

// Between these, the squares of differences and their sums are normal numbers.
template <class Real>
constexpr Real kHuge = sizeof(Real) == 4 ? 0x1p50 : 0x1p500;
template <class Real>
constexpr Real kSizeable = sizeof(Real) == 4 ? 0x1p-30 : 0x1p-400;

template <class Real>
GCNRT_HD void inspect(const Points<Real>& points, int64_t item, CloudTally& tally, CloudTally::Side& side) {
  if (item < int64_t{points.count} * points.dimensions) {
    const Real magnitude = std::abs(points.coordinates[item]);
    if (!(magnitude < Real(INFINITY))) atomic_min(&side.not_finite, item / points.dimensions - points.count);
    if (magnitude > kHuge<Real>) tally.has_huge = 1;
    if (magnitude > kSizeable<Real> && !tally.has_sizeable) tally.has_sizeable = 1;
  }
  if (item >= points.count) return;
  const int64_t cloud = points.cloud_of(item);
  if (cloud < (item ? points.cloud_of(item - 1) : 0)) atomic_min(&side.out_of_order, item - points.count);
  if (item == points.count - 1) side.clouds = lesser(cloud, kMostClouds) + 1;
}

Inspection inspection_of(const CloudTally::Side& side, int count) {
  const auto place = [=](int from_end) { return from_end ? count + from_end : -1; };
  return {place(side.not_finite), place(side.out_of_order), side.clouds - 1};
}

}  // namespace

template <class Real>
CloudSurvey survey_clouds(const Context& context, const Points<Real>& points, const Points<Real>& queries) {
  const auto tallies = zeros<CloudTally>(context, 1);
  CloudTally* const tally = tallies.data();
  const int64_t items = int64_t{std::max(points.count, queries.count)} * std::max(points.dimensions, 1);
  for_each(context, items, [=] GCNRT_HD(int64_t item) {
    inspect(points, item, *tally, tally->sides[0]);
    inspect(queries, item, *tally, tally->sides[1]);
    if (item >= queries.count || (item > 0 && queries.cloud_of(item) == queries.cloud_of(item - 1))) return;
    const int64_t cloud = lesser(queries.cloud_of(item), kMostClouds);
    const int size = points.first_of(cloud + 1) - points.first_of(cloud);
    atomic_min(&tally->smallest, size - points.count);
    atomic_min(&tally->largest, -size);
  });
  const CloudTally found = last_of(context, tallies);
  return {inspection_of(found.sides[0], points.count),
          inspection_of(found.sides[1], queries.count),
          points.count + found.smallest,
          -found.largest,
          found.has_huge != 0,
          found.has_sizeable == 0};
}

template <class Real>
Buffer<int> cloud_starts(const Context& context, const Points<Real>& points, int clouds) {
  return tabulate<int>(context, clouds + 1, [=] GCNRT_HD(int64_t cloud) { return points.first_of(cloud); });
}

template CloudSurvey survey_clouds(const Context&, const Points<float>&, const Points<float>&);
template CloudSurvey survey_clouds(const Context&, const Points<double>&, const Points<double>&);
template Buffer<int> cloud_starts(const Context&, const Points<float>&, int);
template Buffer<int> cloud_starts(const Context&, const Points<double>&, int);

}  // namespace gcnrt::geometry
