#include "runtime/edge_passes.h"

#include "kernels/edge_pass/split_rows.h"
#include "kernels/family/family.h"
#include "runtime/decide.h"

namespace gcnrt {
namespace {

// The graph keeps all that this points to.
Traversal plan_traversal(const Context& context, const Matrix& matrix, const Settings& settings) {
  Topology& topology = matrix.topology();
  const Direction side = matrix.side();
  Traversal traversal;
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
  traversal.group_size = groups->group_size;
  return traversal;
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
    launch(within, plan_traversal(within, matrix, settings), settings);
  };
  decide_and_run(context, matrix, request, run, rows.tensor_bytes);
}

std::shared_ptr<const Decision> explain_edge_pass(const Context& context, const Rows& rows, Request request) {
  if (request.primitive == Primitive::kEdgeOp) request.has_csr = rows.structure.topology.has_csr(context, kForward);
  return explain(context, matrix_of(context, rows), request);
}

}  // namespace gcnrt
