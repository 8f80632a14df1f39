#include "kernels/attention/passes.h"
#include "kernels/attention/projection.h"
#include "kernels/attention_tc/attention_tc.h"
#include "kernels/edge_pass/run.cuh"

namespace gcnrt {
namespace {

// Calls function(Lane{}, lanes), with the fewest lanes that cover a head. A lane holds `vectors` packs.
template <class Function>
void with_head_lane(const RowShape& shape, int vectors, const Function& function) {
  const int lanes = head_lanes(shape.dtype, shape.width, vectors);
  require(lanes <= kWarpLanes && is_compiled(shape.dtype, vectors), "no attention kernel is compiled for heads of ",
          shape.width, " columns in ", vectors, " vectors");
  with_scalar(shape.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) == 2) {
      function(GpuLane<T, 8, 1>{}, lanes);
    } else if constexpr (sizeof(T) == 8) {
      function(GpuLane<T, 4, 2>{}, lanes);
    } else {
      vectors == 1 ? function(GpuLane<T, 4, 1>{}, lanes) : function(GpuLane<T, 4, 2>{}, lanes);
    }
  });
}

}  // namespace

void attention_cuda(const Context& context, const AttentionCall& call, const Traversal& traversal,
                    const Settings& settings) {
  with_head_lane(call.attention.shape, settings.row_group.vectors, [&]<class Lane>(Lane, int lanes) {
    const Seating seating(call.attention.shape, lanes);
    with_attention_pass<Lane>(call, [&](const auto& plain, const auto& general) {
      if constexpr (sizeof(typename Lane::W) == 4) {
        const auto on_tiles = [&](float* parts) {
          const auto run = sizeof(typename Lane::Scalar) == 4 ? attention_tc_float32 : attention_tc_16_bits;
          if (traversal.tiles) run(context, call, *traversal.tiles, parts);
        };
        if (call.attention.is_plain())
          return run_rows(context, plain, general, traversal, seating, settings.threads_per_block, on_tiles);
      }
      run_rows(context, general, general, traversal, seating, settings.threads_per_block);
    });
  });
}

void project_heads_cuda(const Context& context, const ProjectHeads& project) {
  const RowShape& shape = project.shape;
  with_head_lane(shape, is_compiled(shape.dtype, 2) ? 2 : 1, [&]<class Lane>(Lane, int lanes) {
    run_items(context, ProjectHeadsPass<Lane>{project}, project.rows, {shape, lanes});
  });
}

}  // namespace gcnrt
