#include "analyzer/typed.h"

#include <algorithm>

#include "common/errors.h"

namespace gcnrt {
namespace {

struct Rates {
  double fixed_us, products_per_us, streamed_bytes_per_us, gathered_bytes_per_us;
};

// From benchmarks/typed.py --sides. The CPU's are one thread's, so that every machine rounds alike.
Rates rates_of(const Device& device, DType dtype) {
  constexpr double kGpuFixedUs = 30, kGpuProductsPerCycle = 45, kGpuStreamedShare = 0.6, kGpuGatheredShare = 1.5;
  constexpr Rates kCpu{10, 15e3, 5e3, 8e3};
  const double gpu_products = kGpuProductsPerCycle * device.processors * device.cycles_per_us;
  Rates rates = device.is_gpu ? Rates{kGpuFixedUs, gpu_products, kGpuStreamedShare * device.memory_bytes_per_us,
                                      kGpuGatheredShare * device.memory_bytes_per_us}
                              : kCpu;
  if (dtype == DType::kFloat64) rates.products_per_us /= 2;
  return rates;
}

// The width of the rows that travel along the edges.
int64_t edge_width(const TypedProblem& problem, PairSide side) {
  return problem.heads * (side == PairSide::kSource ? problem.out : problem.in);
}

// There are three GEMMs: the result and two gradients. Each way the edges are traversed once, and the aggregations
// read or write a row for each pair on both sides of the GEMM.
double estimate_us(const TypedProblem& problem, PairSide side) {
  const Rates rates = rates_of(problem.device, problem.dtype);
  const double pairs = problem.pairs[int(side)], bytes = element_bytes(problem.dtype);
  const double width = edge_width(problem, side), both_widths = problem.heads * (problem.in + problem.out);
  const double product_us = std::max(pairs * problem.heads * problem.in * problem.out / rates.products_per_us,
                                     pairs * both_widths * bytes / rates.streamed_bytes_per_us);
  return rates.fixed_us + 3 * product_us + pairs * both_widths * bytes / rates.streamed_bytes_per_us +
         2 * problem.edges * width * bytes / rates.gathered_bytes_per_us;
}

std::string reason(const TypedProblem& problem, PairSide side) {
  const PairSide other = side == PairSide::kSource ? PairSide::kTarget : PairSide::kSource;
  const int64_t pairs = problem.pairs[int(side)], other_pairs = problem.pairs[int(other)];
  const std::string what =
      text("Multiplies once for each of the ", pairs, " distinct (", side == PairSide::kSource ? "source" : "target",
           ", relation) pairs of ", problem.edges, " edges");
  if (pairs < other_pairs) return text(what, ", because the other side has ", other_pairs, ".");
  if (edge_width(problem, side) == edge_width(problem, other)) return text(what, "; the other side costs the same.");
  return text(what, ", because the edges then carry ", edge_width(problem, side), " columns and not ",
              edge_width(problem, other), "; the other side has ", other_pairs, " pairs.");
}

}  // namespace

TypedDecision choose_side(const TypedProblem& problem) {
  const std::array estimates{estimate_us(problem, PairSide::kSource), estimate_us(problem, PairSide::kTarget)};
  // A draw goes to the sources, which keep no row of a pair for the backward pass.
  const PairSide side = estimates[1] < estimates[0] ? PairSide::kTarget : PairSide::kSource;
  return {side, estimates, reason(problem, side)};
}

}  // namespace gcnrt
