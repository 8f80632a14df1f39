#include "runtime/run.h"

#include "common/arrays.h"
#include "common/rows.h"
#include "kernels/sag/sag.h"
#include "kernels/spmm/spmm.h"
#include "runtime/plans.h"

namespace gcnrt {
namespace {

constexpr int kSectorBytes = 32;

// Points the operands at a copy of x, which the result keeps alive.
Bytes replace_x(const Context& context, Operands& operands, DType dtype, int64_t stride) {
  Bytes copy = copy_rows(context, operands, dtype, stride);
  operands.x = copy.data();
  operands.x_stride = stride;
  operands.x_packed = true;
  return copy;
}

void pull(const Context& context, const SparseRows& rows, const Groups& groups, const Operands& operands,
          const Settings& settings) {
  if (!context.on_gpu()) return sag_cpu(context, rows, groups, operands);
  if constexpr (kWithCuda) sag_cuda(context, rows, groups, operands, settings);
}

// Says that a kernel which reads a plan has been queued. A plan that only a trial has used is dropped with its mark.
struct HasRun {};

void run_on_csr(const Context& context, const Call& call, Operands operands, const Settings& settings) {
  const Matrix& matrix = call.matrix;
  Memo& marks = matrix.weighting.memo();
  const Memo::Key plan{matrix.direction, settings.group_size, settings.by_community, settings.by_length};
  const bool has_run = marks.peek<HasRun>(context, plan) != nullptr;
  const Bytes values = matrix.weighting.values(context, matrix.topology(), matrix.direction);
  const Bytes tie_weights =
      call.tie_weights ? call.tie_weights->values(context, matrix.topology(), matrix.direction) : Bytes{};
  operands.ties.weights = tie_weights.data();
  const auto csr = matrix.topology().csr(context, matrix.side());
  const SparseRows rows{csr->indptr.data(), csr->indices.data(), values.data(), has_run};
  if (settings.kernel == Kernel::kSag) {
    pull(context, rows, *groups_for(context, matrix, settings), operands, settings);
  } else if (!context.on_gpu()) {
    spmm_cpu(context, rows, operands);
  } else if constexpr (kWithCuda) {
    spmm_cuda(context, rows, operands, settings);
  }
  if (!has_run && context.on_gpu()) marks.get<HasRun>(context, plan, [] { return HasRun{}; });
}

void run_hybrid(const Context& context, const Call& call, Operands operands, const Settings& settings) {
  const Matrix& matrix = call.matrix;
  const Weighting& weighting = matrix.weighting;
  const HybridCall hybrid(context, matrix, settings, operands.width, false);
  const HybridPlan& plan = hybrid.plan;
  const Tiles& tiles = *plan.tiles;
  operands.carry = hybrid.carry;
  if (!context.on_gpu()) {
    spmm_tc_cpu(context, hybrid.view, *plan.schedule, operands);
  } else if constexpr (kWithCuda) {
    spmm_tc_cuda(context, hybrid.view, *plan.schedule, operands, settings, call.allow_tf32);
  }
  if (plan.remainder->list.size() == 0) return;
  const Bytes rest = weighting.values(context, matrix.topology(), matrix.direction, tiles.in_remainder());
  pull(context, {tiles.remainder.indptr.data(), tiles.remainder.indices.data(), rest.data()}, *plan.remainder, operands,
       settings);
}

// For the kernels that add to memory: y itself if it is Wide, and otherwise a buffer that is rounded into it.
template <class Accumulate>
void with_wide_sums(const Context& context, const Operands& operands, const Accumulate& accumulate) {
  const DType wide = wide_type(operands.dtype);
  const int64_t bytes = int64_t{operands.rows} * operands.width * element_bytes(wide);
  const Bytes buffer(context, operands.dtype == wide ? 0 : bytes);
  void* const sums = operands.dtype == wide ? operands.y : buffer.data();
  accumulate(sums, bytes);
  finish_sums(context, operands, sums);
}

void run_push(const Context& context, const Matrix& matrix, const Operands& operands, const Settings& settings) {
  const Factors& factors = matrix.weighting.factors();
  with_wide_sums(context, operands, [&](void* sums, int64_t bytes) {
    clear_bytes(context, sums, bytes);
    const Push push{matrix.topology().edges(context, matrix.direction), factors.weights.data(),
                    factors.column_scale(matrix.direction), factors.row_scale(matrix.direction), sums};
    if (!context.on_gpu()) return sag_push_cpu(context, push, operands);
    if constexpr (kWithCuda) sag_push_cuda(context, push, operands, settings);
  });
}

// cuSPARSE takes no float32 values with 16-bit features, so those are widened first.
void run_cusparse(const Context& context, const Matrix& matrix, const Operands& operands, const Settings& settings) {
  with_wide_sums(context, operands, [&](void* sums, int64_t bytes) {
    if (matrix.topology().edge_count() == 0) return clear_bytes(context, sums, bytes);
    const bool usable = operands.dtype == wide_type(operands.dtype) && operands.x_stride == operands.width &&
                        reinterpret_cast<uintptr_t>(operands.x) % kPackBytes == 0;
    const Bytes copy = usable ? Bytes{} : copy_rows(context, operands, wide_type(operands.dtype), operands.width);
    if constexpr (kWithCuda) {
      cusparse_for(context, matrix, settings, operands.width)->run(context, usable ? operands.x : copy.data(), sums);
    }
  });
}

}  // namespace

void run(const Context& context, const Call& call, const Settings& settings) {
  Operands operands = call.operands;
  operands.epilogue.row_scale = call.matrix.weighting.factors().row_scale(call.matrix.direction);
  operands.epilogue.self_weight = call.matrix.weighting.factors().self_weight.data();
  if (settings.kernel == Kernel::kCusparse) return run_cusparse(context, call.matrix, operands, settings);

  Bytes padded;
  if (context.on_gpu() && settings.row_group.packed && !operands.x_packed) {
    const int sector = kSectorBytes / element_bytes(operands.dtype), pack = sector / 2;
    padded =
        replace_x(context, operands, operands.dtype, operands.width <= pack ? pack : round_up(operands.width, sector));
  }
  if (settings.kernel == Kernel::kSagPush) return run_push(context, call.matrix, operands, settings);
  if (settings.kernel == Kernel::kSpmmTc) return run_hybrid(context, call, operands, settings);
  run_on_csr(context, call, operands, settings);
}

}  // namespace gcnrt
