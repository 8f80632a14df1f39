#include "analyzer/gpu_cost.h"

#include <algorithm>
#include <cmath>

#include "analyzer/shapes.h"
#include "analyzer/workload.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {
namespace {

using namespace term;

constexpr double kSectorBytes = 32, kLineBytes = 128, kL1Bytes = 192 << 10;
constexpr int kEdgeBytes = 8, kMostBlocks = 32;

// Edges that one launch gathers: all of a graph's, or what its tiles leave, which are the least local.
struct Gathered {
  Degrees degrees;
  double rows, edges;
};

class Bill {
 public:
  Bill(const Problem& problem, const Settings& settings, std::vector<Charge>* charges)
      : problem_(problem),
        graph_(problem.graph),
        device_(problem.device),
        settings_(settings),
        charges_(charges),
        element_bytes_(problem.request.x_bytes()),
        row_bytes_(problem.request.width * element_bytes_),
        result_bytes_(problem.request.width * element_bytes(problem.request.dtype)) {
    const double working_set = graph_.rows * result_bytes_ + graph_.columns * row_bytes_ + graph_.edges * kEdgeBytes;
    cold_ = 1 / (1 + std::pow(0.7 * device_.l2_bytes / (working_set + 1), 4));
  }

  double total() {
    const bool widens =
        element_bytes_ == 2 && (settings_.kernel == Kernel::kSagPush || settings_.kernel == Kernel::kCusparse);
    if (widens) copy(graph_.rows, 3);
    if (settings_.kernel == Kernel::kCusparse ? widens : settings_.row_group.packed && !problem_.request.packed)
      copy(graph_.columns, 2);
    if (settings_.kernel == Kernel::kSagPush) {
      push();
    } else if (settings_.kernel == Kernel::kCusparse) {
      library();
    } else if (settings_.kernel == Kernel::kSpmmTc) {
      tiles();
    } else {
      pull({graph_.degrees, double(graph_.rows), double(graph_.edges)});
    }
    end_phase();
    return total_;
  }

 private:
  void add(const Term& term, double load) {
    busy_[term.resource] += term.coefficient * load;
    if (charges_) charges_->push_back({phase_, &term, load});
  }
  void add_bytes(const Term& term, double bytes) { add(term, bytes / device_.memory_bytes_per_us); }
  void add_cycles(const Term& term, double cycles) { add(term, cycles / (device_.processors * device_.cycles_per_us)); }

  void end_phase() {
    static_assert(kOverlap == 4);
    double powers = 0;
    for (int resource = kMemory; resource < kResources; ++resource)
      powers += std::pow(busy_[resource] * busy_[resource], 2);
    total_ += busy_[kFixed] + std::sqrt(std::sqrt(powers));
    busy_ = {};
    ++phase_;
  }

  // The share of `edges` that miss a cache of this size when `slice` bytes of each row are in use.
  double misses(double cache_bytes, double slice, double edges) const {
    const double rows = cache_bytes / slice, absent = 1 / (1 + std::pow(rows / (graph_.columns + 1), 2));
    const double far = share_beyond(graph_.locality(settings_.by_community), rows / 8);
    return absent * std::min(1.0, far * graph_.edges / (edges + 1));
  }

  // 1 if all degrees are equal. Hubs bring it towards 0, and their rows of x stay in cache.
  double evenness() const {
    return double(graph_.edges) * graph_.edges / (double(graph_.rows) * graph_.degrees.sum_of_squares + 1);
  }

  double streamed_bytes() const {
    return graph_.rows * result_bytes_ + std::min(graph_.columns, graph_.edges) * row_bytes_;
  }

  void copy(double rows, double passes) {
    add(kCopyLaunch, 1);
    add_bytes(kCopiedBytes, rows * row_bytes_ * passes);
    add_cycles(kCopiedElements, rows * problem_.request.width);
  }

