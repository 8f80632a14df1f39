#include "common/cpu_vectors.h"
#include "kernels/edge/edge_dot_cpu.h"

namespace gcnrt::GCNRT_ISA {
namespace {

constexpr int kEdgesAhead = 8;

// The products of an edge's two rows.
template <class T>
struct Products {
  const T *source, *target;

  template <int kLanes>
  GCNRT_INLINE auto at(int64_t column) const {
    return load<kLanes>(source + column) * load<kLanes>(target + column);
  }
};

// The same, but zero in the columns that the edge did not attain.
template <class T>
struct TiedProducts {
  Products<T> products;
  Wide<T> weight;
  const T *inputs, *extremes;

  template <int kLanes>
  GCNRT_INLINE auto at(int64_t column) const {
    return where_attained<kLanes>(weight, inputs + column, extremes + column, products.template at<kLanes>(column));
  }
};

// Sums the terms from `column` on, of which there are fewer than 2 * kLanes.
template <class W, int kLanes, class Terms>
GCNRT_INLINE W sum_tail(const Terms& terms, int64_t column, int64_t width) {
  W sum = 0;
  if (column + kLanes <= width) {
    sum = sum_lanes<kLanes, W>(terms.template at<kLanes>(column));
    column += kLanes;
  }
  if constexpr (kLanes > 1) {
    if (column < width) sum += sum_tail<W, kLanes / 2>(terms, column, width);
  }
  return sum;
}

template <class W, class Terms>
GCNRT_INLINE W sum_terms(const Terms& terms, int64_t width) {
  constexpr int kLanes = kFullLanes<W>;
  Vector<W, kLanes> even{}, odd{};  // Two chains hide some of an addition's latency.
  int64_t column = 0;
  for (; column + 2 * kLanes <= width; column += 2 * kLanes) {
    even += terms.template at<kLanes>(column);
    odd += terms.template at<kLanes>(column + kLanes);
  }
  const W sum = sum_lanes<kLanes, W>(even + odd);
  return column < width ? sum + sum_tail<W, kLanes>(terms, column, width) : sum;
}

template <class T>
void dot_edges_of(const EdgeDot dot, int64_t first, int64_t last) {
  using W = Wide<T>;
  const int *sources = dot.edges.sources, *targets = dot.edges.targets;
  const auto row = [&](const void* matrix, int64_t node) { return static_cast<const T*>(matrix) + node * dot.width; };
  const auto factor = [](const void* factors, int index) {
    return factors ? static_cast<const W*>(factors)[index] : 1;
  };
  const auto edge_at = [&](int64_t visit) {
    return dot.visits ? dot.visits[lesser(visit, last - 1)] : lesser(visit, last - 1);
  };
  const auto skipped = [&](int edge) { return (sources[edge] | targets[edge]) < 0; };
  W* result = static_cast<W*>(dot.result);

  for (int64_t visit = first; visit < last; ++visit) {
    if (dot.visits) {  // An edge's ends are then a cache miss of their own, which comes before that of its rows.
      const int far = edge_at(visit + 2 * kEdgesAhead);
      __builtin_prefetch(sources + far);
      __builtin_prefetch(targets + far);
      __builtin_prefetch(result + far);
    }
    if (const int ahead = edge_at(visit + kEdgesAhead); !skipped(ahead)) {
      prefetch_row(row(dot.at_sources, sources[ahead]), dot.width);
      if (!dot.visits) prefetch_row(row(dot.at_targets, targets[ahead]), dot.width);
    }
    const int edge = edge_at(visit), source = sources[edge], target = targets[edge];
    if (skipped(edge)) {
      result[edge] = 0;
      continue;
    }
    const Products<T> products{row(dot.at_sources, source), row(dot.at_targets, target)};
    const Ties& ties = dot.ties;
    const W sum = ties.inputs ? sum_terms<W>(TiedProducts<T>{products, factor(ties.weights, edge),
                                                             row(ties.inputs, source), row(ties.extremes, target)},
                                             dot.width)
                              : sum_terms<W>(products, dot.width);
    result[edge] = factor(dot.target_scale, target) * sum;
  }
}

}  // namespace

void dot_edges(const EdgeDot& dot, int first, int last) {
  with_scalar(dot.dtype, [&]<class T>(T) { dot_edges_of<T>(dot, first, last); });
}

}  // namespace gcnrt::GCNRT_ISA
