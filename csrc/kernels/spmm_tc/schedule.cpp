#include "kernels/spmm_tc/schedule.h"

#include <algorithm>
#include <queue>

namespace gcnrt {

Schedule schedule_windows(const std::vector<Window>& windows, int most_blocks) {
  // A cut costs its window a second pass, so a small excess is let through.
  constexpr int kLeastExcess = 4, kShareForEachExcess = 16;
  int64_t total = 0;
  for (const Window& window : windows) total += window.stages == 0 ? 0 : window.stages + kStagesPerOutput;
  const int64_t share = ceil_div(total, most_blocks) + kStagesPerOutput;
  const int64_t excess = std::max<int64_t>(kLeastExcess, share / kShareForEachExcess);

  using Load = std::pair<int64_t, int>;  // Work so far, and whose.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int block = 0; block < most_blocks; ++block) loads.emplace(0, block);

  Schedule schedule;
  schedule.blocks.resize(most_blocks);
  int stage = 0;
  for (int window = 0; window < std::ssize(windows); ++window) {
    const int stages = windows[window].stages, first_slot = schedule.slot_count;
    bool finished = false;
    for (int left = stages; left > 0;) {
      const auto [load, block] = loads.top();
      const int64_t room = std::max<int64_t>(share - load - kStagesPerOutput, kLeastExcess);
      const int taken = left <= room + excess ? left : room;
      finished = taken == stages && windows[window].remainder_edges == 0;
      schedule.blocks[block].push_back({window, stage, taken, finished ? Piece::kFinal : schedule.slot_count++});
      loads.pop();
      loads.emplace(load + taken + kStagesPerOutput, block);
      stage += taken;
      left -= taken;
    }
    schedule.slots.push_back({first_slot, schedule.slot_count - first_slot});
    if (!finished) schedule.unfinished.push_back(window);
  }
  std::erase_if(schedule.blocks, [](const std::vector<Piece>& pieces) { return pieces.empty(); });
  return schedule;
}

}  // namespace gcnrt
