#include "analyzer/families.h"

#include <algorithm>

#include "analyzer/shapes.h"
#include "analyzer/workload.h"

namespace gcnrt {
namespace {

constexpr int kCpuGroupSize = 2048;
constexpr int kRemainderGroupSize = 256;
constexpr int kPushRun = 8;
constexpr int64_t kColumnsPerProcessor = 32 << 10;  // Of the result: about four waves of threads.

// A user who sets a group size has asked for a kernel that has groups.
bool wants_groups(const Problem& problem) {
  return problem.request.choice.kernel == Kernel::kAuto && problem.request.choice.group_size != 0;
}

int group_size_or(const Problem& problem, int otherwise) {
  return problem.request.choice.group_size != 0 ? problem.request.choice.group_size : otherwise;
}

bool is_forced(const Problem& problem) { return problem.request.choice.kernel != Kernel::kAuto; }

const char* no_obstacle(const Problem&) { return nullptr; }

const char* unless_sum(const Problem& problem) {
  return problem.request.reducer == Reducer::kSum ? nullptr : "computes only sums and means";
}

// Each of `settings` with each value of one field.
template <class Field>
void vary(std::vector<Settings>& all, Field Settings::*field, const std::vector<Field>& values) {
  std::vector<Settings> varied;
  for (Settings settings : all) {
    for (const Field value : values) {
      settings.*field = value;
      varied.push_back(settings);
    }
  }
  all = std::move(varied);
}

std::vector<Settings> row_settings(const Problem& problem, Search search) {
  std::vector<Settings> all(1);
  if (!problem.device.is_gpu) return all;
  vary(all, &Settings::row_group, row_group_shapes(problem, search));
  vary(all, &Settings::threads_per_block, block_sizes(problem, search));
  return all;
}

// Row groups that share a warp wait for each other, so they get groups of like length.
std::vector<Settings> evened_out(std::vector<Settings> all) {
  for (Settings& settings : all)
    settings.by_length = settings.row_group.lanes * settings.row_group.subwarps < kWarpLanes;
  return all;
}

std::vector<bool> orders(const Problem& problem) {
  return problem.graph.by_community.known ? std::vector{false, true} : std::vector{false};
}

std::vector<Settings> propose_spmm(const Problem& problem, Search search) {
  if (wants_groups(problem)) return {};
  std::vector<Settings> all = row_settings(problem, search);
  // Further rounds would leave part of the GPU idle on a small graph.
  const bool is_large = problem.graph.rows * problem.request.width > kColumnsPerProcessor * problem.device.processors;
  if (problem.device.is_gpu && is_large && !problem.request.is_narrow())
    vary(all, &Settings::rounds, search == Search::kQuick ? std::vector{1, 4} : std::vector{1, 2, 4});
  vary(all, &Settings::prefetch, {problem.device.is_gpu && is_local(problem.graph)});
  return all;
}

std::vector<Settings> propose_sag(const Problem& problem, Search search) {
  std::vector<Settings> all = row_settings(problem, search);
  vary(all, &Settings::by_community, orders(problem));
  if (!problem.device.is_gpu) {
    vary(all, &Settings::group_size, {affordable_group_size(problem, group_size_or(problem, kCpuGroupSize))});
    return all;
  }
  vary(all, &Settings::group_size, group_sizes(problem, search));
  // A group shorter than the row group's batch leaves lanes idle.
  std::erase_if(all, [&](const Settings& settings) {
    return problem.request.choice.group_size == 0 &&
           settings.group_size < settings.row_group.subwarps * settings.row_group.in_flight;
  });
  return evened_out(std::move(all));
}

const char* push_obstacle(const Problem& problem) {
  if (problem.request.is_narrow()) return "reads no narrow rows";
  if (problem.device.is_gpu && problem.request.deterministic)
    return "adds with atomics, which deterministic mode forbids";
  return unless_sum(problem);
}

std::vector<Settings> propose_push(const Problem& problem, Search) {
  if (wants_groups(problem)) return {};
  Settings settings;
  settings.group_size = group_size_or(problem, kPushRun);
  settings.threads_per_block = block_sizes(problem, Search::kQuick).front();
  settings.row_group = plain_shape(problem.request, problem.request.packed);
  return {settings};
}

const char* tiles_obstacle(const Problem& problem) {
  if (problem.request.dtype == DType::kFloat64) return "has no float64 form";
  if (problem.request.narrowing == Narrowing::kGroupedCodes ||
      (problem.request.is_narrow() && problem.request.weighted))
    return "takes one factor for all the edges of a narrow row";
  if (!problem.graph.measured) return "needs a Graph that was built before the CUDA graph's recording began";
  return unless_sum(problem);
}

std::vector<Settings> propose_tiles(const Problem& problem, Search) {
  constexpr double kLeastTileShare = 1.0 / 3;  // Of the edges. With fewer, the plan is sag in all but name.
  if (wants_groups(problem) || (!problem.device.is_gpu && !is_forced(problem))) return {};
  std::vector<Settings> all(1);
  vary(all, &Settings::by_community, orders(problem));
  vary(all, &Settings::min_column_edges, {1, 2, 3});
  std::erase_if(all, [&](const Settings& settings) {
    const Locality& locality = problem.graph.locality(settings.by_community);
    return !locality.has_census || (settings.min_column_edges > 1 && tile_counts(locality.census, settings).edges <
                                                                         kLeastTileShare * problem.graph.edges);
  });
  const bool has_bulk_copy = problem.device.capability >= 90 && !problem.request.choice.portable;
  vary(all, &Settings::bulk_copy, has_bulk_copy ? std::vector{false, true} : std::vector{false});
  vary(all, &Settings::threads_per_block, block_sizes(problem, Search::kQuick));
  vary(all, &Settings::group_size, {affordable_group_size(problem, group_size_or(problem, kRemainderGroupSize))});
  if (problem.device.is_gpu) vary(all, &Settings::row_group, row_group_shapes(problem, Search::kQuick));
  std::erase_if(all, [](const Settings& settings) { return !settings.row_group.packed; });
  return evened_out(std::move(all));
}

const char* cusparse_obstacle(const Problem& problem) {
  if (problem.request.is_narrow()) return "reads no narrow rows";
  if (!problem.device.is_gpu) return "runs only on a GPU, and this graph is on the CPU";
  // NVIDIA's release notes: algorithm 3 is not repeatable before CUDA 13.1, and many columns go wrong before 13.1.1.
  if (problem.request.deterministic) return "may vary between runs, which deterministic mode forbids";
  if (problem.request.width > UINT16_MAX) return "takes at most 65535 columns";
  if (!problem.graph.measured) return "needs a Graph that was built before the CUDA graph's recording began";
  return unless_sum(problem);
}

std::vector<Settings> propose_cusparse(const Problem& problem, Search) {
  if (wants_groups(problem)) return {};
  std::vector<Settings> all(1);
  vary(all, &Settings::algorithm, {2, 3});
  return all;
}

constexpr Family kFamilies[] = {
    {Kernel::kSpmm, no_obstacle, propose_spmm},
    {Kernel::kSag, no_obstacle, propose_sag},
    {Kernel::kSpmmTc, tiles_obstacle, propose_tiles},
    {Kernel::kSagPush, push_obstacle, propose_push},
    {Kernel::kCusparse, cusparse_obstacle, propose_cusparse},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }

bool is_repeatable(const Settings& settings, const Device& device) {
  return !(device.is_gpu && settings.kernel == Kernel::kSagPush) && settings.kernel != Kernel::kCusparse;
}

}  // namespace gcnrt
