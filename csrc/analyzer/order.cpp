#include "analyzer/order.h"

#include <algorithm>

namespace gcnrt {
namespace {

// Multiply-adds of a GEMM that take as long as one element of one edge. Set by benchmarks/sampling.py.
constexpr double kMultiplyAddsPerGather = 16;

}  // namespace

bool aggregates_first(const ConvShape& shape) {
  const auto cost = [&](int64_t projected_rows, int64_t gathered_width) {
    return double(projected_rows) * shape.width_in * shape.width_out +
           kMultiplyAddsPerGather * std::max<int64_t>(shape.edges, 1) * gathered_width;
  };
  const double first = cost(shape.targets, shape.width_in), last = cost(shape.sources, shape.width_out);
  // Aggregating first needs no backward aggregation if x has no gradient, and projecting first saves no sums.
  return first == last ? !shape.wants_grad_x : first < last;
}

}  // namespace gcnrt
