// The families of the primitives other than aggregation. Their cost model is coarser, and is set by hand.
#include <algorithm>
#include <cmath>

#include "kernels/edge_pass/edge_pass.h"
#include "kernels/family/shapes.h"
#include "kernels/family/workload.h"
#include "kernels/registry.h"

namespace gcnrt {
namespace {

// A round is a thread's batch of edges. Autotuning corrects these, which benchmarks/attention.py sets roughly.
constexpr int kBatch = 4;
constexpr double kLaunchUs = 2.5, kRoundUs = 0.7, kJoinPartUs = 0.08;
constexpr double kRoundIssues = 130, kColumnIssues = 10, kRowIssues = 110, kIssuesPerCycle = 3;
constexpr double kResidentThreads = 768, kL2BytesPerCycle = 26;  // Of a multiprocessor.
constexpr double kOverlap = 0.75;        // The share of the lesser costs that hides behind the greatest.
constexpr double kHalfBatchCost = 1.15;  // With two vectors a lane, the forward pass has half the edges in flight.
constexpr int kDefaultThreads = 128, kCpuGroupSize = 1024;
constexpr double kCpuEdgeUs = 0.008, kCpuByteUs = 1e-4;

bool is_attention(const Request& request) { return request.primitive >= Primitive::kAttention; }

double row_bytes(const Request& request) {
  return double(request.heads) * request.width * element_bytes(request.dtype);
}

double missed_share(const Problem& problem, bool by_community) {
  return far_share(problem.graph, problem.device, by_community, row_bytes(problem.request) * problem.request.gathered);
}

double gather_us(const Problem& problem, double rows, double missed) {
  constexpr double kSectorBytes = 32;
  const Device& device = problem.device;
  const double bytes = rows * std::max(row_bytes(problem.request), kSectorBytes);
  const double l2_bytes_per_us = kL2BytesPerCycle * device.processors * device.cycles_per_us;
  return bytes * ((1 - missed) / l2_bytes_per_us + missed / device.memory_bytes_per_us);
}

double gpu_rows_us(const Problem& problem, const Settings& settings) {
  const auto& [graph, request, device] = problem;
  const double threads = double(request.heads) * settings.row_group.lanes;
  const int64_t group_size = settings.kernel->has_groups ? settings.group_size : INT32_MAX;
  const int per_warp = 1 << ceil_log2(std::ceil(kWarpLanes / threads));
  const GroupWork work = group_work(graph.degrees, group_size, kBatch, per_warp, 1);
  const double rounds = settings.by_length ? (3 * work.passes + work.warp_passes) / 4 : work.warp_passes;
  const double columns = double(request.width) / settings.row_group.lanes * request.gathered;

  const double issues = (rounds * (kRoundIssues + columns * kColumnIssues) + work.groups * kRowIssues) * threads;
  const double issue_us = issues / kWarpLanes / (kIssuesPerCycle * device.processors * device.cycles_per_us);
  const double resident = kResidentThreads * device.processors / std::sqrt(settings.row_group.vectors);
  const double waiting_us = (rounds + (0.5 + 1.5 / settings.rounds) * work.groups) * threads * kRoundUs / resident;
  const double memory_us =
      gather_us(problem, graph.edges * request.gathered, missed_share(problem, settings.by_community)) +
      gather_us(problem, graph.rows + 4 * work.split_groups, 1);
  const double longest_us = (work.longest + 2) * kRoundUs * settings.rounds;
  const double join_us =
      graph.degrees.largest > group_size ? kLaunchUs + graph.degrees.largest * kJoinPartUs / group_size : 0;
  const double greatest = std::max({issue_us, waiting_us, memory_us, longest_us});
  const double us = kOverlap * greatest + (1 - kOverlap) * (issue_us + waiting_us + memory_us + longest_us);
  const bool has_half_batches = request.primitive == Primitive::kAttention && settings.row_group.vectors == 2;
  return (kLaunchUs + us + join_us) * (has_half_batches ? kHalfBatchCost : 1);
}

double cpu_rows_us(const Problem& problem, const Settings& settings) {
  const auto& [graph, request, device] = problem;
  const double far = 1 + missed_share(problem, settings.by_community);
  const double edge_us = request.heads * kCpuEdgeUs + row_bytes(request) * request.gathered * kCpuByteUs * far;
  const double us = 1 + (graph.edges + graph.rows) * edge_us;
  if (settings.kernel->has_groups) return 1.02 * us;
  return graph.degrees.largest > kCpuGroupSize ? std::max(us, graph.degrees.largest * edge_us * kCpuThreads) : us;
}

double rows_us(const Problem& problem, const Settings& settings, Charges*) {
  return problem.device.is_gpu ? gpu_rows_us(problem, settings) : cpu_rows_us(problem, settings);
}

// Visiting the edges target by target keeps that end's row in L1, and scatters all that is stored for each edge.
double edges_us(const Problem& problem, const Settings& settings, Charges*) {
  constexpr double kScatteredBytes = 160;  // Sectors for an edge's two ends and its result.
  const auto& [graph, request, device] = problem;
  const bool by_target = settings.kernel == &kEdgesByTarget;
  const double missed = graph.sorted ? 0 : missed_share(problem, false);
  return kLaunchUs + gather_us(problem, graph.edges * (by_target ? 1 : request.gathered), missed) +
         graph.edges * (row_bytes(request) / 4 + by_target * kScatteredBytes) / device.memory_bytes_per_us;
}

std::vector<RowGroupShape> lane_shapes(const Problem& problem) {
  const Request& request = problem.request;
  if (!problem.device.is_gpu) return {{}};
  if (!is_attention(request)) {
    const int lanes = request.packed ? request.width / pack_columns(request.dtype) : request.width;
    return {{.lanes = lanes, .packed = request.packed}};
  }
  std::vector<RowGroupShape> shapes;
  for (const int vectors : {1, 2}) {
    const int lanes = head_lanes(request.dtype, request.width, vectors);
    const bool is_wasted = !shapes.empty() && shapes.back().lanes == lanes;
    if (is_compiled(request.dtype, vectors) && lanes <= kWarpLanes && !is_wasted)
      shapes.push_back({.lanes = lanes, .vectors = vectors});
  }
  return shapes;
}

// The parts of split rows take no more memory than this, or than 16 bytes an edge.
int least_group_size(const Problem& problem) {
  constexpr double kFreeBytes = 64 << 20, kEdgeBytes = 16, kPartRows = 6;
  const double edges = problem.graph.edges;
  return std::ceil(edges * kPartRows * row_bytes(problem.request) / std::max(kFreeBytes, edges * kEdgeBytes));
}

std::vector<int> pass_group_sizes(const Problem& problem) {
  const int asked = problem.request.choice.group_size, least = std::max(least_group_size(problem), 1);
  if (asked != 0) return {std::max(asked, least)};
  if (!problem.device.is_gpu) return {std::max(kCpuGroupSize, least)};
  std::vector<int> sizes;
  for (int size = 8; size <= 1 << 24; size *= 2) {
    if (2 * size <= least) continue;
    sizes.push_back(size);
    if (size >= problem.graph.degrees.largest) break;
  }
  return sizes;
}

std::vector<Settings> on_edges(const Problem& problem, Search) {
  const int asked = problem.request.choice.threads_per_block;
  return {{.threads_per_block = asked ? std::min(asked, kMostPassThreads) : kDefaultThreads, .row_group = {}}};
}

std::vector<Settings> on_edges_by_target(const Problem& problem, Search search) {
  const bool may_pay = problem.request.has_csr && problem.request.gathered == 2 && !problem.graph.sorted;
  return may_pay ? on_edges(problem, search) : std::vector<Settings>{};
}

std::vector<Settings> on_rows(const Problem& problem, Search search) {
  std::vector<Settings> all = on_edges(problem, search);
  vary(all, &Settings::row_group, lane_shapes(problem));
  // The seats of a warp write rows that lie so many apart, which must each fill their cache lines.
  constexpr int kLeastRowBytes = 128, kLeastThreads = 1 << 17;
  const Request& request = problem.request;
  if (!problem.device.is_gpu || !is_attention(request) || row_bytes(request) < kLeastRowBytes) return all;
  vary(all, &Settings::rounds, {1, 2, 4});
  std::erase_if(all, [&](const Settings& each) {
    return each.rounds > 1 && problem.graph.rows * request.heads * each.row_group.lanes / each.rounds < kLeastThreads;
  });
  return all;
}

std::vector<Settings> on_split_rows(const Problem& problem, Search search) {
  std::vector<Settings> all = on_rows(problem, search);
  for (Settings& settings : all)
    settings.by_length = problem.device.is_gpu && problem.request.heads * settings.row_group.lanes < kWarpLanes;
  vary(all, &Settings::group_size, pass_group_sizes(problem));
  if (search == Search::kThorough || missed_share(problem, true) < missed_share(problem, false))
    vary(all, &Settings::by_community, orders(problem));
  return all;
}

const char* verb_of(const Problem& problem) {
  const Primitive primitive = problem.request.primitive;
  if (primitive == Primitive::kEdgeReduction) return "computes messages in registers and reduces";
  if (primitive == Primitive::kEdgeSoftmax) return "finds the softmax's denominator of";
  return primitive == Primitive::kAttention ? "scores, normalises and sums" : "recomputes the attention of";
}

std::string no_words(const Settings&, const Device&) { return ""; }

}  // namespace

constinit const Family kPassOnRows{
    .name = "spmm",
    .candidates = on_rows,
    .estimate_us = rows_us,
    .what_it_does = [](const Problem& problem,
                       const Settings&) { return on_whole_rows(verb_of(problem), problem.graph); },
};

constinit const Family kPassOnGroups{
    .name = "sag",
    .has_groups = true,
    .candidates = on_split_rows,
    .estimate_us = rows_us,
    .plan = PlanWork{.gpu_steps = 4},
    .what_it_does = [](const Problem& problem,
                       const Settings& settings) { return on_groups(verb_of(problem), problem.graph, settings); },
};

constinit const Family kEdges{
    .name = "edges",
    .candidates = on_edges,
    .estimate_us = edges_us,
    .plan = std::nullopt,
    .what_it_does = [](const Problem&,
                       const Settings&) { return text("takes the edges in their given order, a few threads to each"); },
    .describe = no_words,
};

constinit const Family kEdgesByTarget{
    .name = "edges_by_target",
    .candidates = on_edges_by_target,
    .estimate_us = edges_us,
    .what_it_does =
        [](const Problem&, const Settings&) {
          return text(
              "takes the edges target by target, a few threads to each, so that the target's row stays in cache");
        },
    .describe = no_words,
};

}  // namespace gcnrt
