#include <algorithm>
#include <numeric>

#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/sample/frontier.h"

namespace gcnrt::sampling {
namespace {

constexpr int64_t kMostItems = 2'000'000'000;  // Nodes and edges together, so that each has a claim of its own.

// All that the host tells the device and then learns from it, for one copy each way.
class Tables {
 public:
  Tables(const Context& context, const Population& population, const Sampling& sampling)
      : hops_(sampling.hops), types_(population.type_count()), relations_(population.relations().size()) {
    std::vector<int> values(first_edge_start() + hops_ * (relations_ + 1));
    std::partial_sum(sampling.seeds.counts.begin(), sampling.seeds.counts.end(), values.begin() + 2);
    values.insert(values.end(), sampling.fanouts.begin(), sampling.fanouts.end());
    values.insert(values.end(), population.first_nodes().begin(), population.first_nodes().end());
    values_ = upload(context, values);
  }

  int* bad_seed() const { return values_.data(); }  // The least of its place, counted back from 0.
  int* node_starts(int step) const { return values_.data() + 1 + step * types_; }
  Buffer<int> edge_starts(int hop) const {
    return values_.slice(first_edge_start() + hop * (relations_ + 1), relations_ + 1);
  }
  const int* fanouts(int hop) const { return edge_starts(hops_).data() + hop * relations_; }
  const int* first_nodes() const { return fanouts(hops_); }

  std::pair<Counts, int> counts_and_bad_seed(const Context& context) const {
    const std::vector<int> values = download(context, values_);
    const auto edges = values.begin() + first_edge_start();
    return {{hops_, types_, relations_, {values.begin() + 1, edges}, {edges, edges + hops_ * (relations_ + 1)}},
            values[0]};
  }

 private:
  int first_edge_start() const { return 1 + (hops_ + 1) * types_ + 1; }

