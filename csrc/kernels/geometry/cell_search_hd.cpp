// What a walk through the cells selects.
#include "kernels/geometry/cell_walk.h"
#include "kernels/geometry/shortlist.h"
#include "kernels/geometry/warp.h"

namespace gcnrt::geometry {
namespace {

template <class Real>
struct NearestInCells {
  static constexpr bool kNarrows = true;

  struct alignas(8) Key {
    Real distance;
    IdBeside<Real> id;

    GCNRT_HD bool operator<(const Key& other) const {
      return distance < other.distance || (distance == other.distance && id < other.id);
    }
  };

  Shortlist<Key> list;
  Key worst{Real(INFINITY), 0};

  GCNRT_HD bool reaches(Real distance) const { return distance <= worst.distance; }
  GCNRT_HD bool wants(Real distance, int id) const { return Key{distance, id} < worst; }

  GCNRT_HD void add(Real distance, int id) {
    list.add({distance, id});
    if (list.is_full()) worst = list.greatest();
  }

  GCNRT_HD static void select(const CellWalk<Real>& walk, const SortedPoint<Real>& query, const Lists& lists,
                              Key* keys) {
    NearestInCells nearest{{keys, lists.room_of(query.id)}};
    walk.run(query, nearest);
    int* const ids = lists.ids + lists.first_of(query.id);
    nearest.list.drain([&](int rank, Key key) { ids[rank] = key.id; });
  }
};

// All the points within the radius, gathered in any order and then ranked. It gives up if they are too many.
template <class Real>
struct FewInCells {
  static constexpr bool kNarrows = false;
  static constexpr int kRankedTogether = 16;

  Real limit;
  int* found;  // With room for kShortList + kRankedTogether.
  int count = 0;

  GCNRT_HD bool has_given_up() const { return count > kShortList; }
  GCNRT_HD bool reaches(Real distance) const { return (distance < limit) & !has_given_up(); }
  GCNRT_HD bool wants(Real distance, int) const { return distance < limit; }
  GCNRT_HD void add(int id) { found[lesser(count++, kShortList)] = id; }

  GCNRT_HD void write(int* ids, int room) const {
    for (int each = 0; each < kRankedTogether; ++each) found[count + each] = 0;
    for (int first = 0; first < count; first += kRankedTogether) {
      int ranks[kRankedTogether] = {};
      for (int other = 0; other < count; ++other) {
        GCNRT_VECTORISE for (int each = 0; each < kRankedTogether; ++each) ranks[each] +=
            found[other] < found[first + each];
      }
      for (int each = 0; each < kRankedTogether; ++each) {
        if (first + each < count && ranks[each] < room) ids[ranks[each]] = found[first + each];
      }
    }
  }
};

template <class Real>
struct WithinInCells {
  static constexpr bool kNarrows = false;
  using Key = int;

  Shortlist<Key> list;
  Real limit;
  int most, count = 0, worst = INT32_MAX;

  GCNRT_HD bool reaches(Real distance) const { return distance < limit; }
  GCNRT_HD bool wants(Real distance, int id) const { return (distance < limit) & (id < worst); }

  GCNRT_HD void add(int id) {
    if (!list.is_full() || id < list.greatest()) list.add(id);
    count += count < most;
    if (count == most) worst = list.greatest();
  }

  GCNRT_HD static void select(const CellWalk<Real>& walk, const SortedPoint<Real>& query, const Lists& lists,
                              Key* keys) {
    const int room = lists.room_of(query.id), most = walk.search.most;
    int* const ids = lists.ids + lists.first_of(query.id);
    int found[kShortList + FewInCells<Real>::kRankedTogether];
    FewInCells<Real> few{walk.search.squared_radius, found};
    walk.run(query, few);
    if (!few.has_given_up()) {
      few.write(ids, room);
      lists.note_count(query.id, lesser(few.count, most));
      return;
    }
    if (lists.are_too_long()) return;
    WithinInCells many{{keys, room}, few.limit, most};
    walk.run(query, many);
    many.list.drain([&](int rank, int id) { ids[rank] = id; });
    lists.note_count(query.id, many.count);
  }
};

// The lists lie in the order of the queries' ids, so each is a miss that the walk has time to hide.
GCNRT_HD void prefetch_list([[maybe_unused]] const int* ids, [[maybe_unused]] int room) {
#ifndef __CUDA_ARCH__
  constexpr int kIdsPerLine = 16, kMostLines = 3;
  for (int id = 0; id < lesser(room, kMostLines * kIdsPerLine); id += kIdsPerLine) __builtin_prefetch(ids + id, 1);
#endif
}

template <class Selection, class Real>
void walk_cells(const Context& context, const CellWalk<Real>& walk, const Lists& lists, int64_t ids) {
  using Key = typename Selection::Key;
  constexpr int kWorkPerNeighbour = 100;
  const Points<Real> queries = walk.search.queries, points = walk.search.points;
  // Queries that are the points themselves go in the cells' order, in which neighbours share their reads.
  const bool are_points = queries.coordinates == points.coordinates && queries.count == points.count;
  const Buffer<Key> long_lists(context, lists.room > kShortList ? ids : 0);
  Key* const heaps = long_lists.data();
  for_each_costly(context, queries.count, kWorkPerNeighbour * (lists.room + int64_t{1}), [=] GCNRT_HD(int64_t item) {
    const SortedPoint<Real> query = are_points ? walk.points[item] : sorted_point(queries, item);
    const int room = lists.room_of(query.id);
    prefetch_list(lists.ids + lists.first_of(query.id), room);
    Key stack[kShortList];
    if (room > 0) Selection::select(walk, query, lists, room > kShortList ? heaps + lists.first_of(query.id) : stack);
  });
}

}  // namespace

template <class Real>
Searcher search_by_cells(const Context& context, const Search<Real>& search) {
  return [&context, search, cells = build_cells(context, search)](const Lists& lists, int64_t ids) {
    const CellWalk<Real> walk{
        search, cells.cuts.data(), cells.slabs.data(), cells.columns.data(), cells.points.data(), cells.heights.data()};
    if (search.by_radius) return walk_cells<WithinInCells<Real>>(context, walk, lists, ids);
    walk_cells<NearestInCells<Real>>(context, walk, lists, ids);
  };
}

template Searcher search_by_cells(const Context&, const Search<float>&);
template Searcher search_by_cells(const Context&, const Search<double>&);

}  // namespace gcnrt::geometry
