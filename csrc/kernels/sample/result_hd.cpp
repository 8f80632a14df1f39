#include "common/for_each.h"
#include "kernels/sample/result.h"

namespace gcnrt::sampling {
namespace {

// The nodes of one type that one hop found.
struct NodeRun {
  int start;           // In the list.
  int first_number;    // Within the type.
  int first_in_graph;  // The type's, in the population.
  int64_t destination;
};

// The rows and edges of one relation in one hop.
struct EdgeRun {
  int64_t first_id, first_source, first_target, first_row;  // Destinations.
  int earlier_edges;
};

struct EdgeCheck {
  RawEdges list;
  int64_t first_edge, count, first_source, first_target;
};

// The last of these runs whose `start` is at most `place`.
template <class Run, class Start>
GCNRT_HD const Run& run_of(const Run* runs, int count, Start Run::*start, int64_t place) {
  while (count > 1) {
    const int half = count / 2;
    if (runs[half].*start <= place)
      runs += half, count -= half;
    else
      count = half;
  }
  return *runs;
}

std::vector<NodeRun> node_runs_of(const Population& population, const Counts& counts, const ResultLayout& layout) {
  std::vector<NodeRun> runs;
  std::vector<int> numbered(counts.types);
  for (int step = 0; step <= counts.hops; ++step) {
    for (int type = 0; type < counts.types; ++type) {
      const int start = counts.node_starts[runs.size()];
      runs.push_back({start, numbered[type], population.first_nodes()[type], layout.nodes[type] + numbered[type]});
      numbered[type] += counts.nodes(step, type);
    }
  }
  return runs;
}

// One more hop than there are, so that there is always a first.
std::vector<EdgeRun> edge_runs_of(const Population& population, const Counts& counts, const ResultLayout& layout) {
  std::vector<EdgeRun> runs;
  std::vector<int> edges(counts.relations), rows(counts.relations);
  for (int hop = 0; hop <= counts.hops; ++hop) {
    for (int each = 0; each < counts.relations; ++each) {
      const int64_t first = layout.edges[each], count = layout.edges[each + 1] - first,
                    source = 2 * first + edges[each];
      runs.push_back({first + edges[each], source, source + count, layout.indptr[each] + rows[each], edges[each]});
      if (hop == counts.hops) continue;
      edges[each] += counts.edges(hop, each);
      rows[each] += counts.nodes(hop, population.relations()[each].target_type);
    }
  }
  return runs;
}

}  // namespace

ResultLayout::ResultLayout(const Population& population, const Counts& counts) {
  for (int type = 0; type < counts.types; ++type) {
    nodes.push_back(nodes.back());
    for (int step = 0; step <= counts.hops; ++step) nodes.back() += counts.nodes(step, type);
  }
  for (int each = 0; each < counts.relations; ++each) {
    edges.push_back(edges.back());
    indptr.push_back(indptr.back() + 1);
    for (int hop = 0; hop < counts.hops; ++hop) {
      edges.back() += counts.edges(hop, each);
      indptr.back() += counts.nodes(hop, population.relations()[each].target_type);
    }
  }
}

void write_result(const Context& context, const Population& population, const Sample& sample,
                  const ResultLayout& layout, const ResultArrays& arrays) {
  const Counts& counts = sample.counts;
  const auto node_table = upload(context, node_runs_of(population, counts, layout));
  const auto edge_table = upload(context, edge_runs_of(population, counts, layout));
  const NodeRun* const node_runs = node_table.data();
  const EdgeRun* const edge_runs = edge_table.data();
  const Relation* const relations = population.relations_on_device();
  const int *const nodes = sample.list.nodes.data(), *const owners = sample.list.owners.data();
  const int node_count = counts.node_starts.back(), run_count = node_table.size(), relation_count = counts.relations;
  for_each(context, std::max(node_count, relation_count), [=] GCNRT_HD(int64_t i) {
    if (i < relation_count) arrays.indptr[edge_runs[i].first_row] = 0;
    if (i >= node_count) return;
    const NodeRun& run = run_of(node_runs, run_count, &NodeRun::start, i);
    arrays.node_ids[run.destination + i - run.start] = nodes[i] - run.first_in_graph;
    if (owners) arrays.owners[run.destination + i - run.start] = owners[i];
  });

  for (int step = 0; step < counts.hops; ++step) {
    const Hop& hop = sample.hops[step];
    const EdgeRun* const runs = edge_runs + step * relation_count;
    const int *const row_starts = hop.row_starts.data(), *const edge_starts = hop.edge_starts.data();
    const int *const positions = hop.positions.data(), *const sources = hop.sources.data();
    const int* const targets = hop.targets.data();
    const int64_t* const offsets = hop.offsets.data();
    const int edges = counts.edge_starts[step * (relation_count + 1) + relation_count];
    int rows = 0;
    for (const Relation& relation : population.relations()) rows += counts.nodes(step, relation.target_type);
    for_each(context, std::max(rows, edges), [=] GCNRT_HD(int64_t i) {
      if (i < rows) {
        const int each = segment_of(row_starts, relation_count, i);
        arrays.indptr[runs[each].first_row + i - row_starts[each] + 1] =
            runs[each].earlier_edges + offsets[i + 1] - edge_starts[each];
      }
      if (i >= edges) return;
      const int each = segment_of(edge_starts, relation_count, i), edge = i - edge_starts[each];
      const auto write_end = [&](int64_t destination, int place) {
        const NodeRun& run = run_of(node_runs, run_count, &NodeRun::start, place);
        arrays.edge_index[destination] = arrays.ends[destination] = run.first_number + place - run.start;
      };
      const int* const edge_order = relations[each].edge_order;
      arrays.edge_ids[runs[each].first_id + edge] = edge_order ? edge_order[positions[i]] : positions[i];
      write_end(runs[each].first_source + edge, sources[i]);
      write_end(runs[each].first_target + edge, targets[i]);
    });
  }
}

bool result_matches(const Context& context, const Population& population, const ResultLayout& layout,
                    const ResultArrays& arrays, const std::vector<RawEdges>& lists) {
  std::vector<EdgeCheck> wanted;
  for (const Relation& relation : population.relations()) {
    const int64_t* const edges = &layout.edges[wanted.size()];
    wanted.push_back({lists[wanted.size()], edges[0], edges[1] - edges[0], layout.nodes[relation.source_type],
                      layout.nodes[relation.target_type]});
  }
  const auto table = upload(context, wanted);
  const auto verdict = zeros<int>(context, 1);
  const EdgeCheck* const checks = table.data();
  const int count = table.size();
  int* const differs = verdict.data();
  for_each(context, layout.edges.back(), [=] GCNRT_HD(int64_t edge) {
    const EdgeCheck& check = run_of(checks, count, &EdgeCheck::first_edge, edge);
    const int* const ends = arrays.ends + check.first_edge + edge;
    const int64_t id = arrays.edge_ids[edge];
    if (id >= check.list.count || check.list.at(0, id) != arrays.node_ids[check.first_source + ends[0]] ||
        check.list.at(1, id) != arrays.node_ids[check.first_target + ends[check.count]]) {
      atomic_min(differs, -1);
    }
  });
  return last_of(context, verdict) == 0;
}

}  // namespace gcnrt::sampling
