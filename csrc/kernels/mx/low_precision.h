// Summing a call's low-precision rows on a GPU, on the plans that float32 rows use.
#pragma once

#include "kernels/family/call.h"
#include "kernels/mx/gather.h"

namespace gcnrt::mx {

class LowPrecisionSum {
 public:
  // Each edge loads its source's scale in any case. So where edges have no weights of their own, the source's factor
  // joins that scale, and no value is streamed.
  explicit LowPrecisionSum(const KernelCall& call) : call_(call), rows_(*call.low_precision) {
    const void* const factors = call.weighting.factors().column_scale(call.direction);
    folds_ = rows_.scales && factors && !call.weighting.has_edge_weights();
    if constexpr (kWithCuda) {
      if (folds_) folded_ = scales_times(call.context, rows_, call.operands, factors);
    }
  }

  // Without groups, each row is summed whole.
  void over_rows(const Csr& csr, Selection selection, const Groups* groups, const Operands& operands) const {
    if constexpr (kWithCuda) {
      const Bytes values = folds_ ? Bytes{} : call_.values(selection);
      gather_cuda(call_.context, {csr.indptr.data(), csr.indices.data(), values.data()}, groups, rows_, edge_scales(),
                  operands, call_.settings);
    }
  }

  void over_all_rows(const Groups* groups) const {
    over_rows(*call_.topology.csr(call_.context, call_.side), {}, groups, call_.operands);
  }

  void over_tiles(TileView view, const TilePlan& plan, Operands operands) const {
    if constexpr (kWithCuda) {
      Buffer<float> self_weight;
      if (rows_.scales) view.column_scale = edge_scales();
      if (rows_.scales && operands.epilogue.self_weight) {
        self_weight = scales_times(call_.context, rows_, operands, operands.epilogue.self_weight);
        operands.epilogue.self_weight = self_weight.data();
      }
      gather_tiles_cuda(call_.context, view, plan, rows_.format.element, operands, call_.settings);
    }
  }

 private:
  const float* edge_scales() const { return folds_ ? folded_.data() : rows_.scales; }

  const KernelCall& call_;
  const LowPrecisionRows& rows_;
  bool folds_;
  Buffer<float> folded_;
};

}  // namespace gcnrt::mx
