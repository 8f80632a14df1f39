// Running the tiles, and then sag over the rows that they do not finish.
#include "kernels/family/plans.h"
#include "kernels/mx/low_precision.h"
#include "kernels/sag/pull.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {
namespace {

struct HybridPlan {
  std::shared_ptr<const Tiles> tiles;
  std::shared_ptr<const TilePlan> schedule;
  std::shared_ptr<const Groups> remainder;  // Of the rows that the tiles do not finish.
};

int gpu_blocks(const KernelCall& call) {
  const Device device = describe_device(call.context);
  const Operands& operands = call.operands;
  const int element = !call.low_precision ? element_bytes(operands.dtype) : call.low_precision->scales ? 1 : 2;
  const BlockShape shape{TileEngine(call.settings.algorithm), operands.width, element,
                         call.weighting.has_edge_weights() * terms_for(operands.dtype, call.allow_tf32),
                         call.low_precision != nullptr};
  return shape.blocks_for(call.operands.rows, device);
}

HybridPlan hybrid_for(const KernelCall& call) {
  constexpr int kCpuBlocks = 16;
  const Context& context = call.context;
  const Settings& settings = call.settings;
  Topology& topology = call.topology;
  Memo& memo = topology.memo();
  const Direction side = call.side;
  const bool weighted = call.weighting.has_edge_weights();
  const int blocks = context.on_gpu() ? gpu_blocks(call) : kCpuBlocks;
  HybridPlan plan;
  plan.tiles = memo.get<Tiles>(context, {side, settings.by_community, settings.min_column_edges, weighted}, [&] {
    const Buffer<int> order = visiting_order(context, topology, side, settings.by_community);
    return build_tiles(context, *topology.csr(context, side),
                       {topology.columns(side), order, settings.min_column_edges, weighted});
  });
  const int64_t id = plan.tiles->id;
  plan.schedule = memo.get<TilePlan>(context, {id, blocks}, [&] { return plan_tiles(context, *plan.tiles, blocks); });
  plan.remainder = memo.get<Groups>(context, {id, blocks, settings.group_size, settings.by_length}, [&] {
    const Buffer<int>& rows = plan.schedule->unfinished_rows;
    return build_groups(context, {plan.tiles->remainder.indptr.data(), rows.data(), int(rows.size()),
                                  settings.group_size, settings.by_length, std::nullopt});
  });
  return plan;
}

}  // namespace

void launch_hybrid(const KernelCall& call) {
  const Context& context = call.context;
  const auto [tiles, schedule, remainder] = hybrid_for(call);
  Operands operands = call.operands;
  // Whole sectors, and all that a lane of sag reads.
  const int64_t stride = round_up(operands.width, call.low_precision ? kPackBytes : 8);
  const Buffer<float> sums(context, schedule->slot_count * stride * kWindowRows);
  operands.carry = {schedule->spans.data(), sums.data(), stride};
  const bool weighted = call.weighting.has_edge_weights(), has_remainder = remainder->list.size() > 0;
  const Bytes values = weighted ? call.values(tiles->in_tiles()) : Bytes{};
  const void* const scale = weighted ? nullptr : call.weighting.factors().column_scale(call.direction);
  const TileView view{tiles->order.data(),
                      tiles->columns.data(),
                      tiles->bits.data(),
                      tiles->value_offsets.data(),
                      reinterpret_cast<const float*>(values.data()),
                      static_cast<const float*>(scale),
                      sums.data()};
  if (call.low_precision) {
    const mx::LowPrecisionSum sum(call);
    sum.over_tiles(view, *schedule, operands);
    if (has_remainder) sum.over_rows(tiles->remainder, tiles->in_remainder(), remainder.get(), operands);
    return;
  }
  if (!context.on_gpu()) {
    spmm_tc_cpu(context, view, *schedule, operands);
  } else if constexpr (kWithCuda) {
    const auto run = TileEngine(call.settings.algorithm) == TileEngine::kMma ? spmm_tc_cuda : spmm_tc_sm90a;
    run(context, view, *schedule, operands, call.settings, call.allow_tf32);
  }
  if (!has_remainder) return;
  const Bytes rest = call.values(tiles->in_remainder());
  pull_groups(call, {tiles->remainder.indptr.data(), tiles->remainder.indices.data(), rest.data()}, *remainder,
              operands);
}

}  // namespace gcnrt
