// The loads that pulling puts on a GPU.
#include <algorithm>
#include <cmath>

#include "kernels/family/shapes.h"
#include "kernels/family/workload.h"
#include "kernels/sag/pull.h"

namespace gcnrt {
namespace {

constexpr double kSectorBytes = Bill::kSectorBytes, kLineBytes = 128, kL1Bytes = 192 << 10;
constexpr int kMostBlocks = 32;

constexpr Term kLaunch{"Launch", kFixed, 0.8};
constexpr Term kGroupList{"GroupList", kFixed, 0.431};
constexpr Term kSplitRow{"SplitRow", kFixed, 1.69};
constexpr Term kSplitRowPasses{"SplitRowPasses", kFixed, 0.293};
constexpr Term kLongestPasses{"LongestPasses", kFixed, 0.205};
constexpr Term kLongestLoads{"LongestLoads", kFixed, 7.52e-05};
constexpr Term kLongestPassesCold{"LongestPassesCold", kFixed, 0.0721};
constexpr Term kLoadsInTurn{"LoadsInTurn", kFixed, 0.0598};
constexpr Term kLastWave{"LastWave", kFixed, 0.29};
constexpr Term kStreamedBytes{"StreamedBytes", kMemory, 1.59};
constexpr Term kShortSegments{"ShortSegments", kMemory, 0.00236};
constexpr Term kUnalignedBytes{"UnalignedBytes", kMemory, 1.11};
constexpr Term kScatteredRows{"ScatteredRows", kMemory, 2.28};
constexpr Term kNearMisses{"NearMisses", kMemory, 0.282};
constexpr Term kEvenMisses{"EvenMisses", kMemory, 0.17};
constexpr Term kFarMisses{"FarMisses", kMemory, 0.552};
constexpr Term kL2Bytes{"L2Bytes", kL2, 0.452};
constexpr Term kL2MissesOfBlock{"L2MissesOfBlock", kL2, 0.129};
constexpr Term kL2Lines{"L2Lines", kL2, 0.372};
constexpr Term kL2Requests{"L2Requests", kL2, 0.302};
constexpr Term kL2EvenBytes{"L2EvenBytes", kL2, 0.0502};
constexpr Term kIndexRequests{"IndexRequests", kL2, 1.16};
constexpr Term kNarrowRequests{"NarrowRequests", kL2, 0.129};
constexpr Term kNarrowStores{"NarrowStores", kL2, 3.17};
constexpr Term kL2Streamed{"L2Streamed", kL2, 1.51};
constexpr Term kPartialBytes{"PartialBytes", kL2, 1.22};
constexpr Term kWarps{"Warps", kIssue, 40};
constexpr Term kLoads{"Loads", kIssue, 3.9e-05};
constexpr Term kElements{"Elements", kIssue, 0.492};
constexpr Term kTags{"Tags", kIssue, 0.141};
constexpr Term kIndexTags{"IndexTags", kIssue, 0.225};
constexpr Term kShuffles{"Shuffles", kIssue, 0.733};
constexpr Term kStores{"Stores", kIssue, 0.353};
constexpr Term kSplitWarps{"SplitWarps", kIssue, 63.9};
constexpr Term kBlocks{"Blocks", kIssue, 47.5};
constexpr Term kWarpWaits{"WarpWaits", kLatency, 1.64e+03};
constexpr Term kRowWaits{"RowWaits", kLatency, 396};
constexpr Term kWarpWaitsCold{"WarpWaitsCold", kLatency, 1.56e+03};
constexpr Term kWarpWaitsUnfetched{"WarpWaitsUnfetched", kLatency, 0.0116};
constexpr Term kRowGroupWaits{"RowGroupWaits", kLatency, 24.1};
constexpr Term kGroupWaits{"GroupWaits", kLatency, 439};
constexpr Term kPassWaits{"PassWaits", kLatency, 364};
constexpr Term kPassWaitsCold{"PassWaitsCold", kLatency, 303};
constexpr Term kBlockPassWaits{"BlockPassWaits", kLatency, 177};
constexpr Term kLargeBlockWaits{"LargeBlockWaits", kLatency, 31.8};
constexpr Term kSplitWaits{"SplitWaits", kLatency, 5.04e+03};
constexpr Term kTailPasses{"TailPasses", kTail, 0.123};

}  // namespace

void charge_pull(Bill& bill, const Gathered& gathered, bool has_groups) {
  const auto& [graph, request, device] = bill.problem;
  const Settings& settings = bill.settings;
  const RowGroupShape& row_group = settings.row_group;
  const int per_lane = columns_per_lane(row_group, request),
            per_warp = kWarpLanes / (row_group.lanes * row_group.subwarps);
  const int warps_per_block = settings.threads_per_block / kWarpLanes, batch = row_group.subwarps * row_group.in_flight;
  const double tiles = ceil_div(request.width, row_group.lanes * per_lane), edges = gathered.edges;
  const double slice = row_group.packed ? round_up(int(bill.row_bytes / tiles), int(kSectorBytes))
                                        : bill.row_bytes / tiles + kSectorBytes;
  const GroupWork work =
      group_work(gathered.degrees, has_groups ? settings.group_size : INT32_MAX, batch, per_warp, warps_per_block);
  const bool evened = settings.by_length || settings.by_community;
  const double warps = tiles * work.groups / per_warp, split_warps = tiles * work.split_groups / per_warp;
  const double passes = tiles / per_warp * (evened ? work.passes : work.warp_passes);
  const double loads = passes * row_group.in_flight * row_group.vectors;

  bill.add(kLaunch, 1);
  bill.add(kGroupList, has_groups);
  bill.add(kSplitRow, work.split_groups > 0);
  bill.add(kSplitRowPasses,
           has_groups ? std::min<double>(gathered.degrees.largest / settings.group_size, 64) / batch : 0);
  bill.add(kLongestPasses, work.longest);
  bill.add(kLongestLoads,
           work.longest * row_group.in_flight * row_group.vectors * kWarpLanes / row_group.lanes / per_warp);
  bill.add(kLongestPassesCold, work.longest * bill.cold);
  bill.add(kTailPasses, work.longest);
  bill.add(kLoadsInTurn, row_group.in_flight * row_group.vectors);
  bill.add(kLastWave, (settings.rounds - 1) * (1 + work.warp_passes / (work.groups + 1)));

  const double indices = tiles * (edges * Bill::kEdgeBytes + work.groups * (has_groups ? sizeof(Group) : sizeof(int)));
  const double features = gathered.rows * bill.result_bytes + std::min<double>(graph.columns, edges) * bill.row_bytes;
  // 1 if all degrees are equal. Hubs bring it towards 0, and their rows of x stay in cache.
  const double evenness = double(graph.edges) * graph.edges / (double(graph.rows) * graph.degrees.sum_of_squares + 1);
  const double gathered_bytes = edges * tiles * slice, near = bill.misses(device.l2_bytes / 4.0, slice, edges);
  bill.add_bytes(kStreamedBytes, bill.cold * (features + indices));
  bill.add_bytes(kShortSegments, bill.cold * features * kLineBytes / slice * (tiles > 1 || settings.by_community));
  bill.add_bytes(kUnalignedBytes, bill.cold * features * !request.packed * (tiles + row_group.packed));
  bill.add_bytes(kScatteredRows, bill.cold * tiles * gathered.rows * kLineBytes * settings.by_community);
  bill.add_bytes(kNearMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) * near);
  bill.add_bytes(kEvenMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) * near * evenness);
  bill.add_bytes(kFarMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) *
                                 bill.misses(device.l2_bytes, std::max(slice, kLineBytes), edges));

  const double block_rows = warps_per_block * per_warp * settings.rounds;
  const double past_l1 = bill.misses(kL1Bytes, std::max(slice, kLineBytes), edges);
  const double past_block =
      share_beyond(graph.locality(settings.by_community), settings.by_length ? block_rows / 8 : block_rows);
  bill.add_cycles(kL2Bytes, gathered_bytes * past_l1 / kSectorBytes);
  bill.add_cycles(kL2EvenBytes, gathered_bytes * past_l1 * evenness / kSectorBytes);
  bill.add_cycles(kIndexRequests, passes * per_warp * (evened || edges > 8 * gathered.rows));
  bill.add_cycles(kL2MissesOfBlock, gathered_bytes * past_block / kSectorBytes);
  bill.add_cycles(kL2Lines, edges * tiles * std::ceil(slice / kLineBytes));
  bill.add_cycles(kL2Requests, edges * tiles * row_group.vectors * past_block);
  // A load or a store of half a line or less takes a request all the same.
  const bool is_narrow = row_group.lanes * per_lane / row_group.vectors * request.x_bytes() <= kLineBytes / 2;
  bill.add_cycles(kNarrowRequests, edges * tiles * row_group.vectors * is_narrow);
  bill.add_cycles(kNarrowStores, gathered.rows * tiles * row_group.vectors * is_narrow * evened);
  bill.add_cycles(kL2Streamed, (gathered.rows * bill.result_bytes + indices) / kSectorBytes);
  charge_partial_sums(bill, work.split_groups);

  bill.add_cycles(kWarps, warps);
  bill.add_cycles(kLoads, passes * row_group.in_flight);
  bill.add_cycles(kElements, passes * row_group.in_flight * per_lane * (request.x_bytes() == 4 ? 1 : 2));
  bill.add_cycles(kTags, loads * std::max(kWarpLanes / row_group.lanes, row_group.packed ? 4 : 1));
  bill.add_cycles(kIndexTags, passes * row_group.in_flight * (evened || edges > 8 * gathered.rows ? per_warp : 1));
  bill.add_cycles(kShuffles, warps * ceil_log2(row_group.subwarps) * per_lane);
  bill.add_cycles(kStores, warps * (request.packed ? row_group.vectors : per_lane * (row_group.packed ? 4 : 1)));
  bill.add_cycles(kSplitWarps, split_warps);
  bill.add_cycles(kBlocks, warps / warps_per_block / settings.rounds);

  const int resident_blocks = std::min({kRegisterFile / registers_for(request, row_group), device.threads_per_processor,
                                        kMostBlocks * settings.threads_per_block}) /
                              settings.threads_per_block;
  const double resident = std::max(resident_blocks, 1) * warps_per_block;
  bill.add_cycles(kWarpWaits, warps / resident / settings.rounds);
  bill.add_cycles(kRowWaits, warps / resident);
  bill.add_cycles(kWarpWaitsCold, warps * bill.cold / resident);
  bill.add_cycles(kWarpWaitsUnfetched, warps * bill.cold * (settings.prefetch ? past_l1 : 1) / resident);
  bill.add_cycles(kRowGroupWaits, passes * per_warp * row_group.in_flight * bill.cold / resident);
  bill.add_cycles(kGroupWaits, warps * evened * bill.cold / resident);
  bill.add_cycles(kPassWaits, passes / resident);
  bill.add_cycles(kPassWaitsCold, passes * near / resident);
  bill.add_cycles(kBlockPassWaits, (evened ? passes : tiles / per_warp * work.block_passes) / resident);
  bill.add_cycles(kLargeBlockWaits, passes * warps_per_block / resident);
  bill.add_cycles(kSplitWaits, split_warps / resident);
}

void charge_partial_sums(Bill& bill, double rows) {
  bill.add_cycles(kPartialBytes, rows * bill.problem.request.width * sizeof(float) / kSectorBytes);
}

double pull_us(const Problem& problem, const Settings& settings, Charges* charges, bool has_groups) {
  Bill bill(problem, settings, charges);
  charge_pull(bill, {problem.graph.degrees, double(problem.graph.rows), double(problem.graph.edges)}, has_groups);
  return bill.end_phase();
}

}  // namespace gcnrt