  int hops_, types_, relations_;
  Buffer<int> values_;
};

// A bad seed is noted, and its type's first node stands in for it.
NodeList plant_seeds(const Context& context, const Seeds& seeds, int count, const Tables& tables) {
  const NodeList list{{context, count}, seeds.owners ? Buffer<int>(context, count) : Buffer<int>()};
  const int64_t *const given = seeds.nodes, *const given_owners = seeds.owners;
  const int *const starts = tables.node_starts(0), *const first_nodes = tables.first_nodes(),
                   types = seeds.counts.size();
  int *const nodes = list.nodes.data(), *const owners = list.owners.data(), *const bad_seed = tables.bad_seed();
  for_each(context, count, [=] GCNRT_HD(int64_t i) {
    const int* const bounds = first_nodes + segment_of(starts, types, i);
    const bool fits = uint64_t(given[i]) < uint64_t(bounds[1] - bounds[0]) &&
                      (!owners || uint64_t(given_owners[i]) < uint64_t(count));
    if (!fits) atomic_min(bad_seed, i - count);
    nodes[i] = bounds[0] + (fits ? given[i] : 0);
    if (owners) owners[i] = fits ? given_owners[i] : 0;
  });
  return list;
}

[[noreturn]] void raise_bad_seed(const Context& context, const Population& population, const Seeds& seeds, int place) {
  int64_t node = 0;
  copy_bytes(context, &node, seeds.nodes + place, sizeof(node));
  int type = 0;
  while (place >= seeds.counts[type]) place -= seeds.counts[type++];
  throw IndexError(text("seed number ", place, " is node ", node, ", but there are ", population.node_count(type),
                        " nodes (0 to ", population.node_count(type) - 1, ")"));
}

// Fills in where the relations' rows and edges start, and the offsets.
void count_edges(const Context& context, const Frontier& frontier, int64_t row_room, Hop& hop) {
  int *const row_starts = hop.row_starts.data(), *const edge_starts = hop.edge_starts.data();
  for_each(context, hop.row_starts.size(), [=] GCNRT_HD(int64_t relation) {
    int rows = 0;
    for (int earlier = 0; earlier < relation; ++earlier) {
      const int* const bounds = frontier.node_starts + frontier.relations[earlier].target_type;
      rows += bounds[1] - bounds[0];
    }
    row_starts[relation] = rows;
  });
  hop.offsets = offsets_of<int64_t>(
      context, row_room, [=] GCNRT_HD(int64_t row) { return row < frontier.rows() ? frontier.row(row).count : 0; });
  const int64_t* const offsets = hop.offsets.data();
  for_each(context, hop.edge_starts.size(), [=] GCNRT_HD(int64_t relation) {
    edge_starts[relation] = lesser<int64_t>(offsets[row_starts[relation]], INT32_MAX);
  });
}

// The most edges that each relation can have, given the most nodes of each type. Empty if they must be counted.
std::vector<int64_t> edge_bounds(const Population& population, const int* fanouts, const std::vector<int64_t>& nodes,
                                 int64_t most_in_all) {
  std::vector<int64_t> bounds;
  for (const Relation& relation : population.relations()) {
    const int64_t fanout = *fanouts++, rows = nodes[relation.target_type];
    most_in_all -= bounds.emplace_back(rows * fanout);
    if (bounds.back() < 0 || most_in_all < 0) return {};
  }
  return bounds;
}

void pick_edges(const Context& context, const Frontier& frontier, int lanes, const Hop& hop) {
  const int shift = ceil_log2(lanes);
  const int64_t* const offsets = hop.offsets.data();
  int *const positions = hop.positions.data(), *const sources = hop.sources.data(), *const targets = hop.targets.data();
  for_each(context, (hop.offsets.size() - 1) * lanes, [=] GCNRT_HD(int64_t thread) {
    const int64_t row = thread >> shift, first = offsets[row];
    const int lane = thread & (lanes - 1);
    if (first + lane >= offsets[row + 1]) return;
    frontier.pick(frontier.row(row), lane, lanes, positions + first, sources + first, targets + first);
  });
}

void check_room(int64_t items, int hop) {
  require(items <= kMostItems, "a batch has at most ", kMostItems, " nodes and edges, but this one has more in hop ",
          hop + 1, "; lower num_neighbors or batch_size");
}

}  // namespace

Sample sample_neighbours(const Context& context, const Population& population, const Sampling& sampling) {
  const std::vector<Relation>& relations = population.relations();
  const int relation_count = relations.size(), types = population.type_count();
  const Seeds& seeds = sampling.seeds;
  const int seed_count = std::accumulate(seeds.counts.begin(), seeds.counts.end(), 0);
  for (int type = 0, place = 0; type < types; place += seeds.counts[type++]) {
    if (seeds.counts[type] > 0 && population.node_count(type) == 0) raise_bad_seed(context, population, seeds, place);
  }
  const Tables tables(context, population, sampling);
  Sample sample{plant_seeds(context, seeds, seed_count, tables), {}, {}};
  std::vector<int64_t> newest(seeds.counts.begin(), seeds.counts.end());  // Upper bounds, as every "room" is.
  int64_t all_edges = 0;
  for (int step = 0; step < sampling.hops; ++step) {
    Hop hop{{context, relation_count + 1}, tables.edge_starts(step), {}, {}, {}, {}};
    const Frontier frontier{population.relations_on_device(),
                            relation_count,
                            types,
                            sample.list.nodes.data(),
                            sample.list.owners.data(),
                            seeds.times,
                            tables.node_starts(step),
                            hop.row_starts.data(),
                            tables.fanouts(step),
                            sampling.picking};
    int64_t row_room = 0;
    for (const Relation& relation : relations) row_room += newest[relation.target_type];
    check_room(row_room, step);
    count_edges(context, frontier, row_room, hop);

    const int* const fanouts = sampling.fanouts.data() + step * relation_count;
    std::vector<int64_t> rooms = edge_bounds(population, fanouts, newest, sampling.most_uncounted);
    if (rooms.empty()) {
      const std::vector<int> starts = download(context, hop.edge_starts);
      for (int each = 0; each < relation_count; ++each) rooms.push_back(starts[each + 1] - starts[each]);
    }
    const int64_t room = std::accumulate(rooms.begin(), rooms.end(), int64_t{0});
    check_room(sample.list.nodes.size() + (all_edges += room), step);
    hop.positions = {context, room}, hop.sources = {context, room}, hop.targets = {context, room};
    const bool shares_rows = frontier.replaces() || std::count(fanouts, fanouts + relation_count, kAllNeighbours) > 0;
    pick_edges(context, frontier, context.on_gpu() && shares_rows ? kWarpLanes : 1, hop);
    if (sampling.induced) {
      hop = keep_known_sources(context, frontier, sample.list, hop);
    } else {
      sample.list = number_sources(context, population, frontier, sample.list, hop);
    }
    sample.hops.push_back(hop);

    std::ranges::fill(newest, 0);
    for (int each = 0; each < relation_count; ++each) newest[relations[each].source_type] += rooms[each];
    for (int type = 0; type < types && !seeds.owners; ++type) {
      newest[type] = lesser<int64_t>(newest[type], population.node_count(type));
    }
  }
  int bad_seed;
  std::tie(sample.counts, bad_seed) = tables.counts_and_bad_seed(context);
  if (bad_seed < 0) raise_bad_seed(context, population, seeds, seed_count + bad_seed);
  return sample;
}

}  // namespace gcnrt::sampling
