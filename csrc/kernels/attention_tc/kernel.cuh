// The kernel of attention on tiles: FlashAttention, with a stage's bitmap for its mask.
#pragma once

#include "kernels/attention_tc/attention_tc.h"
#include "kernels/attention_tc/by_edges.h"
#include "kernels/attention_tc/passes.cuh"
#include "kernels/edge_pass/run.cuh"

namespace gcnrt {

template <class Pass>
__device__ __noinline__ typename Pass::State redo_by_edges(const Pass& pass, typename Pass::Lane lane,
                                                           const TileView& tiles, Piece piece, int place, int row) {
  return attend_by_edges(pass, lane, tiles, piece, place, row,
                         [](bool wanted) { return __any_sync(kWholeWarp, wanted); });
}

// The warp's threads become the Lanes of its rows, which `named_row` names in its first lanes. A sum that is not finite
// is redone, because a tile multiplies an infinity or a NaN by its zeros too.
template <class Sums, class Pass = typename Sums::Pass>
__device__ void finish_rows(const Sums& sums, const Pass& pass, const AttentionTileView& view, const Piece& piece,
                            int named_row, int head, const Seating& seating, const Parts<float>& parts, float* memory) {
  using Numbers = typename Sums::Numbers;
  constexpr int kRowFloats = Sums::Operands::kShape.row_floats(),
                kNumbersAt = kRowFloats - sizeof(Numbers) / sizeof(float);
  const int thread = threadIdx.x % kWarpLanes, first_place = threadIdx.x / kWarpLanes * 16, lanes = seating.lanes.value;
  const int named_part = piece.slot != Piece::kFinal && named_row >= 0 ? view.part_of(piece, named_row) : 0;
  unrolled<2>([&](int half) {
    float* const row = memory + (first_place + 8 * half + thread / 4) * kRowFloats;
    const Numbers numbers = sums.hand_over(half, row);
    if (thread % 4 == 0) *reinterpret_cast<Numbers*>(row + kNumbersAt) = numbers;
  });
  __syncwarp();
  const typename Pass::Lane lane{head, pass.shape.width, thread & (lanes - 1), lanes};
  const int lane_bits = __ffs(lanes) - 1;
#pragma unroll 1
  for (int first = 0; first < 16; first += kWarpLanes >> lane_bits) {
    const int seat = first + (thread >> lane_bits), place = first_place + seat % 16;
    const int row = __shfl_sync(kWholeWarp, named_row, seat), part = __shfl_sync(kWholeWarp, named_part, seat);
    const Numbers numbers = *reinterpret_cast<const Numbers*>(memory + place * kRowFloats + kNumbersAt);
    typename Pass::State state;
    Sums::take_over(memory + place * kRowFloats, numbers, lane, state);
    float probe = 0;
    state.values(lane, [&](float& value) { probe += value * 0.0f; });
    const bool is_sound = probe == 0 && fabsf(numbers.peak) <= Sums::kMostPeak;
    if (__any_sync(kWholeWarp, row >= 0 && !is_sound))
      state = redo_by_edges(pass, lane, view.tiles, piece, place, max(row, 0));
    if (row < 0 || seat >= 16) continue;
    if (piece.slot == Piece::kFinal) {
      pass.finish(lane, row, state);
    } else {
      parts.each(seating, lane, part, state, [](float value, float& saved) { saved = value; });
    }
  }
}

// Persistent: a block goes through all its pieces, for one head. Heads are the fastest dimension, so they share lines.
template <class Sums, class Pass = typename Sums::Pass>
__global__ void __launch_bounds__(kTiledThreads, Sums::Operands::kShape.blocks_by_registers())
    attention_tc(const __grid_constant__ Pass pass, const __grid_constant__ AttentionGradients gradients,
                 const __grid_constant__ AttentionTileView view, Seating seating, Parts<float> parts) {
  using Operands = typename Sums::Operands;
  extern __shared__ __align__(128) char shared[];
  await_previous_kernel();
  const int thread = threadIdx.x % kWarpLanes, block = blockIdx.x / pass.shape.heads,
            head = blockIdx.x % pass.shape.heads;
  const Operands operands(shared, pass, gradients, head);
  const TileView& tiles = view.tiles;
  const auto column_at = [&](int stage) {
    return tiles.columns[int64_t{stage} * kStageColumns + Operands::column_of_lane()];
  };
  const auto row_of = [&](const Piece& piece) {
    return tiles.row_at(piece.window, threadIdx.x / kWarpLanes * 16 + thread % 16, view.rows);
  };

  // What a piece or a stage needs to start its copies is asked for one ahead.
  const int end = view.starts[block + 1].piece;
  int index = view.starts[block].piece;
  Piece next = view.pieces[index];
  int next_row = row_of(next), column = column_at(next.first_stage);
  for (; index < end; ++index) {
    const Piece piece = next;
    const int row = next_row;
    next = view.pieces[min(index + 1, end - 1)];
    const auto load_stage = [&](int stage) {
      operands.load_stage(stage, column);
      const uint64_t bits = tiles.bits[(int64_t{piece.first_stage} + stage) * kWarpLanes + thread];
      column = column_at(stage + 1 < piece.stages ? piece.first_stage + stage + 1 : next.first_stage);
      return bits;
    };
    operands.load_own(row);
    uint64_t bits = load_stage(0);
    Sums sums(pass,
              {max(__shfl_sync(kWholeWarp, row, thread / 4), 0), max(__shfl_sync(kWholeWarp, row, thread / 4 + 8), 0)},
              head);
    next_row = row_of(next);
#pragma unroll 1
    for (int at = 0; at < piece.stages; ++at) {
      const auto stage = operands.stage(at, bits);
      const bool has_next = at + 1 < piece.stages;
      ptx::wait_for_copies();
      __syncthreads();
      if (Operands::kStages > 1 && has_next) bits = load_stage(at + 1);
      if (__any_sync(kWholeWarp, stage.mask != 0)) sums.add(pass, operands, stage);
      if (Operands::kStages == 1 || !has_next) __syncthreads();
      if (Operands::kStages == 1 && has_next) bits = load_stage(at + 1);
    }
    finish_rows<Sums>(sums, pass, view, piece, row, head, seating, parts, reinterpret_cast<float*>(shared));
    __syncthreads();
  }
}

template <class T>
void launch_attention_tiles(const Context& context, const AttentionCall& call, const AttentionTiles& plan,
                            float* parts) {
  const RowShape& shape = call.attention.shape;
  const auto run = [&]<Score kScore, template <class, Score, int> class Template, int kWidth>(const auto& results) {
    using Sums = Template<T, kScore, kWidth>;
    using Pass = typename Sums::Pass;
    constexpr int kSharedBytes = Sums::Operands::kShape.shared_bytes();
    const auto kernel = attention_tc<Sums>;
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
    launch(context, kernel, {int64_t{plan.blocks()} * shape.heads, kTiledThreads, 1, kSharedBytes},
           Pass{{call.attention}, results}, call.gradients, plan.view(),
           Seating(shape, head_lanes(shape.dtype, shape.width, 1)),
           Parts<float>{parts, sizeof(typename Pass::State) / sizeof(float)});
  };
  const auto with_pass = [&]<Score kScore, int kWidth>() {
    if (call.pass == AttentionPass::kForward)
      return run.template operator()<kScore, AttendOnTiles, kWidth>(call.result);
    if (call.pass == AttentionPass::kByTarget)
      return run.template operator()<kScore, ByTargetOnTiles, kWidth>(call.gradients);
    run.template operator()<kScore, BySourceOnTiles, kWidth>(call.gradients);
  };
  const auto with_width = [&]<Score kScore>() {
    if (tiled_width(shape.width) == 32) return with_pass.template operator()<kScore, 32>();
    if (tiled_width(shape.width) == 64) return with_pass.template operator()<kScore, 64>();
    with_pass.template operator()<kScore, kMostTiledWidth>();
  };
  if (call.attention.score == Score::kDot) return with_width.template operator()<Score::kDot>();
  with_width.template operator()<Score::kAdditive>();
}

}  // namespace gcnrt
