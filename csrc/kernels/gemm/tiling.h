// The forms that a GEMM takes, the tiles that it is made of, and what they need of shared memory.
#pragma once

#include <vector>

#include "common/scalar.h"
#include "common/shared_memory.h"

namespace gcnrt::dense {

// How the elements reach the tensor cores. Float32 is split into three bfloat16 terms.
enum class Form { kFloat32, kTf32, kBFloat16, kFloat16 };

// The GEMM is out[row, column] = sum over depth of left(row, depth) * right(column, depth).
enum class Layout {
  kTall,  // Left's rows are contiguous, and right is small enough to be packed beforehand: x @ weight.T.
  kDeep,  // Both are stored with the depth outermost, and it is long: a weight's gradient.
};

struct TileShape {
  int rows = 0, columns = 0;

  bool operator==(const TileShape&) const = default;
};

inline constexpr int kGroupThreads = 128;  // A warpgroup. One loads, and two multiply.
inline constexpr int kGroupRows = 64;      // Two groups lie one above the other, or side by side in a tile of 64 rows.
inline constexpr int kMostTileRows = 2 * kGroupRows;
inline constexpr int kStepBytes = 128;  // Of one row's depth, in one step of the main loop.
inline constexpr int kCoreColumns = 8;  // A core matrix is 16 bytes of depth for each of these.
inline constexpr int kCoreBytes = kCoreColumns * kPackBytes;
inline constexpr int kFewestStages = 3, kMostStages = 8;
inline constexpr int kMultiplierWarps = 2 * kGroupThreads / kWarpLanes;

// Shared memory holds the barriers, then eight rows for each multiplying warp to turn results round in, then the ring.
inline constexpr int kBarrierBytes = 256;
inline constexpr int kTurningPitch = kWarpLanes + 4, kTurningBytes = 8 * kTurningPitch * sizeof(float);
inline constexpr int kRingOffset = kBarrierBytes + kMultiplierWarps * kTurningBytes;

GCNRT_HD constexpr int element_bytes(Form form) { return form == Form::kFloat32 || form == Form::kTf32 ? 4 : 2; }
GCNRT_HD constexpr int step_depth(Form form) { return kStepBytes / element_bytes(form); }
GCNRT_HD constexpr int packed_column_bytes(Form form) {
  return form == Form::kFloat32 ? 3 * kStepBytes / 2 : kStepBytes;
}

// The columns that one warpgroup multiplies.
GCNRT_HD constexpr int group_width(TileShape shape) { return shape.columns * shape.rows / kMostTileRows; }

// Four threads share a row of the result, and each stores 16 bytes at a time.
GCNRT_HD constexpr int narrowest_group(Form form) { return 4 * kPackBytes / element_bytes(form); }

// Registers set this: split float32 keeps two sets of sums, and only Hopper lends the loaders' to the others.
GCNRT_HD constexpr int widest_group(Form form, bool portable) {
  return (form == Form::kFloat32 ? 128 : 256) / (portable ? 2 : 1);
}

// The bytes between staged lines. Each has room to start up to 15 bytes late, and neighbours start in other banks.
inline constexpr int kTallPitch = kStepBytes + kPackBytes;
GCNRT_HD constexpr int deep_pitch(Form form, int width) { return width * element_bytes(form) + 2 * kPackBytes; }

// A stage of the ring in shared memory holds the packed right operand, then the left, then a deep GEMM's raw right.
struct Stages {
  int count, bytes, left_offset, raw_right_offset;

  int shared_bytes() const { return count * bytes + kRingOffset; }
};

constexpr Stages stages_for(Form form, Layout layout, TileShape shape, int shared_limit) {
  const bool deep = layout == Layout::kDeep;
  const int left_offset = shape.columns * packed_column_bytes(form);
  const int raw_right_offset =
      left_offset + (deep ? step_depth(form) * deep_pitch(form, kMostTileRows) : shape.rows * kTallPitch);
  const int bytes = raw_right_offset + (deep ? step_depth(form) * deep_pitch(form, shape.columns) : 0);
  return {lesser((shared_limit - kRingOffset) / bytes, kMostStages), bytes, left_offset, raw_right_offset};
}

// The stationary kernel keeps its columns of the weight, a tile of rows for each warpgroup, and two boxes of results
// for each warp. A box is one step of 64 lines.
inline constexpr int kStationaryBoxBytes = kGroupRows * kStepBytes, kStagingBytes = 2 * 16 * kStepBytes;
inline constexpr int kMostStationarySteps = 8;

constexpr int stationary_bytes(int columns, int steps) {
  return steps * (columns / kGroupRows + 2) * kStationaryBoxBytes + kMultiplierWarps * kStagingBytes + kBarrierBytes;
}

// Every micro-kernel that can run, the largest first.
inline std::vector<TileShape> tile_shapes(Form form, Layout layout, int capability, bool portable) {
  const int most_columns = layout == Layout::kTall ? 256 : kMostTileRows;
  std::vector<TileShape> shapes;
  for (int width = widest_group(form, portable || capability != 90); width >= narrowest_group(form); width /= 2) {
    for (const TileShape shape : {TileShape{kMostTileRows, width}, TileShape{kGroupRows, 2 * width}}) {
      if (shape.columns <= most_columns &&
          stages_for(form, layout, shape, shared_limit(capability)).count >= kFewestStages)
        shapes.push_back(shape);
    }
  }
  return shapes;
}

}  // namespace gcnrt::dense
