#include <atomic>
#include <cmath>
#include <limits>

#include "common/errors.h"
#include "common/for_each.h"
#include "graph/weighting.h"

namespace gcnrt {
namespace {

struct Values {
  Bytes bytes;
};

template <class T>
Bytes as_bytes(const Buffer<T>& buffer) {
  return {buffer.memory(), buffer.bytes()};
}

template <class W>
void set_mean(const Context& context, Topology& topology, Factors& factors) {
  const int* const degrees = topology.degrees(context, kForward);
  factors.scales[kForward] = as_bytes(tabulate<W>(context, topology.rows(kForward), [=] GCNRT_HD(int64_t node) {
    return degrees[node] == 0 ? W(1) : W(1.0 / degrees[node]);
  }));
}

// A node's own loop stays an ordinary edge, and the epilogue adds one where there is none. Where loops may repeat, the
// epilogue adds one everywhere, and those given get a weight that is lost in rounding. Zero would turn an infinite
// feature into NaN.
template <class W>
void set_gcn(const Context& context, Topology& topology, bool add_loops, Factors& factors) {
  const int nodes = topology.rows(kForward);
  const bool mute_loops = add_loops && (topology.has_repeated_loops() || !topology.measured());
  const int *const degrees = topology.degrees(context, kForward), *const loops = topology.loops(context);
  const Buffer<W> scales(context, nodes), self_weights(context, add_loops ? nodes : 0);
  W *const scale = scales.data(), *const self_weight = self_weights.data();
  for_each(context, nodes, [=] GCNRT_HD(int64_t node) {
    const int degree = add_loops ? degrees[node] - loops[node] + 1 : degrees[node];
    scale[node] = degree == 0 ? 0 : 1 / sqrt(double(degree));
    if (add_loops) self_weight[node] = scale[node] * (mute_loops ? 1 : 1 - loops[node]);
  });
  factors.scales[kForward] = factors.scales[kBackward] = as_bytes(scales);
  if (add_loops) factors.self_weight = as_bytes(self_weights);
  if (!mute_loops) return;
  const EdgeList edges = topology.edges(context, kForward);
  const W epsilon = std::numeric_limits<W>::epsilon(), negligible = epsilon * epsilon * epsilon;
  factors.weights = as_bytes(tabulate<W>(context, edges.count, [=] GCNRT_HD(int64_t edge) {
    return edges.sources[edge] == edges.targets[edge] ? negligible : W(1);
  }));
}

template <class W>
Bytes arrange(const Context& context, const W* weights, const int* edge_order, const W* scale, const int* indices,
              Selection selection) {
  return as_bytes(tabulate<W>(context, selection.count, [=] GCNRT_HD(int64_t i) {
    const int position = selection.positions ? selection.positions[i] : i;
    const W weight = weights ? weights[edge_order ? edge_order[position] : position] : 1;
    return scale && indices[position] >= 0 ? weight * scale[indices[position]] : weight;
  }));
}

}  // namespace

Factors norm_factors(const Context& context, Topology& topology, Norm norm, DType dtype) {
  Factors factors{wide_type(dtype), {}, {}, {}};
  if (norm == Norm::kNone) return factors;
  require(norm == Norm::kMean || topology.rows(kForward) == topology.rows(kBackward),
          "GCN normalisation needs as many sources as targets, but this graph has ", topology.rows(kBackward), " and ",
          topology.rows(kForward));
  with_wide_scalar(dtype, [&]<class W>(W) {
    if (norm == Norm::kMean) return set_mean<W>(context, topology, factors);
    set_gcn<W>(context, topology, norm == Norm::kGcnLoops, factors);
  });
  return factors;
}

int64_t Selection::new_id() {
  static std::atomic<int64_t> last_id = 0;
  return ++last_id;
}

Bytes Weighting::values(const Context& context, Topology& topology, Direction direction, Selection selection) const {
  const void* const scale = factors_.column_scale(direction);
  if (!has_edge_weights() && !scale) return {};
  const Direction side = this->side(topology, direction);
  const Buffer<int> edge_order = has_edge_weights() ? topology.edge_order(context, side) : Buffer<int>{};
  if (selection.id == 0) {
    if (!scale && edge_order.size() == 0) return factors_.weights;
    selection.count = topology.edge_count();
  }
  const auto csr = topology.csr(context, side);
  const auto build = [&] {
    return Values{with_wide_scalar(factors_.dtype, [&]<class W>(W) {
      return arrange(context, reinterpret_cast<const W*>(factors_.weights.data()), edge_order.data(),
                     static_cast<const W*>(scale), csr->indices.data(), selection);
    })};
  };
  return memo_.get<Values>(context, {side, reinterpret_cast<int64_t>(scale), selection.id}, build)->bytes;
}

std::shared_ptr<const Weighting> norm_weighting(const Context& context, Topology& topology, Norm norm, DType dtype) {
  return topology.memo().get<Weighting>(context, {int(norm), int(wide_type(dtype))},
                                        [&] { return Weighting(norm_factors(context, topology, norm, dtype)); });
}

}  // namespace gcnrt
