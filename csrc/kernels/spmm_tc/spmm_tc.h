// spmm_tc: dense regions of the graph on tensor cores. What is left, sag sums, with the tiles' sums as its Carry.
#pragma once

#include "common/settings.h"
#include "kernels/spmm_tc/block_shape.h"
#include "kernels/spmm_tc/tiles.h"

namespace gcnrt {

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

// With mma.sync, and with wgmma. x must be packed.
void spmm_tc_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  const Settings& settings, bool allow_tf32);
void spmm_tc_sm90a(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                   const Settings& settings, bool allow_tf32);

}  // namespace gcnrt
