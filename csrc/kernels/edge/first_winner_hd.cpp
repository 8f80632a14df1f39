#include "common/for_each.h"
#include "kernels/edge/first_winner.h"

namespace gcnrt {
namespace {

template <class T>
void mark_winners(const Context& context, EdgeList edges, const Ties& ties, int width, int* winners) {
  const auto *inputs = static_cast<const T*>(ties.inputs), *extremes = static_cast<const T*>(ties.extremes);
  const auto* weights = static_cast<const Wide<T>*>(ties.weights);
  const int lanes = context.on_gpu() ? lesser(width, kWarpLanes) : 1;
  for_each(context, int64_t{edges.count} * lanes, [=] GCNRT_HD(int64_t thread) {
    const int edge = thread / lanes;
    const int64_t source = edges.sources[edge], target = edges.targets[edge];
    if (source < 0) return;
    for (int column = thread % lanes; column < width; column += lanes) {
      const T input = inputs[source * width + column], extreme = extremes[target * width + column];
      const Wide<T> weight = weights ? weights[edge] : 1, message = weight * widen(input);
      if (attains(weight, input, extreme) || message != message) atomic_min(winners + target * width + column, edge);
    }
  });
}

}  // namespace

void first_winner(const Context& context, DType dtype, const EdgeList& edges, const Ties& ties, int targets, int width,
                  int* winners) {
  const int none = edges.count;
  for_each(context, int64_t{targets} * width, [=] GCNRT_HD(int64_t i) { winners[i] = none; });
  with_scalar(dtype, [&]<class T>(T) { mark_winners<T>(context, edges, ties, width, winners); });
}

}  // namespace gcnrt
