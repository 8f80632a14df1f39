#include "kernels/family/shapes.h"

#include <algorithm>
#include <span>

#include "kernels/family/workload.h"
#include "kernels/mx/gather.h"

namespace gcnrt {
namespace {

constexpr CompiledLoads kLowPrecisionSums[] = {{1, 8}, {1, 4}};  // As kernels/mx/gather.cu has them.
constexpr size_t kQuickShapes = 4;

int lanes_to_span(const Request& request, const RowGroupShape& shape) {
  return 1 << ceil_log2(std::min(ceil_div(request.width, columns_per_lane(shape, request)), kWarpLanes));
}

// `shape` with column tiles from a whole row down to one cache line, and with as many sub-warps as a row might feed.
void add_layouts(const Problem& problem, Search search, RowGroupShape shape, std::vector<RowGroupShape>& shapes) {
  constexpr int kLineBytes = 128, kMostTiles = 65'535;  // CUDA's limit on a grid's second dimension.
  const int lane_bytes = columns_per_lane(shape, problem.request) * problem.request.x_bytes();
  const int widest = lanes_to_span(problem.request, shape);
  // Narrow tiles mostly serve to keep a slice of x in L2.
  const int64_t x_bytes = problem.graph.columns * problem.request.width * problem.request.x_bytes();
  const bool may_pay = search == Search::kThorough || (x_bytes > problem.device.l2_bytes && !is_local(problem.graph));
  const bool narrows = may_pay && problem.request.width * problem.request.x_bytes() / kLineBytes < kMostTiles;
  for (shape.lanes = widest; shape.lanes == widest || (narrows && shape.lanes * lane_bytes >= kLineBytes);
       shape.lanes /= 2) {
    for (shape.subwarps = 1; shape.lanes * shape.subwarps <= kWarpLanes; shape.subwarps *= 2) {
      if (shape.subwarps == 1 || shape.subwarps * shape.in_flight <= problem.graph.degrees.largest)
        shapes.push_back(shape);
    }
  }
}

}  // namespace

int columns_per_lane(const RowGroupShape& shape, const Request& request) {
  return shape.vectors * (shape.packed ? kPackBytes / request.x_bytes() : 1);
}

int registers_for(const Request& request, const RowGroupShape& shape) {
  if (request.reducer != Reducer::kSum) return 64;
  if (request.is_low_precision()) return mx::registers_for_gather(shape.in_flight);
  return registers_for_sum(element_bytes(request.dtype), columns_per_lane(shape, request), shape.vectors,
                           shape.in_flight);
}

RowGroupShape plain_shape(const Request& request, bool packed) {
  const CompiledLoads compiled = packed ? kPackedPlain[0] : kUnpackedPlain[0];
  RowGroupShape shape{1, 1, compiled.vectors, compiled.in_flight, packed};
  shape.lanes = lanes_to_span(request, shape);
  return shape;
}

std::vector<RowGroupShape> row_group_shapes(const Problem& problem, Search search) {
  const Request& request = problem.request;
  const bool sums = request.reducer == Reducer::kSum;
  std::vector<RowGroupShape> shapes;
  const auto add = [&](std::span<const CompiledLoads> all, bool packed) {
    const size_t count = search == Search::kQuick ? kQuickShapes : all.size();
    for (const CompiledLoads& compiled : all.first(std::min(count, all.size()))) {
      const RowGroupShape shape{1, 1, compiled.vectors, compiled.in_flight, packed};
      if (registers_for(request, shape) * request.choice.threads_per_block <= kRegisterFile)
        add_layouts(problem, search, shape, shapes);
    }
  };
  if (request.is_low_precision()) {
    add(kLowPrecisionSums, true);
    return shapes;
  }
  // Features that are not packed can be copied into rows that are. The tied sum's further inputs cannot.
  if (request.packed || request.reducer != Reducer::kTied)
    add(sums ? std::span<const CompiledLoads>(kPackedSums) : kPackedPlain, true);
  if (!request.packed) add(sums ? std::span<const CompiledLoads>(kUnpackedSums) : kUnpackedPlain, false);
  return shapes;
}

std::vector<Settings> row_settings(const Problem& problem, Search search) {
  std::vector<Settings> all(1);
  if (!problem.device.is_gpu) return all;
  vary(all, &Settings::row_group, row_group_shapes(problem, search));
  vary(all, &Settings::threads_per_block, block_sizes(problem, search));
  return all;
}

std::vector<Settings> evened_out(std::vector<Settings> all) {
  for (Settings& settings : all)
    settings.by_length = settings.row_group.lanes * settings.row_group.subwarps < kWarpLanes;
  return all;
}

std::vector<int> block_sizes(const Problem& problem, Search search) {
  if (const int fixed = problem.request.choice.threads_per_block) return {fixed};
  return search == Search::kQuick ? std::vector{128} : std::vector{128, 256};
}

std::vector<int> group_sizes(const Problem& problem, Search search) {
  if (const int fixed = problem.request.choice.group_size) return {affordable_group_size(problem, fixed)};
  std::vector<int> sizes;
  for (int wanted = search == Search::kQuick ? 16 : 8; wanted <= 1024; wanted *= search == Search::kQuick ? 4 : 2) {
    const int size = affordable_group_size(problem, wanted);
    if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
    if (size >= problem.graph.degrees.largest) break;
  }
  return sizes;
}

int affordable_group_size(const Problem& problem, int wanted) {
  constexpr int64_t kSmallBytes = 256 << 20;
  const int64_t row_bytes = int64_t{problem.request.width} * element_bytes(wide_type(problem.request.dtype));
  const int64_t most_slots = std::max(kSmallBytes / row_bytes, problem.graph.rows);
  while (group_bounds(problem.graph, wanted).slots > most_slots && wanted < 1 << 30) wanted *= 2;
  return wanted;
}

}  // namespace gcnrt
