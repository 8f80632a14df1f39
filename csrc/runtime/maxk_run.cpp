#include "common/arrays.h"
#include "kernels/maxk/aggregation.h"
#include "runtime/decide.h"
#include "runtime/maxk.h"

namespace gcnrt::maxk {
namespace {

struct Pieces {
  Groups groups;
};

// A call's operands on one direction's CSR, with the memory that they point to.
struct OnCsr {
  std::shared_ptr<const Csr> csr;
  Bytes values;
  Job job;

  OnCsr(const Context& context, const SparseCall& call, const Matrix& matrix)
      : csr(matrix.topology().csr(context, matrix.side())),
        values(matrix.weighting.values(context, matrix.topology(), matrix.direction)) {
    const Factors& factors = matrix.weighting.factors();
    const SparseRows rows{csr->indptr.data(), csr->indices.data(), values.data()};
    job = {call.sparse, call.dense, rows, factors.row_scale(matrix.direction), factors.self_weight.data()};
  }
};

void run_by_rows(const Context& context, const SparseCall& call, const FormSettings& settings) {
  const OnCsr on(context, call, call.matrix);
  const bool pulls = settings.form == Form::kPull;
  if (!context.on_gpu())
    return pulls ? pull_cpu(context, on.job) : spgemm_cpu(context, on.job, call.epilogue, on.csr->rows());
  if constexpr (kWithCuda) {
    const auto groups = groups_for(context, call.matrix.topology(), call.matrix.side(), settings);
    if (pulls) return pull_cuda(context, on.job, *groups, settings);
    spgemm_cuda(context, on.job, call.epilogue, *groups, settings);
  }
}

void run_push(const Context& context, const SparseCall& call, const FormSettings& settings, void* sums) {
  const OnCsr on(context, call, call.forward());
  const auto groups = groups_for(context, call.matrix.topology(), call.forward().side(), settings);
  if (!context.on_gpu()) return push_cpu(on.job, *groups, sums);
  if constexpr (kWithCuda) push_cuda(context, on.job, *groups, settings, sums);
}

void run_windows(const Context& context, const SparseCall& call, const FormSettings& settings, void* sums) {
  const Weighting& weighting = call.matrix.weighting;
  Topology& topology = call.matrix.topology();
  const Direction side = call.forward().side();
  const bool weighted = weighting.has_edge_weights();
  // Negative, to differ from the ids of tiles.
  const int64_t id = -(8 * settings.window_rows + 4 * side + 2 * settings.by_community + weighted);
  const auto windows = topology.memo().get<Windows>(context, {id}, [&] {
    const Buffer<int> order = visiting_order(context, topology, side, settings.by_community);
    return build_windows(context, *topology.csr(context, side),
                         {topology.columns(side), order, settings.window_rows, weighted});
  });
  const auto pieces = topology.memo().get<Pieces>(context, {id, settings.group_size}, [&] {
    return Pieces{cut_into_pieces(context, *windows, settings.group_size)};
  });
  const Selection edges{id, windows->positions.data(), int(windows->positions.size())};
  const Bytes values = weighted ? weighting.values(context, topology, kForward, edges) : Bytes{};
  const Factors& factors = weighting.factors();
  const Job job{call.sparse,
                call.dense,
                {nullptr, nullptr, values.data()},
                factors.row_scale(kForward),
                factors.self_weight.data()};
  const WindowView view{
      pieces->groups.list.data(), int(pieces->groups.list.size()), windows->rows,
      windows->targets,           windows->order.data(),           windows->starts.data(),
      windows->sources.data(),    windows->places.data(),          weighted ? nullptr : factors.column_scale(kForward)};
  if (!context.on_gpu()) return windows_cpu(job, view, sums);
  if constexpr (kWithCuda) windows_cuda(context, job, view, settings, sums);
}

void run_outer_products(const Context& context, const SparseCall& call, const FormSettings& settings) {
  Operands result;
  result.dtype = call.sparse.dtype;
  result.rows = call.sparse.rows;
  result.width = call.sparse.k;
  result.y = call.sparse.values;
  with_wide_sums(context, result, [&](void* sums, int64_t bytes) {
    clear_bytes(context, sums, bytes);
    (settings.form == Form::kPush ? run_push : run_windows)(context, call, settings, sums);
  });
}

void run_dense(const Context& context, const SparseCall& call) {
  const Cbsr& sparse = call.sparse;
  const Matrix& matrix = call.matrix;
  const bool backward = matrix.direction == kBackward;
  const Bytes whole(context, sparse.rows * sparse.width * element_bytes(sparse.dtype));
  Call dense = backward ? call_for(matrix, call.request, call.dense, whole.data())
                        : call_for(matrix, call.request, whole.data(), call.dense);
  dense.operands.epilogue = call.epilogue;
  if (!backward) expand(context, sparse, whole.data());
  run(context, dense, decide(context, matrix, call.request, runner_of(dense))->chosen().settings);
  if (backward) sample(context, whole.data(), sparse);
}

}  // namespace

void run(const Context& context, const SparseCall& call, const FormSettings& settings) {
  if (settings.form == Form::kDense) return run_dense(context, call);
  if (settings.form == Form::kSpgemm || settings.form == Form::kPull) return run_by_rows(context, call, settings);
  run_outer_products(context, call, settings);
}

}  // namespace gcnrt::maxk
