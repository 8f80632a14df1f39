#include "kernels/edge/edge_map_passes.h"
#include "kernels/edge_pass/run.cuh"

namespace gcnrt {

void map_edges_cuda(const Context& context, const EdgeMap& map, const EdgeVisits& edges, const Settings& settings) {
  constexpr int kLoadsPerLane = 2;
  const Heads result = map.shape.contiguous(map.result);
  with_column_lane(map.shape, map.packed, [&]<class Lane>(Lane, int lanes) {
    const int threads = settings.threads_per_block;
    if (!edges.contract) {
      return run_items(context, MapEdges<Lane, false>{map, edges, result}, edges.count, {map.shape, lanes}, threads);
    }
    const int subwarp = 1 << ceil_log2(lesser(ceil_div(lanes, kLoadsPerLane), kWarpLanes));
    run_items(context, MapEdges<Lane, true>{map, edges, result}, edges.count, {map.shape, subwarp}, threads);
  });
}

void reduce_edges_cuda(const Context& context, const EdgeMap& map, const EdgeReduction& reduction,
                       const Traversal& traversal, const Settings& settings) {
  with_column_lane(map.shape, map.packed, [&]<class Lane>(Lane, int lanes) {
    const ReduceEdges<Lane> pass{map, reduction, traversal.indptr, map.shape.contiguous(map.result)};
    run_rows(context, pass, pass, traversal, {map.shape, lanes}, settings.threads_per_block);
  });
}

}  // namespace gcnrt
