#include "runtime/leading.h"

#include "common/arrays.h"
#include "common/errors.h"
#include "graph/join.h"

namespace gcnrt {

int rows_in_use(const Context& context, Topology& topology) {
  const int rows = topology.rows(kForward);
  if (!topology.sorted(kForward) || topology.edge_count() == 0) return rows;
  if (2 * topology.stats(kForward).degrees.rows[0] < rows) return rows;
  if (const ReadyEdges* const ready = topology.ready()) return ready->sides[kForward].indptr.size() - 1;
  if (context.recording) return rows;
  const int used = last_of(context, topology.ends(context)) + 1;
  return used <= rows / 2 ? used : rows;
}

std::shared_ptr<Structure> leading_part(const Context& context, const std::shared_ptr<Structure>& whole,
                                        const Leading& part) {
  Topology& topology = whole->topology;
  const Buffer<int>& ends = topology.ends(context);
  const ReadySide given = topology.ready() ? topology.ready()->sides[kForward] : ReadySide{};
  const Buffer<int> indptr = filled_offsets(context, topology);
  require(topology.sorted(kForward) && part.edges <= topology.edge_count() && part.filled_rows < indptr.size() &&
              part.filled_rows <= part.targets,
          "this is no leading part of the graph");

  const auto ready = std::make_shared<ReadyEdges>();
  // It keeps the whole graph alive, whose guard orders the arrays' release after the streams that have read them.
  ready->ends = {std::shared_ptr<void>(whole, ends.data()), ends.size() - topology.edge_count() + part.edges};
  ready->count = part.edges;
  ready->may_repeat_loops = topology.has_repeated_loops();
  ready->sides[kBackward].rows = part.sources;
  ReadySide& forward = ready->sides[kForward];
  forward.rows = part.targets;
  forward.sorted = true;
  forward.indptr = indptr.slice(0, part.filled_rows + 1);
  forward.most_degree = topology.ready() ? given.most_degree : topology.stats(kForward).degrees.largest;
  return std::make_shared<Structure>(context, ready);
}

}  // namespace gcnrt
