#include <cmath>

#include "kernels/attention_tc/attention_tc.h"
#include "kernels/family/shapes.h"
#include "kernels/family/workload.h"
#include "kernels/registry.h"
#include "kernels/spmm_tc/census.h"

namespace gcnrt {
namespace {

// In cycles of a multiprocessor, for one head, on the scale of the estimates for passes over groups. Autotuning
// corrects these, which benchmarks/attention.py sets roughly.
constexpr double kStageCycles = 420, kPieceCycles = 800, kPieceColumnCycles = 5;
constexpr double kHalfProductCycles = 4, kFloatProductCycles = 38;  // For each column of the head.
constexpr double kLaunchUs = 6, kCpuFactor = 30;
constexpr int kCpuBlocks = 16, kRemainderGroupSize = 128, kRemainderThreads = 128;

AttentionBlockShape shape_for(const Request& request) {
  const auto pass = AttentionPass(int(request.primitive) - int(Primitive::kAttention));
  return {pass, request.gathered == 2, tiled_width(request.width), element_bytes(request.dtype)};
}

const char* fallback_reason(const Problem& problem) {
  const Request& request = problem.request;
  if (request.dtype == DType::kFloat64) return "has no float64 form";
  if (request.is_by_rows) return "has no form of attention with GATv2's score, edge terms or dropout";
  if (request.width > kMostTiledWidth) return "takes heads of at most 128 columns";
  const bool fits = !problem.device.is_gpu || shape_for(request).resident_blocks(problem.device) > 0;
  return fits ? nullptr : "needs more shared memory for such wide heads than this GPU has";
}

// The share of the rows that the tiles do not finish. With every column in a tile, only windows cut between blocks are.
double unfinished_share(const Problem& problem, const Settings& settings) {
  const double windows = std::max(ceil_div(problem.graph.rows, kWindowRows), int64_t{1});
  return settings.min_column_edges > 1
             ? 1
             : std::min(1.0, attention_tile_blocks(problem.request, problem.device) / windows / 2);
}

double parts_bytes(const Problem& problem, const Settings& settings) {
  const Request& request = problem.request;
  const double parts = 2 * problem.graph.rows * unfinished_share(problem, settings) +
                       attention_tile_blocks(request, problem.device) * kWindowRows;
  return parts * request.heads * (request.width * shape_for(request).vectors() * sizeof(float) + 4 * kPackBytes);
}

std::vector<Settings> candidates(const Problem& problem, Search) {
  constexpr double kFreeBytes = 64 << 20, kEdgeBytes = 16;  // For the parts, as in the passes over groups.
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu && !request.choice.kernel) return {};
  std::vector<Settings> all = tile_settings(problem);
  const int lanes = head_lanes(request.dtype, request.width, 1), asked = request.choice.threads_per_block;
  for (Settings& each : all) {
    each.group_size = group_size_or(problem, kRemainderGroupSize);
    each.threads_per_block = asked ? std::min(asked, kMostPassThreads) : kRemainderThreads;
    each.row_group.lanes = lanes;
    each.by_length = device.is_gpu && request.heads * lanes < kWarpLanes;
  }
  std::erase_if(all, [&](const Settings& each) {
    return each.min_column_edges > 1 &&
           parts_bytes(problem, each) > std::max(kFreeBytes, problem.graph.edges * kEdgeBytes);
  });
  return all;
}

double estimate_us(const Problem& problem, const Settings& settings, Charges*) {
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu) return kCpuFactor * kPassOnGroups.estimate_us(problem, settings, nullptr);
  const AttentionBlockShape shape = shape_for(request);
  const TileCounts counts = tile_counts(problem, settings);
  const double windows = ceil_div(graph.rows, kWindowRows), stages = counts.columns / kStageColumns + windows / 2;
  const double product_cycles = shape.element_bytes == 4 ? kFloatProductCycles : kHalfProductCycles;
  const double cycles = stages * (kStageCycles + shape.products() * shape.width * product_cycles) +
                        windows * (kPieceCycles + (shape.vectors() + 1) * shape.width * kPieceColumnCycles);
  const double busy_us = cycles * request.heads / (device.processors * device.cycles_per_us);
  const double row_bytes = double(request.heads) * request.width * shape.element_bytes;
  const double missed = far_share(graph, device, settings.by_community, row_bytes * request.gathered);
  const double rows =
      graph.rows * (shape.products() + 2) + std::min(missed * graph.edges, counts.columns) * request.gathered;
  const double memory_us = (rows * row_bytes + 2 * parts_bytes(problem, settings)) / device.memory_bytes_per_us;

  Problem rest = problem;
  const double unfinished = unfinished_share(problem, settings);
  rest.graph.edges = std::max(graph.edges - counts.edges, 0.0), rest.graph.rows = graph.rows * unfinished;
  rest.graph.degrees = thinned(graph.degrees, unfinished, rest.graph.edges / (graph.edges * unfinished + 1));
  return kLaunchUs + std::hypot(busy_us, memory_us) + kPassOnGroups.estimate_us(rest, settings, nullptr);
}

std::string describe(const Settings& settings, const Device& device) {
  return text("columns of ", settings.min_column_edges, "+ edges, ", describe_shape(settings, device));
}

}  // namespace

int attention_tile_blocks(const Request& request, const Device& device) {
  return device.is_gpu ? std::max(device.processors * shape_for(request).resident_blocks(device) / request.heads, 1)
                       : kCpuBlocks;
}

constinit const Family kAttentionOnTiles{
    .name = "spmm_tc",
    .has_groups = true,
    .needs_census = true,
    .least_capability = kAmpere,
    .fallback_reason = fallback_reason,
    .candidates = candidates,
    .form =
        [](const Settings& settings) {
          return std::array{settings.min_column_edges, 0};
        },
    .estimate_us = estimate_us,
    .plan = PlanWork{.sorts = 3, .synchronises = true},
    .what_it_does = on_tiles,
    .describe = describe,
};

}  // namespace gcnrt
