#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/family/plans.h"
#include "kernels/family/shapes.h"
#include "kernels/family/workload.h"
#include "kernels/registry.h"
#include "kernels/sag/pull.h"
#include "kernels/spmm_smem/spmm_smem.h"

namespace gcnrt {
namespace {

constexpr int kLineBytes = 128;
// The CPU only follows the plan, which is how that is tested without a GPU.
constexpr int kCpuRanges = 5, kCpuCapacity = 12;
constexpr double kCpuFactor = 3;

constexpr Term kSmemLaunch{"SmemLaunch", kFixed, 4.5};
constexpr Term kSmemWaves{"SmemWaves", kFixed, 2};
constexpr Term kSmemSplitRow{"SmemSplitRow", kFixed, 0.5};
constexpr Term kSmemResidents{"SmemResidents", kFixed, 0.8};
constexpr Term kSmemStreamedBytes{"SmemStreamedBytes", kMemory, 1.6};
constexpr Term kSmemMisses{"SmemMisses", kMemory, 0.8};
constexpr Term kSmemRemote{"SmemRemote", kL2, 0.8};
constexpr Term kSmemResults{"SmemResults", kL2, 2};
constexpr Term kSmemEdges{"SmemEdges", kIssue, 1};
constexpr Term kSmemSectors{"SmemSectors", kIssue, 0.15};
constexpr Term kSmemRows{"SmemRows", kIssue, 8};
constexpr Term kSmemSplitGroups{"SmemSplitGroups", kIssue, 40};
constexpr Term kSmemWaits{"SmemWaits", kLatency, 1};
constexpr Term kSmemLongest{"SmemLongest", kTail, 0.01};

// How a call is divided. `rounds` blocks run one after another in each place that the GPU has for one.
struct Division {
  int tile_bytes, tiles, places, ranges, capacity;

  Division(const Device& device, int64_t row_bytes, const Settings& settings)
      : tile_bytes(settings.row_group.lanes * kPackBytes), tiles(ceil_div(row_bytes, tile_bytes)) {
    const int kL1Bytes = 32 << 10;  // Left for the remote rows in flight.
    const int blocks = std::min(smem_threads(settings.row_group.in_flight) / settings.threads_per_block, 16);
    places = device.processors * blocks;
    ranges = std::max<int64_t>(int64_t{settings.rounds} * places / tiles, 1);
    capacity = ((device.shared_bytes - kL1Bytes * settings.algorithm) / blocks - kReservedSharedBytes) / tile_bytes - 1;
  }
};

// Of the edges, those that load their source from L2 or are the first to gather a resident. The census tells how often
// nearby rows share a source, and a range of many more rows than its capacity finds less of that.
double loaded_share(const Problem& problem, const Settings& settings, const Division& division) {
  const GraphStats& graph = problem.graph;
  const auto& columns = graph.locality(settings.by_community).census.columns;
  const double distinct = std::min(std::accumulate(columns.begin(), columns.end(), 0.0) / (graph.edges + 1), 1.0);
  const double reach = 2.0 * division.capacity * division.ranges / (graph.rows + 1);
  return 1 - (0.9 - 0.66 * distinct) * std::sqrt(std::min(reach, 1.0));
}

std::vector<Settings> candidates(const Problem& problem, Search search) {
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu && !request.choice.kernel) return {};
  std::vector<Settings> all(1);
  vary(all, &Settings::by_community, orders(problem));
  std::erase_if(all, [&](const Settings& each) { return !graph.locality(each.by_community).has_census; });
  const bool is_thorough = search == Search::kThorough && request.choice.group_size == 0;
  for (Settings& each : all) each.group_size = affordable_group_size(problem, group_size_or(problem, 256));
  if (is_thorough)
    vary(all, &Settings::group_size, {affordable_group_size(problem, 128), affordable_group_size(problem, 512)});
  if (!device.is_gpu) return all;
  const int64_t row_bytes = int64_t{request.width} * request.x_bytes();
  const int lanes = row_bytes <= kLineBytes / 2 ? 4 : 8, asked = request.choice.threads_per_block;
  std::vector<Settings> shaped;
  for (Settings each : all) {
    for (int in_flight = 4; in_flight <= lanes; in_flight *= 2) {
      const int most = smem_threads(in_flight);
      each.row_group = {.lanes = lanes, .subwarps = kWarpLanes / lanes, .in_flight = in_flight};
      for (const int threads : asked ? std::vector{asked} : std::vector{most, most / 2}) {
        each.threads_per_block = threads;
        if (threads <= most) shaped.push_back(each);
      }
    }
  }
  all = shaped;
  vary(all, &Settings::prefetch, {false, true});
  vary(all, &Settings::algorithm, {0, 1, 2});
  std::vector<Settings> in_rounds;
  for (Settings each : all) {
    const Division once(device, row_bytes, each);
    int fewer = 0;
    for (const int edges_per_range : {1 << 18, 1 << 16, 1 << 14}) {
      each.rounds = std::max<int64_t>(graph.edges * once.tiles / once.places / edges_per_range, 1);
      if (each.rounds != std::exchange(fewer, each.rounds)) in_rounds.push_back(each);
    }
  }
  return in_rounds;
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu) return cpu_sum_ns(problem, settings) * kCpuFactor / 1000;
  Bill bill(problem, settings, charges);
  const Division division(device, bill.row_bytes, settings);
  const double blocks = double(division.ranges) * division.tiles, waves = std::ceil(blocks / division.places);
  const double tiles = division.tiles * waves * division.places / blocks;  // Idle places take their time too.
  const double loaded = graph.edges * loaded_share(problem, settings, division);
  const double residents = std::min(double(division.capacity) * division.ranges, loaded / 3);
  const double sectors = tiles * division.tile_bytes / Bill::kSectorBytes;
  const GroupWork work = group_work(graph.degrees, settings.group_size, settings.row_group.in_flight, 1, 1);
  const double slots = work.passes * settings.row_group.in_flight;
  bill.add(kSmemLaunch, 1);
  bill.add(kSmemWaves, waves * device.processors / division.places);
  bill.add(kSmemSplitRow, work.split_groups > 0);
  bill.add_cycles(kSmemResidents, residents * sectors);
  bill.add_bytes(kSmemStreamedBytes, bill.cold * (bill.streamed_bytes() + graph.edges * Bill::kEdgeBytes * tiles));
  bill.add_bytes(kSmemMisses, loaded * bill.row_bytes * bill.misses(device.l2_bytes / 2.0, kLineBytes, loaded));
  bill.add_cycles(kSmemRemote, (loaded - residents) * sectors);
  bill.add_cycles(kSmemResults, work.groups * sectors);
  bill.add_cycles(kSmemEdges, slots * tiles);
  bill.add_cycles(kSmemSectors, slots * sectors * (request.x_bytes() == 4 ? 1 : 2));
  bill.add_cycles(kSmemRows, work.groups * tiles);
  bill.add_cycles(kSmemSplitGroups, work.split_groups * tiles);
  bill.add_cycles(kSmemWaits,
                  (loaded - residents + work.groups * settings.row_group.in_flight) * tiles * (1 + bill.cold));
  bill.add(kSmemLongest, std::min<int64_t>(graph.degrees.largest, settings.group_size) * waves);
  return bill.end_phase();
}

