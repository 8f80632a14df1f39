#include "runtime/edge_passes.h"

#include "kernels/attention_tc/attention_tc.h"
#include "kernels/registry.h"
#include "runtime/decide.h"

namespace gcnrt {
namespace {

// The graph keeps all that this points to.
Traversal plan_traversal(const Context& context, const Matrix& matrix, const Settings& settings, int loops) {
  Topology& topology = matrix.topology();
  const Direction side = matrix.side();
  Traversal traversal;
  traversal.loops = loops;
  traversal.rounds = settings.rounds;
  // The order comes first, because the CSR then needs no sort of its own.
  if (matrix.by_edge) traversal.edges = topology.edge_order(context, side).data();
  const auto csr = topology.csr(context, side);
  traversal.indptr = csr->indptr.data();
  traversal.neighbours = csr->indices.data();
  traversal.items = csr->rows();
  traversal.edge_count = topology.edge_count();
  if (!settings.kernel->has_groups) return traversal;
  const auto groups = groups_for(context, topology, side, settings);
  const Memo::Key key{side, settings.group_size, settings.by_community, settings.by_length};
  const auto find = [&] { return find_split_rows(context, traversal.indptr, *groups); };
  traversal.split_rows = topology.memo().get<SplitRows>(context, key, find)->by_slot.data();
  traversal.groups = groups->list.data();
  traversal.items = groups->list.size();
  traversal.slots = groups->slots;
  return traversal;
}

Traversal plan_remainder(const Context& context, const Matrix& matrix, const Request& request, const Settings& settings,
                         int loops) {
  Topology& topology = matrix.topology();
  const Direction side = matrix.side();
  const int blocks = attention_tile_blocks(request, describe_device(context));
  const Memo::Key key{2 * side + settings.by_length,
                      settings.by_community,
                      settings.min_column_edges,
                      settings.group_size,
                      blocks,
                      loops};
  const auto plan = topology.memo().get<AttentionTiles>(context, key, [&] {
    const TileSpec tiles{topology.columns(side), visiting_order(context, topology, side, settings.by_community),
                         settings.min_column_edges, false};
    return plan_attention_tiles(context, *topology.csr(context, side),
                                {tiles, loops, blocks, settings.group_size, settings.by_length});
  });
  const Csr& remainder = plan->tiles.remainder;
  return {.indptr = remainder.indptr.data(),
          .neighbours = remainder.indices.data(),
          .groups = plan->remainder.list.data(),
          .items = int(plan->remainder.list.size()),
          .edge_count = int(remainder.indices.size()),
          .split_rows = plan->split_rows.by_slot.data(),
          .slots = plan->remainder.slots,
          .tiles = plan.get()};
}

Matrix matrix_of(const Context& context, const Rows& rows) {
  const auto plain = norm_weighting(context, rows.structure.topology, Norm::kNone, DType::kFloat32);
  return {rows.structure, *plain, rows.direction, rows.by_edge};
}

}  // namespace

void run_edge_pass(const Context& context, const Rows& rows, const Request& request, const EdgePassLauncher& launch) {
  const Matrix matrix = matrix_of(context, rows);
  if (matrix.topology().rows(rows.direction) == 0) return;
  const Runner run = [&](const Context& within, const Settings& settings) {
    const bool on_tiles = settings.kernel == &kAttentionOnTiles;
    launch(within,
           on_tiles ? plan_remainder(within, matrix, request, settings, rows.loops)
                    : plan_traversal(within, matrix, settings, rows.loops),
           settings);
  };
  decide_and_run(context, matrix, request, run, rows.tensor_bytes);
}

std::shared_ptr<const Decision> explain_edge_pass(const Context& context, const Rows& rows, Request request) {
  if (request.primitive == Primitive::kEdgeOp) request.has_csr = rows.structure.topology.has_csr(context, kForward);
  return explain(context, matrix_of(context, rows), request);
}

}  // namespace gcnrt
