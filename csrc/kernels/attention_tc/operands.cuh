// A window's and a stage's operands in shared memory, and a warp's scores of them.
#pragma once

#include "kernels/attention/passes.h"
#include "kernels/attention_tc/plan.h"
#include "kernels/attention_tc/products.cuh"

namespace gcnrt {

template <class T, Score kScore, int kWidth, AttentionPass kPass>
class TileOperands {
  static constexpr bool kIsDot = kScore == Score::kDot, kBySource = kPass == AttentionPass::kBySource;
  static constexpr int kPacks = kWidth * sizeof(T) / kPackBytes, kRowsAtOnce = kWarpLanes / kPacks;

 public:
  static constexpr AttentionBlockShape kShape{kPass, kIsDot, kWidth, sizeof(T)};
  static constexpr int kPitch = kShape.row_pitch(), kStages = kShape.stages();
  using Product = Products<T, kWidth>;

  // A warp's view of one stage.
  struct Stage {
    const char *pulled, *scored;
    const float4* numbers;  // Of each column: its Record in the pass over sources, or else an additive key.
    uint32_t mask;

    // A lane's cells are numbered as Cells are laid out.
    __device__ bool has(int cell) const { return mask >> (cell % 2 * 16 + cell / 2) & 1; }
    __device__ float4 numbers_of(int cell) const { return numbers[cell / 4 * 8 + threadIdx.x % 4 * 2 + cell % 2]; }
  };

  __device__ TileOperands(char* memory, const Attention& attention, const AttentionGradients& gradients, int head)
      : memory_(memory), attention_(attention), gradients_(gradients), head_(head) {}

  // The column whose row lane i names, and that lies at place i. That is the order of a lane's bits.
  __device__ static int column_of_lane() { return lane() / 8 * 8 + lane() % 8 / 2 + lane() % 2 * 4; }

  // Each warp loads its own 16 rows, which its first lanes name.
  __device__ void load_own(int row) const {
    if (kShape.is_backward()) copy_rows<16>(kBySource ? attention_.value : gradients_.grad_y, row, 0, own_pulled());
    if (kIsDot) copy_rows<16>(kBySource ? attention_.key : attention_.query, row, 0, own_scored());
  }

  // Each warp loads a quarter.
  __device__ void load_stage(int index, int column) const {
    constexpr int kEach = kStageColumns * kWarpLanes / kTiledThreads;
    char* const pulled = stage_memory(index);
    copy_rows<kEach>(kBySource ? gradients_.grad_y : attention_.value, column, kEach * warp(), pulled);
    if (kIsDot)
      copy_rows<kEach>(kBySource ? attention_.query : attention_.key, column, kEach * warp(),
                       pulled + kStageColumns * kPitch);
    if (warp() != 0) return;
    float4* const numbers = numbers_after(pulled) + lane();
    if constexpr (kBySource) {
      ptx::copy_async<kPackBytes>(
          numbers, static_cast<const float4*>(gradients_.records) + int64_t{column} * attention_.shape.heads + head_);
    } else if constexpr (!kIsDot) {
      ptx::copy_async<sizeof(float)>(numbers, attention_.key.at<float>(column, head_));
    }
  }

  __device__ Stage stage(int index, uint64_t bits) const {
    char* const pulled = stage_memory(index);
    return {pulled, pulled + kStageColumns * kPitch, numbers_after(pulled),
            uint32_t(bits >> first_bit_of(warp())) & 0x00ff00ff};
  }

  // For an additive score, `own` holds the two rows' terms. `joined` is what the leaky ReLU takes.
  __device__ void score(const Stage& stage, const float (&own)[2], Cells& scores, Cells& joined) const {
    if constexpr (kIsDot) Product::template dot<kBySource>(own_scored(), stage.scored, joined);
    unrolled<16>([&](int cell) {
      float &sum = joined[cell / 4][cell % 4], &result = scores[cell / 4][cell % 4];
      if constexpr (kIsDot) {
        result = rounded_product(sum, attention_.scale.rounded);
      } else {
        sum = own[cell / 2 % 2] + (kBySource ? stage.numbers_of(cell).w : stage.numbers_of(cell).x);
        result = sum > 0 ? sum : rounded_product(sum, attention_.slope.rounded);
      }
    });
  }

  // The gradient's agreement with the values.
  __device__ void pull(const Stage& stage, Cells& pulls) const {
    Product::template dot<kBySource>(own_pulled(), stage.pulled, pulls);
  }

 private:
  __device__ static int lane() { return threadIdx.x % kWarpLanes; }
  __device__ static int warp() { return threadIdx.x / kWarpLanes; }

  __device__ char* own_pulled() const { return memory_ + 16 * warp() * kPitch; }
  __device__ char* own_scored() const {
    return own_pulled() + (kPass != AttentionPass::kForward) * kWindowRows * kPitch;
  }
  __device__ char* stage_memory(int index) const {
    constexpr int kOwnBytes = kShape.own_bytes(), kStageBytes = kShape.stage_bytes();
    return memory_ + kOwnBytes + index % kStages * kStageBytes;
  }
  __device__ static float4* numbers_after(char* pulled) {
    return reinterpret_cast<float4*>(pulled + (kIsDot + 1) * kStageColumns * kPitch);
  }

  // Lanes `first` and on name the rows, which go to those places. Zeros stand for no row, and for columns past the
  // head.
  template <int kCount>
  __device__ void copy_rows(const Heads& matrix, int named, int first, char* to) const {
    const int column = lane() % kPacks * (kPackBytes / sizeof(T));
    const bool is_in_head = column < attention_.shape.width;
    unrolled<kCount / kRowsAtOnce>([&](int pass) {
      const int place = first + pass * kRowsAtOnce + lane() / kPacks, row = __shfl_sync(kWholeWarp, named, place);
      const T* const from = matrix.at<T>(max(row, 0), head_, is_in_head ? column : 0);
      ptx::copy_async_or_zeros<false>(ptx::shared_address(to) + place * kPitch + column * sizeof(T),
                                      reinterpret_cast<uint64_t>(from), is_in_head && row >= 0 ? kPackBytes : 0);
    });
  }

  char* const memory_;
  const Attention& attention_;
  const AttentionGradients& gradients_;
  const int head_;
};

}  // namespace gcnrt
