#include "kernels/edge/softmax.h"
#include "kernels/edge_pass/run.cuh"

namespace gcnrt {

void edge_softmax_cuda(const Context& context, const EdgeSoftmax& softmax, const Traversal& traversal,
                       const Settings& settings) {
  with_column_lane(softmax.shape, softmax.packed, [&]<class Lane>(Lane, int lanes) {
    const Seating seating(softmax.shape, lanes);
    const SoftmaxStatistics<Lane> statistics{softmax};
    run_rows(context, statistics, statistics, traversal, seating, settings.threads_per_block);
    run_items(context, SoftmaxWeights<Lane>{softmax}, softmax.edges.count, seating);
  });
}

}  // namespace gcnrt
