#include "kernels/attention/passes.h"
#include "kernels/attention/projection.h"
#include "kernels/edge_pass/run_cpu.h"

namespace gcnrt {

void attention_cpu(const Context& context, const AttentionCall& call, const Traversal& traversal) {
  const RowShape& shape = call.attention.shape;
  with_scalar(shape.dtype, [&]<class T>(T) {
    with_attention_pass<CpuLane<T>>(call,
                                    [&](const auto&, const auto& pass) { run_rows(context, pass, traversal, shape); });
  });
}

void project_heads_cpu(const Context& context, const ProjectHeads& project) {
  with_scalar(project.shape.dtype, [&]<class T>(T) {
    run_items(context, ProjectHeadsPass<CpuLane<T>>{project}, project.rows, project.shape);
  });
}

}  // namespace gcnrt
