#include "kernels/edge/softmax.h"
#include "kernels/edge_pass/run_cpu.h"

namespace gcnrt {

void edge_softmax_cpu(const Context& context, const EdgeSoftmax& softmax, const Traversal& traversal) {
  with_scalar(softmax.shape.dtype, [&]<class T>(T) {
    run_rows(context, SoftmaxStatistics<CpuLane<T>>{softmax}, traversal, softmax.shape);
    run_items(context, SoftmaxWeights<CpuLane<T>>{softmax}, softmax.edges.count, softmax.shape);
  });
}

}  // namespace gcnrt
