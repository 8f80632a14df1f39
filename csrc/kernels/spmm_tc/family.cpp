#include <algorithm>
#include <cmath>

#include "kernels/family/shapes.h"
#include "kernels/registry.h"
#include "kernels/sag/pull.h"
#include "kernels/spmm_tc/census.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {

void launch_hybrid(const KernelCall& call);  // In hybrid.cpp.

namespace {

constexpr int kRemainderGroupSize = 256;
constexpr double kCpuFactor = 30;

constexpr Term kTileLaunch{"TileLaunch", kFixed, 3.36};
constexpr Term kTileStages{"TileStages", kFixed, 177};
constexpr Term kTileProducts{"TileProducts", kFixed, 244};
constexpr Term kTileWeightedProducts{"TileWeightedProducts", kFixed, 421};
constexpr Term kTileWgmmaStages{"TileWgmmaStages", kFixed, 338};
constexpr Term kTileWgmmaProducts{"TileWgmmaProducts", kFixed, 52.6};
constexpr Term kTileWgmmaWideProducts{"TileWgmmaWideProducts", kFixed, 228};
constexpr Term kTileWgmmaWeights{"TileWgmmaWeights", kFixed, 71};
constexpr Term kTileLowPrecisionStages{"TileLowPrecisionStages", kFixed, 206};
constexpr Term kTileCopiesByPack{"TileCopiesByPack", kFixed, 9.73};
constexpr Term kTileCopiesByTma{"TileCopiesByTma", kFixed, 337};
constexpr Term kTilePieces{"TilePieces", kFixed, 1.55e+03};
constexpr Term kTileSerialStages{"TileSerialStages", kFixed, 0.782};
constexpr Term kTileStreamedBytes{"TileStreamedBytes", kMemory, 0.43};
constexpr Term kTileMisses{"TileMisses", kMemory, 7.39e-05};

std::vector<Settings> candidates(const Problem& problem, Search) {
  if (!problem.device.is_gpu && !problem.request.choice.kernel) return {};
  std::vector<Settings> all = tile_settings(problem);
  const bool has_tma = problem.device.capability >= 90 && !problem.request.choice.portable;
  vary(all, &Settings::tma, has_tma ? std::vector{false, true} : std::vector{false});
  if (has_tma && problem.device.capability == 90 && !problem.request.is_low_precision()) {
    vary(all, &Settings::algorithm, {int(TileEngine::kMma), int(TileEngine::kWgmma64), int(TileEngine::kWgmma128)});
    std::erase_if(all, [&](const Settings& each) {
      return TileEngine(each.algorithm) == TileEngine::kWgmma128 && problem.request.width <= 64;
    });
  }
  vary(all, &Settings::threads_per_block, block_sizes(problem, Search::kQuick));
  vary(all, &Settings::group_size, {affordable_group_size(problem, group_size_or(problem, kRemainderGroupSize))});
  if (problem.device.is_gpu) vary(all, &Settings::row_group, row_group_shapes(problem, Search::kQuick));
  std::erase_if(all, [](const Settings& settings) { return !settings.row_group.packed; });
  return evened_out(std::move(all));
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu) return cpu_sum_ns(problem, settings) * kCpuFactor / 1000;
  Bill bill(problem, settings, charges);
  const TileCounts counts = tile_counts(problem, settings);
  const int terms = request.is_low_precision() ? 2 : terms_for(request.dtype, request.allow_tf32);
  const BlockShape shape{TileEngine(settings.algorithm), request.width, request.x_bytes(), request.weighted * terms,
                         request.is_low_precision()};
  const int blocks = shape.blocks_for(graph.rows, device);
  const double passes = ceil_div(request.width, shape.columns()), slice = bill.row_bytes / passes;
  const double breadth = shape.columns() / 128.0;
  const double windows = std::max(ceil_div(graph.rows, kWindowRows), int64_t{1});
  const double stages = counts.columns / kStageColumns + windows / 2, work = stages * passes;
  bill.add(kTileLaunch, 1);
  if (shape.is_wgmma()) {
    const int products = request.weighted ? terms * (terms + 1) / 2 : terms;
    bill.add_cycles(kTileWgmmaStages, work);
    bill.add_cycles(shape.engine == TileEngine::kWgmma64 ? kTileWgmmaProducts : kTileWgmmaWideProducts,
                    work * products);
    bill.add_cycles(kTileWgmmaWeights, work * shape.weight_terms);
  } else {
    bill.add_cycles(kTileStages, work * breadth);
    bill.add_cycles(request.weighted ? kTileWeightedProducts : kTileProducts,
                    work * breadth * terms * (request.weighted ? terms : 1));
    bill.add_cycles(kTileLowPrecisionStages, work);
  }
  settings.tma ? bill.add_cycles(kTileCopiesByTma, work)
               : bill.add_cycles(kTileCopiesByPack, work * slice / kPackBytes);
  bill.add_cycles(kTilePieces, windows * passes * breadth);
  bill.add(kTileSerialStages, std::min(stages / windows, 8.0));
  bill.add_bytes(kTileStreamedBytes, bill.cold * bill.streamed_bytes());
  bill.add_bytes(kTileMisses,
                 counts.columns * bill.row_bytes * bill.misses(device.l2_bytes / 2.0, slice, counts.columns));
  bill.end_phase();
  // With every column in a tile, only the windows that were cut between blocks need a second pass.
  const double unfinished = settings.min_column_edges == 1 ? std::min(1.0, blocks / windows / 2) : 1;
  const double left = std::max(graph.edges - counts.edges, 0.0);
  charge_pull(
      bill, {thinned(graph.degrees, unfinished, left / (graph.edges * unfinished + 1)), graph.rows * unfinished, left},
      true);
  charge_partial_sums(bill, graph.rows * unfinished + blocks * kWindowRows);
  return bill.end_phase();
}

std::string describe(const Settings& settings, const Device& device) {
  const char* const copies = !device.is_gpu ? "" : settings.tma ? "TMA, " : "cp.async, ";
  constexpr const char* kEngines[] = {"mma.sync, ", "wgmma on 64 columns, ", "wgmma on 128 columns, "};
  return text("columns of ", settings.min_column_edges, "+ edges, ", device.is_gpu ? kEngines[settings.algorithm] : "",
              copies, describe_shape(settings, device));
}

}  // namespace

constinit const Family kSpmmTc{
    .name = "spmm_tc",
    .needs_census = true,
    .least_capability = kAmpere,
    // It takes one factor for all the edges of a low-precision row.
    .reads_low_precision =
        [](const Request& request) {
          return !request.weighted && request.low_precision != LowPrecision::kGroupedCodes;
        },
    .fallback_reason =
        [](const Problem& problem) {
          return problem.request.dtype == DType::kFloat64 ? "has no float64 form" : nullptr;
        },
    .candidates = candidates,
    .form =
        [](const Settings& settings) {
          return std::array{settings.min_column_edges, 2 * settings.algorithm + settings.tma};
        },
    .estimate_us = estimate_us,
    .plan = PlanWork{.sorts = 3, .synchronises = true},
    .launch = launch_hybrid,
    .what_it_does = on_tiles,
    .describe = describe,
};

}  // namespace gcnrt
