#include "kernels/edge/edge_dot_cpu.h"

#include "common/cpu_tasks.h"

namespace gcnrt {

void edge_dot_cpu(const Context& context, const EdgeDot& dot) {
  const auto dot_edges = GCNRT_CHOOSE_SIMD(dot_edges);
  run_even_ranges(context, useful_threads(context, dot.edges.count, dot.width), dot.edges.count,
                  [&](int first, int last) { dot_edges(dot, first, last); });
}

}  // namespace gcnrt
