#include "runtime/walks.h"

#include "kernels/edge_pass/split_rows.h"
#include "runtime/decide.h"
#include "runtime/plans.h"

namespace gcnrt {
namespace {

// The graph keeps all that this points to.
Walk plan_walk(const Context& context, const Matrix& matrix, const Settings& settings) {
  Topology& topology = matrix.topology();
  const Direction side = matrix.side();
  Walk walk;
  // The order comes first, because the CSR then needs no sort of its own.
  if (matrix.by_edge) walk.edges = topology.edge_order(context, side).data();
  const auto csr = topology.csr(context, side);
  walk.indptr = csr->indptr.data();
  walk.neighbours = csr->indices.data();
  walk.items = csr->rows();
  walk.edge_count = topology.edge_count();
  if (settings.kernel != Kernel::kSag) return walk;
  const auto groups = groups_for(context, matrix, settings);
  const Memo::Key key{side, settings.group_size, settings.by_community, settings.by_length};
  const auto find = [&] { return find_split_rows(context, walk.indptr, *groups); };
  walk.split_rows = topology.memo().get<SplitRows>(context, key, find)->by_slot.data();
  walk.groups = groups->list.data();
  walk.items = groups->list.size();
  walk.slots = groups->slots;
  walk.group_size = groups->group_size;
  return walk;
}

Matrix matrix_of(const Context& context, const Rows& rows) {
  const auto plain = norm_weighting(context, rows.structure.topology, Norm::kNone, DType::kFloat32);
  return {rows.structure, *plain, rows.direction, rows.by_edge};
}

}  // namespace

void run_walk(const Context& context, const Rows& rows, const Request& request, const WalkLauncher& launch) {
  const Matrix matrix = matrix_of(context, rows);
  if (matrix.topology().rows(rows.direction) == 0) return;
  const Runner run = [&](const Context& within, const Settings& settings) {
    launch(within, plan_walk(within, matrix, settings), settings);
  };
  const auto decision = decide(context, matrix, request, run);
  const auto span = announce(context, decision, rows.direction, rows.tensor_bytes);
  run(context, decision->chosen().settings);
}

std::shared_ptr<const Decision> explain_walk(const Context& context, const Rows& rows, Request request) {
  if (request.primitive == Primitive::kEdgeOp) request.has_csr = rows.structure.topology.has_csr(context, kForward);
  return explain(context, matrix_of(context, rows), request);
}

}  // namespace gcnrt
