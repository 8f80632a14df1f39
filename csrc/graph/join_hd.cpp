#include <algorithm>

#include "common/for_each.h"
#include "graph/join.h"

namespace gcnrt {
namespace {

// A part as the kernel reads it. They are ordered by their first targets.
struct MergedPart {
  JoinedPart place;
  EdgeList edges;
  const int *indptr, *order;  // The first is null for loops, and the second if the edges are sorted by target.
  int filled_rows;
  int first_edge;                 // In the joined list.
  int first_position = 0;         // The edges of the parts before it.
  int first_peer = 0, peers = 0;  // The parts with the same targets.

  // How many of its edges end before this row.
  GCNRT_HD int before(int row) const { return indptr ? indptr[lesser(row, filled_rows)] : lesser(row, filled_rows); }
};

// How many of the parts have a key of at most `value`.
template <class Key>
GCNRT_HD int parts_up_to(const MergedPart* parts, int count, int64_t value, const Key& key) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (key(parts[middle]) <= value)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Where a row starts in the joined CSR, given any part that has these targets.
GCNRT_HD int merged_row_start(const MergedPart* parts, const MergedPart& part, int row) {
  int position = parts[part.first_peer].first_position;
  for (int peer = 0; peer < part.peers; ++peer) position += parts[part.first_peer + peer].before(row);
  return position;
}

std::vector<MergedPart> merged_parts(const Context& context, const std::vector<JoinedPart>& parts) {
  std::vector<MergedPart> merged;
  int edges = 0;
  for (const JoinedPart& part : parts) {
    merged.push_back({part, {nullptr, nullptr, part.nodes}, nullptr, nullptr, part.nodes, edges});
    if (MergedPart& own = merged.back(); part.graph) {
      const Buffer<int> indptr = filled_offsets(context, *part.graph);  // The graph keeps these arrays alive.
      const Buffer<int> order = part.graph->edge_order(context, kForward);
      own.edges = part.graph->edges(context, kForward);
      own.indptr = indptr.data();
      own.order = order.size() > 0 ? order.data() : nullptr;
      own.filled_rows = indptr.size() - 1;
    }
    edges += merged.back().edges.count;
  }
  const auto is_earlier = [](const MergedPart& a, const MergedPart& b) {
    return a.place.first_target < b.place.first_target;
  };
  std::stable_sort(merged.begin(), merged.end(), is_earlier);
  int position = 0;
  for (MergedPart& part : merged) {
    const auto [first, last] = std::equal_range(merged.begin(), merged.end(), part, is_earlier);
    part.first_peer = first - merged.begin();
    part.peers = last - first;
    part.first_position = position;
    position += part.edges.count;
  }
  return merged;
}

// A kernel's arguments.
struct PartChunk {
  static constexpr int kParts = 32;

  MergedPart parts[kParts];
};

// As `upload`, which would wait for the stream.
Buffer<MergedPart> pass_to_device(const Context& context, const std::vector<MergedPart>& parts) {
  const Buffer<MergedPart> table(context, parts.size());
  for (int64_t first = 0; first < table.size(); first += PartChunk::kParts) {
    const int count = std::min<int64_t>(PartChunk::kParts, table.size() - first);
    PartChunk chunk{};
    std::copy_n(parts.begin() + first, count, chunk.parts);
    MergedPart* const places = table.data() + first;
    for_each(context, count, [=] GCNRT_HD(int64_t i) { places[i] = chunk.parts[i]; });
  }
  return table;
}

}  // namespace

Buffer<int> filled_offsets(const Context& context, Topology& graph) {
  graph.ends(context);  // Orders this stream after the one that made the graph.
  const ReadyEdges* const ready = graph.ready();
  const bool is_given = ready && ready->sides[kForward].indptr.size() > 0;
  return is_given ? ready->sides[kForward].indptr : graph.csr(context, kForward)->indptr;
}

int64_t edge_count(const std::vector<JoinedPart>& parts) {
  int64_t count = 0;
  for (const JoinedPart& part : parts) count += part.graph ? part.graph->edge_count() : part.nodes;
  return count;
}

ReadyEdges join(const Context& context, const std::vector<JoinedPart>& parts, int sources, int targets,
                JoinedEdgeFacts facts) {
  const int count = edge_count(parts), part_count = parts.size();
  ReadyEdges ready;
  ready.ends = {context, 2 * int64_t{count}};
  ready.count = count;
  ready.sides[kBackward].rows = sources;
  ReadySide& forward = ready.sides[kForward];
  forward.rows = targets;
  forward.indptr = {context, targets + int64_t{1}};
  forward.indices = {context, count};
  forward.order = {context, count};

  const Buffer<MergedPart> table = pass_to_device(context, merged_parts(context, parts));
  const MergedPart* const merged = table.data();
  int *const ends = ready.ends.data(), *const indptr = forward.indptr.data();
  int *const indices = forward.indices.data(), *const order = forward.order.data();
  for_each(context, std::max<int64_t>(count, targets + int64_t{1}), [=] GCNRT_HD(int64_t i) {
    if (i <= targets) {
      const int last =
          parts_up_to(merged, part_count, i, [](const MergedPart& each) { return each.place.first_target; }) - 1;
      indptr[i] = last < 0 ? 0 : merged_row_start(merged, merged[last], i - merged[last].place.first_target);
    }
    if (i >= count) return;
    const int own = parts_up_to(merged, part_count, i, [](const MergedPart& each) { return each.first_position; }) - 1;
    const MergedPart& part = merged[own];
    const int place = i - part.first_position, edge = part.order ? part.order[place] : place;
    const int source = part.indptr ? part.edges.sources[edge] : edge,
              row = part.indptr ? part.edges.targets[edge] : edge;
    int position = merged[part.first_peer].first_position + place;
    for (int peer = part.first_peer; peer < part.first_peer + part.peers; ++peer) {
      if (peer != own) position += merged[peer].before(row + (peer < own));
    }
    const int joined = order[position] = part.first_edge + edge;
    ends[joined] = indices[position] = part.place.first_source + source * part.place.stride;
    ends[int64_t{count} + joined] = part.place.first_target + row;
    facts.labels[joined] = part.place.label;
    facts.degrees[joined] = part.before(row + 1) - part.before(row);
  });
  return ready;
}

}  // namespace gcnrt