  void pull(const Gathered& gathered) {
    const RowGroupShape& row_group = settings_.row_group;
    const bool has_groups = settings_.kernel != Kernel::kSpmm;
    const int per_lane = columns_per_lane(row_group, problem_.request),
              per_warp = kWarpLanes / (row_group.lanes * row_group.subwarps);
    const int warps_per_block = settings_.threads_per_block / kWarpLanes,
              batch = row_group.subwarps * row_group.in_flight;
    const double tiles = ceil_div(problem_.request.width, row_group.lanes * per_lane), edges = gathered.edges;
    const double slice =
        row_group.packed ? round_up(int(row_bytes_ / tiles), int(kSectorBytes)) : row_bytes_ / tiles + kSectorBytes;
    const GroupWork work =
        group_work(gathered.degrees, has_groups ? settings_.group_size : INT32_MAX, batch, per_warp, warps_per_block);
    const bool evened = settings_.by_length || settings_.by_community;
    const double warps = tiles * work.groups / per_warp, split_warps = tiles * work.split_groups / per_warp;
    const double passes = tiles / per_warp * (evened ? work.passes : work.warp_passes);
    const double loads = passes * row_group.in_flight * row_group.vectors;

    add(kLaunch, 1);
    add(kGroupList, has_groups);
    add(kSplitRow, work.split_groups > 0);
    add(kSplitRowPasses,
        has_groups ? std::min<double>(gathered.degrees.largest / settings_.group_size, 64) / batch : 0);
    add(kLongestPasses, work.longest);
    add(kLongestLoads,
        work.longest * row_group.in_flight * row_group.vectors * kWarpLanes / row_group.lanes / per_warp);
    add(kLongestPassesCold, work.longest * cold_);
    add(kTailPasses, work.longest);
    add(kLastWave, (settings_.rounds - 1) * (1 + work.warp_passes / (work.groups + 1)));

    const double indices = tiles * (edges * kEdgeBytes + work.groups * (has_groups ? sizeof(Group) : sizeof(int)));
    const double features = gathered.rows * result_bytes_ + std::min<double>(graph_.columns, edges) * row_bytes_;
    const double gathered_bytes = edges * tiles * slice, near = misses(device_.l2_bytes / 4.0, slice, edges);
    add_bytes(kStreamedBytes, cold_ * (features + indices));
    add_bytes(kShortSegments, cold_ * features * kLineBytes / slice * (tiles > 1 || settings_.by_community));
    add_bytes(kUnalignedBytes, cold_ * features * !problem_.request.packed * (tiles + row_group.packed));
    add_bytes(kScatteredRows, cold_ * tiles * gathered.rows * kLineBytes * settings_.by_community);
    add_bytes(kNearMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) * near);
    add_bytes(kEvenMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) * near * evenness());
    add_bytes(kFarMisses, edges * tiles * std::max(slice, 2 * kSectorBytes) *
                              misses(device_.l2_bytes, std::max(slice, kLineBytes), edges));

    const double block_rows = warps_per_block * per_warp * settings_.rounds;
    const double past_l1 = misses(kL1Bytes, std::max(slice, kLineBytes), edges);
    const double past_block =
        share_beyond(graph_.locality(settings_.by_community), settings_.by_length ? block_rows / 8 : block_rows);
    add_cycles(kL2Bytes, gathered_bytes * past_l1 / kSectorBytes);
    add_cycles(kL2EvenBytes, gathered_bytes * past_l1 * evenness() / kSectorBytes);
    add_cycles(kIndexRequests, passes * per_warp * (evened || edges > 8 * gathered.rows));
    add_cycles(kL2MissesOfBlock, gathered_bytes * past_block / kSectorBytes);
    add_cycles(kL2Lines, edges * tiles * std::ceil(slice / kLineBytes));
    add_cycles(kL2Requests, edges * tiles * row_group.vectors * past_block);
    add_cycles(kL2Streamed, (gathered.rows * result_bytes_ + indices) / kSectorBytes);
    add_cycles(kPartialBytes, work.split_groups * problem_.request.width * sizeof(float) / kSectorBytes);

    add_cycles(kWarps, warps);
    add_cycles(kLoads, passes * row_group.in_flight);
    add_cycles(kElements, passes * row_group.in_flight * per_lane * (element_bytes_ == 4 ? 1 : 2));
    add_cycles(kTags, loads * std::max(kWarpLanes / row_group.lanes, row_group.packed ? 4 : 1));
    add_cycles(kIndexTags, passes * row_group.in_flight * (evened || edges > 8 * gathered.rows ? per_warp : 1));
    add_cycles(kShuffles, warps * ceil_log2(row_group.subwarps) * per_lane);
    add_cycles(kStores, warps * (problem_.request.packed ? row_group.vectors : per_lane * (row_group.packed ? 4 : 1)));
    add_cycles(kSplitWarps, split_warps);
    add_cycles(kBlocks, warps / warps_per_block / settings_.rounds);

