// What a family's `launch` is given. Once its plan exists, it may allocate and launch, but never synchronise.
#pragma once

#include "common/rows.h"
#include "common/settings.h"
#include "graph/weighting.h"

namespace gcnrt {

namespace mx {
struct LowPrecisionRows;
}

struct KernelCall {
  const Context& context;
  Topology& topology;
  const Weighting& weighting;
  Direction direction;
  Direction side;            // The direction whose CSR and plans serve this one.
  const Operands& operands;  // On a GPU, x is packed if the settings' row group is.
  const Settings& settings;
  const Weighting* tie_weights;               // For Reducer::kTied; null for ones.
  const mx::LowPrecisionRows* low_precision;  // How x is stored, unless it has the operands' type.
  bool allow_tf32;

  Bytes values(Selection selection = {}) const { return weighting.values(context, topology, direction, selection); }
};

// Says that a kernel which reads a plan has been queued. A plan that only autotuning has used is dropped with its mark.
struct HasRun {};

// Calls launch(rows, operands) on the CSR, with the edges' values and ties in its order.
template <class Launch>
void on_csr(const KernelCall& call, const Launch& launch) {
  const Context& context = call.context;
  const Settings& settings = call.settings;
  Memo& marks = call.weighting.memo();
  const Memo::Key plan{call.direction, settings.group_size, settings.by_community, settings.by_length,
                       reinterpret_cast<int64_t>(settings.kernel)};
  const bool has_run = marks.peek<HasRun>(context, plan) != nullptr;
  const Bytes values = call.values();
  const Bytes tie_weights =
      call.tie_weights ? call.tie_weights->values(context, call.topology, call.direction) : Bytes{};
  Operands operands = call.operands;
  operands.ties.weights = tie_weights.data();
  const auto csr = call.topology.csr(context, call.side);
  launch(SparseRows{csr->indptr.data(), csr->indices.data(), values.data(), has_run}, operands);
  if (!has_run && context.on_gpu()) marks.get<HasRun>(context, plan, [] { return HasRun{}; });
}

// For the kernels that add to memory: y itself if it is Wide, and otherwise a buffer that is rounded into it.
// Calls accumulate(sums, their bytes).
template <class Accumulate>
void with_wide_sums(const Context& context, const Operands& operands, const Accumulate& accumulate) {
  const DType wide = wide_type(operands.dtype);
  const int64_t bytes = int64_t{operands.rows} * operands.width * element_bytes(wide);
  const Bytes buffer(context, operands.dtype == wide ? 0 : bytes);
  void* const sums = operands.dtype == wide ? operands.y : buffer.data();
  accumulate(sums, bytes);
  finish_sums(context, operands, sums);
}

}  // namespace gcnrt
