// From a plan to a schedule, and the model of traffic into L2 that orders its tiles.
#include <algorithm>

#include "analyzer/dense.h"
#include "common/errors.h"

namespace gcnrt::dense {
namespace {

constexpr int kMostSampledWaves = 64;

// Below this share of L2, the right operand stays there from wave to wave, and row order reads everything once.
constexpr double kResidentShare = 0.125;

struct Panels {
  int inside, along;  // How many distinct places a run of tiles has across the bands, and along them.
};

// Of tiles `first` to `last`, inclusive, of a grid whose `banded` side is cut into bands.
Panels panels_of(int first, int last, int banded, int length, int width) {
  const TilePlace from = place_in_order(first, banded, length, {width}),
                  to = place_in_order(last, banded, length, {width});
  const int first_band = from.row / width * width, last_band = to.row / width * width;
  const int first_width = std::min(width, banded - first_band), last_width = std::min(width, banded - last_band);
  if (first_band == last_band) return {std::min(last - first + 1, first_width), to.column - from.column + 1};
  const int between = last_band - first_band - width;
  const int head = (first_band + width) * length - first, tail = last - last_band * length + 1;
  return {std::min(head, first_width) + between + std::min(tail, last_width),
          between > 0 ? length : std::min(length, length - from.column + to.column + 1)};
}

void check_shape(const Problem& problem, TileShape shape, const Device& device, bool portable) {
  const std::vector<TileShape> shapes = tile_shapes(problem.form, problem.layout, device.capability, portable);
  if (std::ranges::find(shapes, shape) != shapes.end()) return;
  std::string known;
  for (const TileShape other : shapes) known += text(" ", other.rows, "x", other.columns);
  throw ValueError(text("there is no tile of ", shape.rows, "x", shape.columns, " for this GEMM; there are", known));
}

}  // namespace

double wave_traffic(const Schedule& schedule) {
  const int down = schedule.down(), across = schedule.across(), tiles = down * across;
  const int waves = ceil_div(tiles, schedule.blocks), stride = ceil_div(waves, kMostSampledWaves);
  const auto [width, of_columns] = schedule.order;
  double lines = 0;
  for (int wave = 0; wave < waves; wave += stride) {
    const int first = wave * schedule.blocks, last = std::min(first + schedule.blocks, tiles) - 1;
    const Panels panels = panels_of(first, last, of_columns ? across : down, of_columns ? down : across, width);
    lines += double(of_columns ? panels.along : panels.inside) * schedule.coarse.rows +
             double(of_columns ? panels.inside : panels.along) * schedule.coarse.columns;
  }
  return lines * waves / ceil_div(waves, stride) * schedule.steps * kStepBytes;
}

TileOrder least_traffic_order(Schedule schedule) {
  TileOrder best = schedule.order = {};
  double least = wave_traffic(schedule);
  for (const bool of_columns : {false, true}) {
    const int banded = of_columns ? schedule.across() : schedule.down();
    for (int width = 1; width <= std::min(banded, schedule.blocks); width += 1 + width / 8) {
      schedule.order = {width, of_columns};
      if (const double traffic = wave_traffic(schedule); traffic < least) least = traffic, best = schedule.order;
    }
  }
  return best;
}

std::vector<Plan> stationary_plans(const Problem& problem, const Device& device) {
  constexpr int kMostAcross = 4;  // Each column of tiles reads the rows again.
  const int steps = ceil_div(problem.depth, step_depth(problem.form));
  std::vector<Plan> plans;
  if (device.capability != 90 || element_bytes(problem.form) != 2 || problem.layout != Layout::kTall ||
      problem.alignment != kPackBytes || problem.columns % (kPackBytes / 2) != 0 || steps > kMostStationarySteps)
    return plans;
  for (int width = widest_group(problem.form, false); width >= kGroupRows; width /= 2) {
    const bool is_filled = width == kGroupRows || 2 * int64_t{problem.columns} > width;
    if (is_filled && problem.columns <= kMostAcross * width &&
        stationary_bytes(width, steps) <= shared_limit(device.capability))
      plans.push_back({.coarse = {kGroupRows, width}, .fine = std::nullopt, .order = std::nullopt, .stationary = true});
  }
  return plans;
}

Schedule schedule_for(const Problem& given, const Plan& plan, const Device& device, bool portable) {
  require(!plan.swapped || given.may_swap, "only a deep GEMM with no bias or scale can be swapped");
  const Problem problem = plan.swapped ? given.swapped() : given;
  const TileShape coarse = plan.coarse, fine = plan.fine.value_or(coarse);
  check_shape(problem, coarse, device, portable);
  if (fine != coarse) check_shape(problem, fine, device, portable);
  require(fine.rows <= coarse.rows && fine.columns <= coarse.columns, "fine tiles must fit inside coarse ones");
  require(fine == coarse || problem.layout == Layout::kTall, "a deep GEMM has one level of tiles");

  Schedule schedule{problem.rows,
                    problem.columns,
                    ceil_div(problem.depth, step_depth(problem.form)),
                    coarse,
                    fine,
                    0,
                    plan.slices,
                    plan.order.value_or(TileOrder{}),
                    device.processors};
  require(plan.slices >= 1 && plan.slices <= schedule.steps, "there are ", plan.slices,
          " slices, but there must be from 1 to ", schedule.steps);
  require(double(schedule.down()) * schedule.across() * plan.slices <= INT32_MAX / 2,
          "this GEMM has too many tiles for one launch; split its rows");
  require(schedule.order.width >= 1, "a band of tiles must be at least 1 wide");
  schedule.whole = schedule.coarse_tiles() / device.processors * device.processors;
  schedule.blocks = std::min(schedule.items(), device.processors);
  if (plan.stationary) {
    const bool is_known = std::ranges::count(stationary_plans(problem, device), coarse, &Plan::coarse) > 0;
    require(is_known && !portable && fine == coarse && plan.slices == 1,
            "this GEMM has no such plan with a stationary weight");
    const int block_bytes = stationary_bytes(coarse.columns, schedule.steps) + kReservedSharedBytes;
    const bool fit_two = coarse.columns < widest_group(problem.form, false) && 2 * block_bytes <= device.shared_bytes;
    schedule.blocks =
        std::clamp((1 + fit_two) * device.processors / schedule.across(), 1, schedule.down()) * schedule.across();
    schedule.stationary = true;
  }
  const double right_bytes = double(schedule.steps) * problem.columns * packed_column_bytes(problem.form);
  const bool order_matters =
      schedule.down() * schedule.across() > schedule.blocks && right_bytes > kResidentShare * device.l2_bytes;
  if (!plan.order && order_matters) schedule.order = least_traffic_order(schedule);
  return schedule;
}

}  // namespace gcnrt::dense