    const int resident_blocks = std::min({kRegisterFile / registers_for(problem_.request, row_group),
                                          device_.threads_per_processor, kMostBlocks * settings_.threads_per_block}) /
                                settings_.threads_per_block;
    const double resident = std::max(resident_blocks, 1) * warps_per_block;
    add_cycles(kWarpWaits, warps / resident / settings_.rounds);
    add_cycles(kRowWaits, warps / resident);
    add_cycles(kWarpWaitsCold, warps * cold_ / resident);
    add_cycles(kWarpWaitsUnfetched, warps * cold_ * (settings_.prefetch ? past_l1 : 1) / resident);
    add_cycles(kRowGroupWaits, passes * per_warp * row_group.in_flight * cold_ / resident);
    add_cycles(kGroupWaits, warps * evened * cold_ / resident);
    add_cycles(kPassWaits, passes / resident);
    add_cycles(kPassWaitsCold, passes * near / resident);
    add_cycles(kBlockPassWaits, (evened ? passes : tiles / per_warp * work.block_passes) / resident);
    add_cycles(kSplitWaits, split_warps / resident);
  }

  void tiles() {
    const Request& request = problem_.request;
    const TileCounts counts = tile_counts(graph_.locality(settings_.by_community).census, settings_);
    const int consumers = consumer_warps(request.width),
              blocks = device_.processors * resident_blocks(request.width, request.is_narrow());
    const int terms = request.dtype == DType::kBFloat16                                               ? 1
                      : request.dtype == DType::kFloat16 || request.allow_tf32 || request.is_narrow() ? 2
                                                                                                      : 3;
    const double passes = ceil_div(request.width, consumers * kColumnsPerConsumer), slice = row_bytes_ / passes;
    const double windows = std::max(ceil_div(graph_.rows, kWindowRows), int64_t{1});
    const double stages = counts.columns / kStageColumns + windows / 2, work = stages * passes;
    add(kTileLaunch, 1);
    add_cycles(kTileStages, work * consumers / kMostConsumers);
    add_cycles(request.weighted ? kTileWeightedProducts : kTileProducts,
               work * consumers / kMostConsumers * terms * (request.weighted ? terms : 1));
    add_cycles(kTileNarrowStages, work);
    settings_.bulk_copy ? add_cycles(kTileCopiesInBulk, work)
                        : add_cycles(kTileCopiesByPack, work * slice / kPackBytes);
    add_cycles(kTilePieces, windows * passes * consumers / kMostConsumers);
    add(kTileSerialStages, std::min(stages / windows, 8.0));
    add_bytes(kTileStreamedBytes, cold_ * streamed_bytes());
    add_bytes(kTileMisses, counts.columns * row_bytes_ * misses(device_.l2_bytes / 2.0, slice, counts.columns));
    end_phase();
    // With every column in a tile, only the windows that were cut between blocks need a second pass.
    const double unfinished = settings_.min_column_edges == 1 ? std::min(1.0, blocks / windows / 2) : 1;
    const double left = std::max(graph_.edges - counts.edges, 0.0);
    pull({thinned(graph_.degrees, unfinished, left / (graph_.edges * unfinished + 1)), graph_.rows * unfinished, left});
    add_cycles(kPartialBytes,
               (graph_.rows * unfinished + blocks * kWindowRows) * request.width * sizeof(float) / kSectorBytes);
  }

  void push() {
    const double atomics = graph_.sorted ? graph_.edges / double(settings_.group_size) + graph_.rows : graph_.edges;
    const double columns = problem_.request.width;
    add(kPushLaunches, 1);
    add(kPushRun, settings_.group_size);
    add_cycles(kPushBytes, (graph_.edges * row_bytes_ + 2 * atomics * columns * sizeof(float)) / kSectorBytes);
    add_cycles(kPushEdges, graph_.edges);
    add_cycles(kPushScalars, atomics * columns * (problem_.request.width % 4 != 0));
    add_bytes(kPushStreamedBytes, cold_ * streamed_bytes());
    add_bytes(kPushMisses, (graph_.edges + 2 * (atomics - graph_.rows) * !graph_.sorted) * row_bytes_ *
                               misses(device_.l2_bytes / 2.0, row_bytes_, graph_.edges));
  }

  void library() {
    const int width = problem_.request.width;
    const double wide_row =
        (width <= 16 ? round_up(width, 8) : round_up(width, 32)) * element_bytes(wide_type(problem_.request.dtype));
    add(kLibraryLaunch, 1);
    add_cycles(kLibraryEdges, graph_.edges);
    add_cycles(kLibraryRows, graph_.rows);
    add_cycles(kLibraryBytes, graph_.edges * wide_row / kSectorBytes);
    add_bytes(kLibraryStreamedBytes, graph_.rows * wide_row);
    add_bytes(kLibraryMisses, graph_.edges * wide_row * misses(device_.l2_bytes / 2.0, wide_row, graph_.edges));
    add_cycles(kLibraryUnaligned, (width % 4 != 0) * graph_.edges * wide_row / kSectorBytes);
    add_cycles(kLibraryRepeatable, (settings_.algorithm == 3) * graph_.edges * wide_row / kSectorBytes);
  }

  const Problem& problem_;
  const GraphStats& graph_;
  const Device& device_;
  const Settings& settings_;
  std::vector<Charge>* charges_;
  const double element_bytes_, row_bytes_, result_bytes_;  // The first two are of x.
  double cold_;  // From 0, if all that a call touches stays in L2 between calls, to 1.
  std::array<double, kResources> busy_{};
  double total_ = 0;
  int phase_ = 0;
};

}  // namespace

double gpu_estimate_us(const Problem& problem, const Settings& settings, std::vector<Charge>* charges) {
  return Bill(problem, settings, charges).total();
}

}  // namespace gcnrt
