#include <algorithm>

#include "common/for_each.h"
#include "kernels/collate/collate.h"

namespace gcnrt {
namespace {

constexpr int kUnitsPerLane = 2, kMostLaneBits = 16;

// A sub-warp of lanes takes one graph of one strip.
struct Launch {
  Picks picks;
  Strip strips[kStripsPerLaunch];
  int64_t ends[kStripsPerLaunch];  // Of each strip's threads.
  int lane_bits[kStripsPerLaunch];

  // The tally of the batch's graphs before this one.
  GCNRT_HD int64_t before(int tally, int64_t graph) const {
    return tally == kNoTally ? 0 : picks.chosen[tally * (picks.graphs + 1) + graph];
  }

  template <class Unit>
  GCNRT_HD void copy(const Strip& strip, int64_t thread, int bits) const {
    const int64_t graph = thread >> bits, lanes = int64_t{1} << bits;
    const int64_t* const stored = picks.stored + strip.length * picks.stored_stride + picks.ids[graph];
    const int64_t units = (stored[1] - stored[0]) * strip.row_units, increment = before(strip.increment, graph);
    const Unit* const from = strip.from ? static_cast<const Unit*>(strip.from) + stored[0] * strip.row_units : nullptr;
    Unit* const to = static_cast<Unit*>(strip.to) + before(strip.length, graph) * strip.row_units;
    for (int64_t unit = thread & (lanes - 1); unit < units; unit += lanes) {
      if constexpr (std::is_signed_v<Unit>) {
        to[unit] = (from ? from[unit] : 0) + increment;
      } else {
        to[unit] = from[unit];
      }
    }
    if constexpr (std::is_signed_v<Unit>) {
      if (strip.has_total && thread == 0) to[strip.rows] = before(strip.increment, picks.graphs);
    }
  }

  GCNRT_HD void operator()(int64_t thread) const {
    int index = 0;
    while (thread >= ends[index]) ++index;
    const Strip strip = strips[index];
    const int64_t own = thread - (index > 0 ? ends[index - 1] : 0);
    const int bits = lane_bits[index];
    if (strip.unit_bytes == 16) return copy<WidestUnit>(strip, own, bits);
    if (strip.unit_bytes == 8) return copy<int64_t>(strip, own, bits);
    if (strip.unit_bytes == 4) return copy<int32_t>(strip, own, bits);
    if (strip.unit_bytes == 2) return copy<uint16_t>(strip, own, bits);
    copy<uint8_t>(strip, own, bits);
  }
};

}  // namespace

void collate(const Context& context, const Picks& picks, std::span<const Strip> strips) {
  for (size_t first = 0; first < strips.size(); first += kStripsPerLaunch) {
    Launch launch{picks, {}, {}, {}};
    int64_t threads = 0;
    for (size_t i = 0; i < kStripsPerLaunch && first + i < strips.size(); ++i) {
      const Strip& strip = launch.strips[i] = strips[first + i];
      // On the CPU a sub-warp is one lane, whose loop is then a plain copy.
      const int64_t lanes = context.on_gpu() * ceil_div(strip.rows * strip.row_units, picks.graphs * kUnitsPerLane);
      launch.lane_bits[i] = std::min(ceil_log2(lanes), kMostLaneBits);
      launch.ends[i] = threads += picks.graphs << launch.lane_bits[i];
    }
    for_each(context, threads, launch);
  }
}

}  // namespace gcnrt
