#include "kernels/edge/edge_map_passes.h"
#include "kernels/edge_pass/run_cpu.h"

namespace gcnrt {

void map_edges_cpu(const Context& context, const EdgeMap& map, const EdgeVisits& edges) {
  const Heads result = map.shape.contiguous(map.result);
  with_scalar(map.shape.dtype, [&]<class T>(T) {
    if (edges.contract)
      return run_items(context, MapEdges<CpuLane<T>, true>{map, edges, result}, edges.count, map.shape, true);
    run_items(context, MapEdges<CpuLane<T>, false>{map, edges, result}, edges.count, map.shape);
  });
}

void reduce_edges_cpu(const Context& context, const EdgeMap& map, const EdgeReduction& reduction,
                      const Traversal& traversal) {
  with_scalar(map.shape.dtype, [&]<class T>(T) {
    const ReduceEdges<CpuLane<T>> pass{map, reduction, traversal.indptr, map.shape.contiguous(map.result)};
    run_rows(context, pass, traversal, map.shape);
  });
}

}  // namespace gcnrt
