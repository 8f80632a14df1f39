#include "kernels/spmm_tc/census.h"

#include <algorithm>
#include <cmath>

#include "kernels/family/shapes.h"

namespace gcnrt {

TileCounts tile_counts(const Problem& problem, const Settings& settings) {
  const Census& census = problem.graph.locality(settings.by_community).census;
  TileCounts counts;
  for (int edges = std::max(settings.min_column_edges, 1); edges <= Census::kKinds; ++edges) {
    counts.columns += census.columns[edges - 1];
    counts.edges += census.columns[edges - 1] * edges;
  }
  return counts;
}

Degrees thinned(const Degrees& degrees, double row_share, double edge_share) {
  Degrees result;
  for (int bin = 0; bin < kBins; ++bin) {
    if (degrees.rows[bin] == 0) continue;
    const double degree = std::min(edge_share, 1.0) * degrees.edges[bin] / degrees.rows[bin];
    const int to = bin_of(std::llround(degree));
    result.rows[to] += std::ceil(row_share * degrees.rows[bin]);
    result.edges[to] += row_share * degrees.rows[bin] * degree;
    result.largest = std::max<int64_t>(result.largest, std::llround(degree));
  }
  return result;
}

std::vector<Settings> tile_settings(const Problem& problem) {
  constexpr double kLeastTileShare = 1.0 / 3;  // Of the edges. With fewer, the plan is sag in all but name.
  std::vector<Settings> all(1);
  vary(all, &Settings::by_community, orders(problem));
  vary(all, &Settings::min_column_edges, {1, 2, 3});
  std::erase_if(all, [&](const Settings& settings) {
    const Locality& locality = problem.graph.locality(settings.by_community);
    return !locality.has_census || (settings.min_column_edges > 1 &&
                                    tile_counts(problem, settings).edges < kLeastTileShare * problem.graph.edges);
  });
  return all;
}

std::string on_tiles(const Problem& problem, const Settings& settings) {
  const TileCounts counts = tile_counts(problem, settings);
  const double share = counts.edges / std::max<int64_t>(problem.graph.edges, 1);
  return text("takes about ", std::lround(100 * share), "% of the edges as tiles",
              settings.by_community ? ", community by community" : "", ", where a loaded row serves ",
              rounded(counts.edges / std::max(counts.columns, 1.0)), " of them");
}

}  // namespace gcnrt
