// Shares windows among the persistent kernel's thread blocks. Pure host code.
#pragma once

#include <vector>

#include "kernels/spmm_tc/tiles.h"

namespace gcnrt {

// Writing a window's 64 rows of results takes about as long as reading this many stages.
inline constexpr int kStagesPerOutput = 2;

struct Schedule {
  std::vector<std::vector<Piece>> blocks;  // None is empty.
  std::vector<Carry::Span> slots;          // Of each window: its first slot and their count.
  std::vector<int> unfinished;             // The windows that no piece finishes, in order.
  int slot_count = 0;
};

// Balances the stages read and the results written together, in two steps. Whole windows go in order to the block
// with the least work, so that at any moment the blocks work on neighbouring windows and share L2. A window that would
// take that block past its fair share is cut there, so a hub is spread over many blocks.
Schedule schedule_windows(const std::vector<Window>& windows, int most_blocks);

}  // namespace gcnrt
