#include <limits>

#include "common/cpu_pages.h"
#include "common/errors.h"
#include "kernels/geometry/search.h"
#include "kernels/geometry/shortlist.h"
#include "kernels/geometry/warp.h"

namespace gcnrt::geometry {
namespace {

// Cells cost six sorts, and prune by three axes alone. Tiles cost a pass over the cloud for each 32 of the nearest.
// benchmarks/geometry.py --methods shows where they cross.
template <class Real>
Method method_for(const Context& context, const Search<Real>& search) {
  constexpr int kMostNearestByTiles = 128, kMostAxesByCells = 7, kLeastCloudOnGpu = 2048, kGrowthBitsPerAxis = 2;
  if (!search.by_radius && search.most > kMostNearestByTiles) return Method::kCells;
  if (search.points.dimensions > kMostAxesByCells) return Method::kTiles;
  const int unpruned_axes = std::max(search.points.dimensions - 3, 0);
  const bool is_large = search.largest >= kLeastCloudOnGpu << kGrowthBitsPerAxis * unpruned_axes;
  return is_large || !context.on_gpu() ? Method::kCells : Method::kTiles;
}

int64_t checked_edges(int64_t edges) {
  require(edges <= kMostEdges, "these neighbours make at least ", edges, " edges, but a graph has at most ", kMostEdges,
          "; ask for fewer of each point");
  return edges;
}

// The clouds' sizes say how many each query has. Usually all have k, and nothing more is waited for.
template <class Real>
Neighbours nearest_points(const Context& context, const Search<Real>& search, int smallest, const Searcher& fill) {
  Neighbours found{{}, {}, search.most, true, search.queries.count, int64_t{search.most} * search.queries.count};
  if (smallest - search.skips_own < search.most) {
    found.offsets = offsets_of<int64_t>(context, found.queries, [=] GCNRT_HD(int64_t query) {
      const int* const cloud = search.starts + search.queries.cloud_of(query);
      return lesser(search.most, cloud[1] - cloud[0] - search.skips_own);
    });
    found.edges = last_of(context, found.offsets);
    found.is_padded = false;
  }
  found.ids = {context, checked_edges(found.edges)};
  fill({found.ids.data(), found.offsets.data(), found.room}, found.edges);
  return found;
}

// One pass counts, and keeps short lists. Only if one is longer does a second pass follow.
template <class Real>
Neighbours points_within(const Context& context, const Search<Real>& search, const Searcher& fill) {
  const int queries = search.queries.count, room = std::min(search.most, kShortList);
  const Buffer<int> counted = zeros<int>(context, queries);
  const auto overflow = zeros<unsigned long long>(context, 1);
  int* const counts = counted.data();
  Neighbours found{{context, int64_t{queries} * room}, {}, room, true, queries, 0};
  if (!context.on_gpu()) prefer_huge_pages(found.ids.data(), found.ids.bytes());
  fill({found.ids.data(), nullptr, room, counts, overflow.data()}, found.ids.size());
  found.offsets = offsets_of<int64_t>(context, queries, [=] GCNRT_HD(int64_t query) { return counts[query]; });
  found.edges = checked_edges(last_of(context, found.offsets));
  if (room == search.most || last_of(context, overflow) == 0) return found;
  found = {{context, found.edges}, found.offsets, search.most, false, queries, found.edges};
  fill({found.ids.data(), found.offsets.data(), found.room}, found.edges);
  return found;
}

}  // namespace

template <class Real>
Neighbours find_neighbours(const Context& context, const Points<Real>& points, const Points<Real>& queries,
                           const CloudSurvey& survey, const Wanted& wanted) {
  const int most = std::min(wanted.most, survey.largest - wanted.skips_own), clouds = survey.clouds();
  if (most <= 0) return {{}, {}, 0, true, queries.count, 0};
  const Buffer<int> starts = cloud_starts(context, points, clouds);
  const double radius = wanted.radius.value_or(0);
  // Duplicates are within any radius above zero, also one whose square vanishes.
  const Real squared_radius = radius > 0 ? std::max(Real(radius * radius), std::numeric_limits<Real>::min()) : 0;
  const Search<Real> search{
      points,         queries,          starts.data(), clouds, survey.largest, most, wanted.radius.has_value(),
      squared_radius, wanted.skips_own, wanted.own};
  const Method method = wanted.method == Method::kAuto ? method_for(context, search) : wanted.method;
  const Searcher fill = method == Method::kCells ? search_by_cells(context, search) : search_by_tiles(context, search);
  return search.by_radius ? points_within(context, search, fill)
                          : nearest_points(context, search, survey.smallest, fill);
}

void write_edges(const Context& context, const Neighbours& found, const EdgeArrays& arrays) {
  const Lists edges{nullptr, found.offsets.data(), found.room};
  const Lists lists{found.ids.data(), found.is_padded ? nullptr : edges.offsets, found.room};
  const int64_t queries = found.queries, total = found.edges;
  if (!context.on_gpu()) {
    for (int64_t* const row : {arrays.points, arrays.queries}) prefer_huge_pages(row, total * sizeof(int64_t));
    if (arrays.ends) prefer_huge_pages(arrays.ends, 2 * total * sizeof(int));
  }
  for_each_warp(context, queries + 1, 4 * total / (queries + 1), [=] GCNRT_HD(int64_t query) {
    const int64_t first = edges.first_of(query);
    if (arrays.indptr) arrays.indptr[query] = first;
    if (query == queries) return;
    const int* const ids = lists.ids + lists.first_of(query);
    each_item(edges.room_of(query), [&](int item) {
      arrays.points[first + item] = ids[item];
      arrays.queries[first + item] = query;
      if (!arrays.ends) return;
      arrays.ends[first + item] = ids[item];
      arrays.ends[total + first + item] = query;
    });
  });
}

template Neighbours find_neighbours(const Context&, const Points<float>&, const Points<float>&, const CloudSurvey&,
                                    const Wanted&);
template Neighbours find_neighbours(const Context&, const Points<double>&, const Points<double>&, const CloudSurvey&,
                                    const Wanted&);

}  // namespace gcnrt::geometry
