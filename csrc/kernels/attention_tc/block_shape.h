// The shared memory and the registers of a block, which takes one head of one window at a time.
#pragma once

#include "common/device.h"
#include "kernels/attention/attention.h"
#include "kernels/spmm_tc/format.h"

namespace gcnrt {

inline constexpr int kMostTiledWidth = 128, kTiledThreads = kWindowRows / 16 * kWarpLanes;

// Narrower heads are padded with zeros.
constexpr int tiled_width(int width) { return width <= 32 ? 32 : width <= 64 ? 64 : kMostTiledWidth; }

// The window's rows are its own, and a stage's are the others. On each side a matrix may be `scored`, as queries and
// keys are, and one `pulled`, as values and the result's gradient are.
struct AttentionBlockShape {
  AttentionPass pass;
  bool is_dot;
  int width, element_bytes;

  GCNRT_HD constexpr bool is_backward() const { return pass != AttentionPass::kForward; }
  GCNRT_HD constexpr int vectors() const {
    return is_backward() ? 2 * is_dot + (!is_dot && pass == AttentionPass::kBySource) : 1;
  }
  GCNRT_HD constexpr int products() const { return is_dot + is_backward() + vectors(); }

  // The padding puts successive rows in different banks.
  GCNRT_HD constexpr int row_pitch() const { return width * element_bytes + kPackBytes; }
  GCNRT_HD constexpr int own_bytes() const { return (is_dot + is_backward()) * kWindowRows * row_pitch(); }
  GCNRT_HD constexpr int stage_bytes() const { return kStageColumns * ((is_dot + 1) * row_pitch() + kPackBytes); }

  // With one stage in place of two, a second block fits, and loads while the first multiplies.
  GCNRT_HD constexpr int stages() const { return own_bytes() + 2 * stage_bytes() > 75 << 10 ? 1 : 2; }

  // At the end of a piece, the same memory holds a row's vectors and four numbers.
  GCNRT_HD constexpr int row_floats() const { return (vectors() > 0 ? vectors() * width : 8) + 4; }
  GCNRT_HD constexpr int shared_bytes() const {
    const int operands = own_bytes() + stages() * stage_bytes(), results = kWindowRows * row_floats() * 4;
    return operands > results ? operands : results;
  }

  GCNRT_HD constexpr int blocks_by_registers() const {
    const int sums = vectors() * width / 2 + (element_bytes == 4 ? 16 : 0) + is_backward() * 16;
    return sums <= 24 ? 5 : sums <= 48 ? 4 : sums <= 80 ? 3 : 2;
  }

  constexpr int resident_blocks(const Device& device) const {
    return lesser(blocks_by_registers(), device.shared_bytes / (shared_bytes() + kReservedSharedBytes));
  }
};

}  // namespace gcnrt
