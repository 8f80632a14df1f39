#include "common/cpu_vectors.h"
#include "kernels/sag/push_cpu.h"

namespace gcnrt::GCNRT_ISA {
namespace {

constexpr int kBatchEdges = 2048;
constexpr int kEdgesAhead = 8;

// sums += weight * features, with ever narrower vectors for what is left of the row.
template <int kLanes, class T>
GCNRT_INLINE void add_row(Wide<T>* sums, Wide<T> weight, const T* features, int64_t width) {
  for (; width >= kLanes; width -= kLanes, sums += kLanes, features += kLanes) {
    store<kLanes>(sums, load<kLanes>(sums) + weight * load<kLanes>(features));
    if constexpr (kLanes < kFullLanes<T>) width = lesser<int64_t>(width, 2 * kLanes - 1);  // Says: one turn at most.
  }
  if constexpr (kLanes > 1) {
    if (width > 0) add_row<kLanes / 2>(sums, weight, features, width);
  }
}

// Lists the edges of [begin, end) that point into [first, last), with no branch to mispredict. Returns how many.
int select_edges(const EdgeList edges, int begin, int end, int first, int last, int* selected) {
  int count = 0;
  for (int edge = begin; edge < end; ++edge) {
    selected[count] = edge;
    count += (edges.targets[edge] >= first) & (edges.targets[edge] < last) & (edges.sources[edge] >= 0);
  }
  return count;
}

template <class T>
void push_edges(const Push& push, const Operands& operands, const int* selected, int count) {
  using W = Wide<T>;
  const int *sources = push.edges.sources, *targets = push.edges.targets;
  const W* weights = static_cast<const W*>(push.weights);
  const W* source_scale = static_cast<const W*>(push.source_scale);
  const W* target_scale = static_cast<const W*>(push.target_scale);
  const T* x = static_cast<const T*>(operands.x);
  W* sums = static_cast<W*>(push.sums);
  const int64_t width = operands.width, x_stride = operands.x_stride;

  for (int i = 0; i < count; ++i) {
    const int ahead = selected[lesser(i + kEdgesAhead, count - 1)];
    prefetch_row(x + sources[ahead] * x_stride, width);
    prefetch_row(sums + targets[ahead] * width, width);
    const int edge = selected[i], source = sources[edge], target = targets[edge];
    W weight = weights ? weights[edge] : 1;
    if (source_scale) weight *= source_scale[source];
    if (target_scale) weight *= target_scale[target];
    add_row<kFullLanes<T>>(sums + target * width, weight, x + source * x_stride, width);
  }
}

}  // namespace

void push_to_targets(const Push& push, const Operands& operands, int first, int last) {
  int selected[kBatchEdges];
  for (int begin = 0, end; begin < push.edges.count; begin = end) {
    end = begin + lesser(push.edges.count - begin, kBatchEdges);
    const int count = select_edges(push.edges, begin, end, first, last, selected);
    with_scalar(operands.dtype, [&]<class T>(T) { push_edges<T>(push, operands, selected, count); });
  }
}

}  // namespace gcnrt::GCNRT_ISA
