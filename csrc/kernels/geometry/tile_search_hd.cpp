// One warp takes a group of queries through their clouds, a tile of points at a time. The tile's distances stay in
// registers, and are selected from there.
#include "kernels/geometry/tile_selections.h"

namespace gcnrt::geometry {
namespace {

// With more queries, their registers would leave a GPU too few warps.
constexpr int kGroupQueries = 4, kLanePoints = 4, kTilePoints = kLanePoints * kWarpLanes;
constexpr int kMostAxesToBound =
    4;  // Up to here, measuring twice costs fewer instructions than the insertions it saves.

// One coordinate of several points, for vector loads.
template <class Real, int kCount>
struct alignas(kPackBytes) Coordinates {
  Real of[kCount];
};

template <class Real>
struct TileWalk {
  using Distances = Lanes<Real>[kGroupQueries][kLanePoints];

  Search<Real> search;
  const Coordinates<Real, kLanePoints>* tiles;     // [tile, axis, lane]. A lane's points are a warp apart.
  const Coordinates<Real, kGroupQueries>* groups;  // [group, axis]

  GCNRT_HD void measure(int64_t group, int64_t tile, Distances& distances) const {
    const int axes = search.points.dimensions;
    each_lane([&](int lane) {
      Real sums[kGroupQueries][kLanePoints] = {};
      for (int axis = 0; axis < axes; ++axis) {
        const auto points = tiles[(tile * axes + axis) * kWarpLanes + lane];
        const auto queries = groups[group * axes + axis];
        GCNRT_UNROLL for (int query = 0; query < kGroupQueries; ++query) {
          GCNRT_VECTORISE for (int point = 0; point < kLanePoints; ++point) {
            sums[query][point] = add_square(sums[query][point], points.of[point] - queries.of[query]);
          }
        }
      }
      GCNRT_UNROLL for (int query = 0; query < kGroupQueries; ++query) {
        GCNRT_UNROLL for (int point = 0; point < kLanePoints; ++point) distances[query][point][lane] =
            sums[query][point];
      }
    });
  }

  // Offers each member of the group its distance to every point that it may want.
  template <class Selection>
  GCNRT_HD void sweep(int64_t group, const Eligible (&eligible)[kGroupQueries],
                      Selection (&selections)[kGroupQueries]) const {
    bool is_done = false;
    for (int tile = eligible[0].first / kTilePoints; !is_done; ++tile) {
      if (tile * kTilePoints >= eligible[kGroupQueries - 1].end) return;
      Distances distances;
      measure(group, tile, distances);
      is_done = true;
      GCNRT_UNROLL for (int member = 0; member < kGroupQueries; ++member) {
        GCNRT_UNROLL for (int point = 0; point < kLanePoints; ++point) {
          selections[member].offer(distances[member][point], tile * kTilePoints + point * kWarpLanes, eligible[member]);
        }
        is_done &= selections[member].is_done();
      }
    }
  }

  // Calls body(member, its query, its room). Members past the last query repeat it, and are given no room.
  template <class Body>
  GCNRT_HD void each_member(int64_t group, const Lists& lists, const Body& body) const {
    GCNRT_UNROLL for (int member = 0; member < kGroupQueries; ++member) {
      const int own = group * kGroupQueries + member, query = lesser(own, search.queries.count - 1);
      body(member, query, own == query ? lists.room_of(query) : 0);
    }
  }

  GCNRT_HD Eligible eligible_for(int query) const {
    const int* const cloud = search.starts + search.queries.cloud_of(query);
    return {cloud[0], cloud[1], search.skipped_by(query)};
  }

  GCNRT_HD void find_nearest(int64_t group, const Lists& lists) const {
    Eligible eligible[kGroupQueries];
    BoundInTiles<Real> bounds[kGroupQueries];
    each_member(group, lists,
                [&](int member, int query, int) { eligible[member] = eligible_for(query), bounds[member].begin(); });
    const bool is_bounded = search.points.dimensions <= kMostAxesToBound && lists.room <= kWarpLanes;
    if (is_bounded) sweep(group, eligible, bounds);
    NearestInTiles<Real> nearest[kGroupQueries];
    each_member(group, lists, [&](int member, int, int room) {
      nearest[member].begin(room, is_bounded ? bounds[member].beyond(room) : Real(INFINITY));
    });
    for (int done = 0; done < lists.room; done += kWarpLanes) {
      sweep(group, eligible, nearest);
      each_member(group, lists, [&](int member, int query, int room) {
        nearest[member].write(lists.ids + lists.first_of(query) + done);
        nearest[member].go_on(room - done - kWarpLanes);
      });
    }
  }

  GCNRT_HD void find_within(int64_t group, const Lists& lists) const {
    if (any_lane([&](int) { return lists.are_too_long(); })) return;
    Eligible eligible[kGroupQueries];
    WithinInTiles<Real> within[kGroupQueries];
    each_member(group, lists, [&](int member, int query, int room) {
      eligible[member] = eligible_for(query);
      within[member] = {search.squared_radius, lists.ids + lists.first_of(query), room, room > 0 ? search.most : 0, 0};
    });
    sweep(group, eligible, within);
    each_member(group, lists, [&](int member, int query, int room) {
      each_item(room > 0, [&](int) { lists.note_count(query, lesser(within[member].count, search.most)); });
    });
  }
};

// [block, axis, lane] for blocks of kCount * lanes points, of which the last is filled with zeros.
template <int kCount, class Real>
Buffer<Coordinates<Real, kCount>> by_axis(const Context& context, const Points<Real>& points, int lanes) {
  const int64_t blocks = ceil_div(int64_t{points.count}, kCount * lanes), axes = points.dimensions;
  return tabulate<Coordinates<Real, kCount>>(context, blocks * axes * lanes, [=] GCNRT_HD(int64_t item) {
    const int64_t first = item / lanes / axes * kCount * lanes + item % lanes, axis = item / lanes % axes;
    Coordinates<Real, kCount> coordinates;
    for (int each = 0; each < kCount; ++each) {
      coordinates.of[each] = first + each * lanes < points.count ? points[first + each * lanes][axis] : 0;
    }
    return coordinates;
  });
}

template <class Real>
void walk_tiles(const Context& context, const TileWalk<Real>& walk, const Lists& lists) {
  const Search<Real>& search = walk.search;
  const int64_t groups = ceil_div(search.queries.count, kGroupQueries);
  const int64_t work = int64_t{search.largest + kTilePoints} * kGroupQueries * search.points.dimensions;
  if (search.by_radius) {
    for_each_warp(context, groups, work, [=] GCNRT_HD(int64_t group) { walk.find_within(group, lists); });
  } else {
    for_each_warp(context, groups, work, [=] GCNRT_HD(int64_t group) { walk.find_nearest(group, lists); });
  }
}

}  // namespace

template <class Real>
Searcher search_by_tiles(const Context& context, const Search<Real>& search) {
  const auto tiles = by_axis<kLanePoints>(context, search.points, kWarpLanes);
  const auto groups = by_axis<kGroupQueries>(context, search.queries, 1);
  return [&context, search, tiles, groups](const Lists& lists, int64_t) {
    walk_tiles<Real>(context, {search, tiles.data(), groups.data()}, lists);
  };
}

template Searcher search_by_tiles(const Context&, const Search<float>&);
template Searcher search_by_tiles(const Context&, const Search<double>&);

}  // namespace gcnrt::geometry