void launch(const KernelCall& call) {
  const Context& context = call.context;
  const Settings& settings = call.settings;
  int count = kCpuRanges, capacity = kCpuCapacity;
  if (context.on_gpu()) {
    const int64_t row_bytes = int64_t{call.operands.width} * element_bytes(call.operands.dtype);
    const Division division(describe_device(context), row_bytes, settings);
    count = std::min(division.ranges, call.operands.rows), capacity = std::min(division.capacity, call.operands.x_rows);
  }
  const auto csr = call.topology.csr(context, call.side);
  const Memo::Key key{call.side, settings.by_community, settings.group_size, count, capacity};
  const auto ranges = call.topology.memo().get<Ranges>(context, key, [&] {
    const Buffer<int> order = visiting_order(context, call.topology, call.side, settings.by_community);
    return build_ranges(context, *csr, {call.topology.columns(call.side), order, settings.group_size, count, capacity});
  });
  const Bytes values = call.values(ranges->selection());
  if (!context.on_gpu()) {
    const Buffer<int> neighbours = decode_neighbours(context, *ranges);
    pull_groups(call, {csr->indptr.data(), neighbours.data(), values.data()}, ranges->groups, call.operands);
  } else if constexpr (kWithCuda) {
    spmm_smem_cuda(context, {csr->indptr.data(), ranges->codes.data(), values.data()}, *ranges, call.operands,
                   settings);
  }
}

std::string what_it_does(const Problem& problem, const Settings& settings) {
  return on_groups("keeps the sources that neighbouring rows share in shared memory, and sums", problem.graph,
                   settings);
}

}  // namespace

constinit const Family kSpmmSmem{
    .name = "spmm_smem",
    .needs_census = true,
    .least_capability = kAmpere,
    .fallback_reason =
        [](const Problem& problem) {
          return problem.request.dtype == DType::kFloat64 ? "has no float64 form" : nullptr;
        },
    .candidates = candidates,
    .form =
        [](const Settings& settings) {
          return std::array{settings.rounds, settings.threads_per_block};
        },
    .estimate_us = estimate_us,
    .plan = PlanWork{.sorts = 3, .synchronises = true},
    .launch = launch,
    .what_it_does = what_it_does,
};

}  // namespace gcnrt
