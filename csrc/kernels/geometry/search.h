// For each query, the nearest points of its cloud, or those within a radius.
#pragma once

#include <functional>
#include <optional>

#include "graph/topology.h"
#include "kernels/geometry/clouds.h"

namespace gcnrt::geometry {

enum class Method { kAuto, kCells, kTiles };

// The nearest come nearest first, and those within a radius in the order of their ids. Lower ids win every tie.
struct Wanted {
  int most;                      // Of one query.
  std::optional<double> radius;  // Points at exactly this distance are outside.
  bool skips_own = false;        // Whether a query passes over the point that it is.
  const int64_t* own = nullptr;  // That point of each query. Null if it has the query's id.
  Method method = Method::kAuto;
};

// Where a search puts each query's ids.
struct Lists {
  int* ids;
  const int64_t* offsets;  // Null if all have the same room.
  int room;                // No list has more.
  // A search by radius may be asked how many each query has, even where they find no room.
  int* counts = nullptr;
  unsigned long long* overflow = nullptr;  // The sum of the counts that exceed the room.

  GCNRT_HD int64_t first_of(int64_t query) const { return offsets ? offsets[query] : query * room; }
  GCNRT_HD int room_of(int64_t query) const { return first_of(query + 1) - first_of(query); }

  // The search will then be refused, and need not be finished.
  GCNRT_HD bool are_too_long() const { return counts && *overflow > kMostEdges; }

  GCNRT_HD void note_count(int64_t query, int count) const {
    if (!counts) return;
    counts[query] = count;
    if (count > room) atomic_add<unsigned long long>(overflow, count);
  }
};

// Checked clouds and what is wanted of them, as the kernels read it.
template <class Real>
struct Search {
  Points<Real> points, queries;
  const int* starts;  // Of the clouds of points.
  int clouds, largest;
  int most;
  bool by_radius;
  Real squared_radius;
  bool skips_own;
  const int64_t* own;

  GCNRT_HD int skipped_by(int query) const { return !skips_own ? -1 : own ? own[query] : query; }
};

// Each method prepares once, and may then fill lists that hold this many ids in all, more than once.
using Searcher = std::function<void(const Lists&, int64_t)>;

template <class Real>
Searcher search_by_cells(const Context& context, const Search<Real>& search);
template <class Real>
Searcher search_by_tiles(const Context& context, const Search<Real>& search);

struct Neighbours {
  Buffer<int> ids;
  Buffer<int64_t> offsets;  // Of each query's edges. Empty if each has `room`.
  int room;
  bool is_padded;  // Whether the lists are `room` apart in `ids`.
  int queries;
  int64_t edges;
};

template <class Real>
Neighbours find_neighbours(const Context& context, const Points<Real>& points, const Points<Real>& queries,
                           const CloudSurvey& survey, const Wanted& wanted);

struct EdgeArrays {
  int64_t *points, *queries;  // The rows of edge_index.
  int *ends, *indptr;         // As in ReadyEdges, for edges from points to queries. Both may be null.
};

void write_edges(const Context& context, const Neighbours& found, const EdgeArrays& arrays);

}  // namespace gcnrt::geometry
