// spmm_tc: dense regions of the graph on tensor cores. What is left, sag sums, with the tiles' sums as its Carry.
#pragma once

#include "common/settings.h"
#include "kernels/spmm_tc/tiles.h"

namespace gcnrt {

inline constexpr int kColumnsPerConsumer = 32, kMostConsumers = 4;

// The warps of a block that multiply; one more feeds them.
constexpr int consumer_warps(int width) { return width <= 32 ? 1 : width <= 64 ? 2 : kMostConsumers; }

constexpr int tile_registers(bool low_precision) { return low_precision ? 128 : 168; }

// The blocks that a multiprocessor's registers hold at once.
constexpr int resident_blocks(int width, bool low_precision) {
  return (1 << 16) / (tile_registers(low_precision) * kWarpLanes) / (consumer_warps(width) + 1);
}

// Where a block's pieces, and the stages of those, start.
struct alignas(8) BlockStart {
  int piece, stage;
};

// A Schedule on the device.
struct TilePlan {
  Buffer<BlockStart> starts;  // With one more, for the end.
  Buffer<Piece> pieces;
  Buffer<int> stages;  // The pieces' stages spelled out, so that the producer can look ahead.
  Buffer<int> unfinished_rows;
  Buffer<Carry::Span> spans;  // Set for the unfinished rows.
  int slot_count;
};

TilePlan plan_tiles(const Context& context, const Tiles& tiles, int most_blocks);

// The CPU has no tensor cores. It follows the same plan edge by edge, which is how plans are tested without a GPU.
void spmm_tc_cpu(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands);

// x must be packed. Float32 is split into three bfloat16 terms, which is exact, or two if TF32 is allowed.
void spmm_tc_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  const Settings& settings, bool allow_tf32);

}  // namespace gcnrt
