// The threads, registers and shared memory of one block of spmm_tc.
#pragma once

#include "common/device.h"
#include "kernels/spmm_tc/format.h"

namespace gcnrt {

// Settings::algorithm. With wgmma, four warps take 64 or 128 columns together. With mma.sync, each takes 32 alone.
enum class TileEngine { kMma, kWgmma64, kWgmma128 };

inline constexpr int kMostConsumers = 4;
inline constexpr int kStageHeaderBytes = 400, kStageCells = kWindowRows * kStageColumns;

// Float32 is split into three bfloat16 terms, which is exact, or two if TF32 is allowed. Each term has eight bits.
constexpr int terms_for(DType dtype, bool allow_tf32) {
  return dtype == DType::kBFloat16 ? 1 : dtype == DType::kFloat16 || allow_tf32 ? 2 : 3;
}

struct BlockShape {
  TileEngine engine;
  int width;  // Of x.
  int element_bytes;
  int weight_terms;  // Zero without weights.
  bool low_precision;

  GCNRT_HD constexpr bool is_wgmma() const { return engine != TileEngine::kMma; }

  // The warps that multiply; one more feeds them.
  GCNRT_HD constexpr int consumers() const { return is_wgmma() || width > 64 ? kMostConsumers : width > 32 ? 2 : 1; }
  GCNRT_HD constexpr int columns() const { return engine == TileEngine::kWgmma64 ? 64 : 32 * consumers(); }
  GCNRT_HD constexpr int registers() const { return low_precision || engine == TileEngine::kWgmma64 ? 128 : 168; }

  // The padding puts successive rows in different banks.
  GCNRT_HD constexpr int row_pitch() const { return columns() * element_bytes + (is_wgmma() ? 2 : 1) * kPackBytes; }
  GCNRT_HD constexpr int values_offset() const { return kStageHeaderBytes + kStageColumns * row_pitch(); }
  GCNRT_HD constexpr int stage_bytes() const { return values_offset() + (weight_terms > 0) * kStageCells * 4; }
  GCNRT_HD constexpr int ring_stages() const { return weight_terms > 0 ? 3 : is_wgmma() ? 5 : 4; }

  // wgmma reads a stage's edges as dense matrices, which lie before the ring.
  GCNRT_HD constexpr int ring_offset() const {
    return is_wgmma() * (weight_terms > 0 ? weight_terms : 1) * kStageCells * 2;
  }
  GCNRT_HD constexpr int shared_bytes() const { return ring_offset() + ring_stages() * stage_bytes(); }

  // The blocks that a multiprocessor holds at once.
  constexpr int resident_blocks(const Device& device) const {
    const int by_registers = (1 << 16) / (registers() * kWarpLanes) / (consumers() + 1);
    return lesser(by_registers, device.shared_bytes / (shared_bytes() + kReservedSharedBytes));
  }

  // For each tile of columns. Tiles run one after another, so that one slice of x competes for L2. But with few windows
  // they run side by side, so that fewer of those are cut between blocks.
  constexpr int blocks_for(int64_t rows, const Device& device) const {
    const int at_once = device.processors * resident_blocks(device), tiles = ceil_div(width, columns());
    return rows / kWindowRows >= 2 * at_once ? at_once : tiles < at_once ? at_once / tiles : 1;
  }
};

}  // namespace gcnrt
