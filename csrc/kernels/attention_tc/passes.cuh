// The three passes of kernels/attention/passes.h, for a warp's 16 rows and a stage at a time. Each sums what the State
// of its pass does, and at the end of a piece hands that over through shared memory, to be finished in the same way.
#pragma once

#include "kernels/attention_tc/operands.cuh"

namespace gcnrt {

// Over the four lanes that share a row.
template <class Join>
__device__ float join_row(float value, const Join& join) {
  value = join(value, __shfl_xor_sync(kWholeWarp, value, 1));
  return join(value, __shfl_xor_sync(kWholeWarp, value, 2));
}

__device__ inline float row_sum(float value) {
  return join_row(value, [](float a, float b) { return a + b; });
}
__device__ inline float row_max(float value) {
  return join_row(value, [](float a, float b) { return fmaxf(a, b); });
}

// Calls body(cell, its half: 0 for row g and 1 for row g + 8, its value in each of the Fragments).
template <class Body, class First, class... Others>
__device__ void each_cell(const Body& body, First& first, Others&... others) {
  unrolled<sizeof(First) / sizeof(float)>(
      [&](int cell) { body(cell, cell / 2 % 2, first[cell / 4][cell % 4], others[cell / 4][cell % 4]...); });
}

template <class T, Score kScore, int kWidth, AttentionPass kPass>
struct TilePass {
  using Lane = GpuLane<T, kPackBytes / sizeof(T), 1>;
  using Operands = TileOperands<T, kScore, kWidth, kPass>;
  using Product = typename Operands::Product;
  using Stage = typename Operands::Stage;
  static constexpr bool kIsDot = kScore == Score::kDot;
  // Tensor cores round a dot product otherwise than CUDA cores do, and another pass may take the same edge on those.
  // Under a larger peak than this, the weights of the two would differ by more than the type's own rounding.
  static constexpr float kMostPeak = !kIsDot ? FLT_MAX : sizeof(T) == 4 ? 24 : 512;
  // Weights are at most 1, and a hub's would be subnormal in float16.
  static constexpr float kLift = std::is_same_v<T, Half> ? 1 << 15 : 1;

  // What a row hands over: its vectors, and then these. It must be redone by edges if `peak` is too large.
  struct alignas(16) Numbers {
    float peak, total, first, second;
  };

  float own_terms[2] = {};  // Of an additive score.

  __device__ TilePass(const Attention& attention, const int (&rows)[2], int head) {
    const Heads& terms = kPass == AttentionPass::kBySource ? attention.key : attention.query;
    if (!kIsDot) unrolled<2>([&](int half) { own_terms[half] = *terms.at<float>(rows[half], head); });
  }

  // The sums are then kLift times too large.
  __device__ static void add_lifted(Cells& weights, const char* other, Fragments<kWidth>& sums) {
    each_cell([](int, int, float& weight) { weight *= kLift; }, weights);
    Product::add_weighted(weights, other, sums);
  }

  __device__ static void hand_over(const Fragments<kWidth>& sums, int half, float* row, float lift = 1) {
    unrolled<kWidth / 4>([&](int i) { row[Product::column(i / 2, i % 2)] = sums[i / 2][2 * half + i % 2] / lift; });
  }

  // Lanes past the head take its first columns, and write nothing.
  __device__ static void take_over(const float* row, const Lane& lane, typename Lane::Vector& vector) {
    const auto columns = Pack<float, Lane::kSize>::load(row + (lane.in_head() ? lane.column(0) : 0));
    lane.each([&](int i) { vector[i] = columns[i]; });
  }
};

template <class T, Score kScore, int kWidth>
struct AttendOnTiles : TilePass<T, kScore, kWidth, AttentionPass::kForward> {
  using Base = TilePass<T, kScore, kWidth, AttentionPass::kForward>;
  using Pass = Attend<typename Base::Lane, kScore, false>;

  float peaks[2] = {-FLT_MAX, -FLT_MAX}, totals[2] = {};
  Fragments<kWidth> sums = {};

  __device__ AttendOnTiles(const Pass& pass, const int (&rows)[2], int head) : Base(pass, rows, head) {}

  __device__ void add(const Pass&, const typename Base::Operands& operands, const typename Base::Stage& stage) {
    Cells weights, joined;
    float highest[2] = {peaks[0], peaks[1]}, rescalings[2];
    operands.score(stage, this->own_terms, weights, joined);
    each_cell(
        [&](int cell, int half, float& score) {
          score = stage.has(cell) ? score : -INFINITY;
          highest[half] = fmaxf(highest[half], score);
        },
        weights);
    unrolled<2>([&](int half) {
      const float peak = row_max(highest[half]);
      rescalings[half] = exp_of(peaks[half] - peak);
      peaks[half] = peak, totals[half] *= rescalings[half];
    });
    each_cell([&](int, int half, float& weight) { totals[half] += weight = exp_of(weight - peaks[half]); }, weights);
    each_cell([&](int, int half, float& sum) { sum *= rescalings[half]; }, sums);
    Base::add_lifted(weights, stage.pulled, sums);
  }

  __device__ typename Base::Numbers hand_over(int half, float* row) const {
    Base::hand_over(sums, half, row, Base::kLift);
    const float total = row_sum(totals[half]);
    return {total == 0 ? 0 : peaks[half], total, peaks[half], 0};
  }

  __device__ static void take_over(const float* row, const typename Base::Numbers& numbers,
                                   const typename Base::Lane& lane, typename Pass::State& state) {
    state.peak = numbers.first, state.total = numbers.total;
    Base::take_over(row, lane, state.sums);
  }
};

template <class T, Score kScore, int kWidth>
struct ByTargetOnTiles : TilePass<T, kScore, kWidth, AttentionPass::kByTarget> {
  using Base = TilePass<T, kScore, kWidth, AttentionPass::kByTarget>;
  using Pass = GradientByTarget<typename Base::Lane, kScore, false>;

  typename Pass::Statistics statistics[2];
  float totals[2] = {}, means[2] = {};
  // An additive score's are a lane's share of one number for each row, in two of these places.
  Fragments<Base::kIsDot ? kWidth : 8> pulled = {}, plain = {};

  __device__ ByTargetOnTiles(const Pass& pass, const int (&rows)[2], int head) : Base(pass, rows, head) {
    unrolled<2>([&](int half) { statistics[half] = pass.statistics_of({head, 0, 0, 0}, rows[half]); });
  }

  __device__ void add(const Pass&, const typename Base::Operands& operands, const typename Base::Stage& stage) {
    Cells weights, joined, grad_scores;
    float weight_sums[2] = {}, excesses[2] = {}, pivots[2], shifts[2];
    operands.score(stage, this->own_terms, weights, joined);
    operands.pull(stage, grad_scores);
    each_cell(
        [&](int cell, int half, float& weight) {
          weight = stage.has(cell) ? exp_of(weight - statistics[half].peak) * statistics[half].inverse : 0;
          weight_sums[half] += weight;
        },
        weights);
    unrolled<2>([&](int half) {
      weight_sums[half] = row_sum(weight_sums[half]);
      pivots[half] = pivot_for(means[half], totals[half], weight_sums[half]);
    });
    each_cell([&](int, int half, float& weight, float& pull) { excesses[half] += weight * (pull - pivots[half]); },
              weights, grad_scores);
    unrolled<2>([&](int half) {
      shifts[half] = add_to_mean(means[half], totals[half], weight_sums[half], pivots[half], row_sum(excesses[half]));
    });
    each_cell([&](int, int half, float& sum, float& other) { sum -= shifts[half] * other; }, pulled, plain);
    each_cell([&](int, int half, float& pull, float& weight) { pull = weight * (pull - means[half]); }, grad_scores,
              weights);
    if constexpr (Base::kIsDot) {
      Base::Product::add_weighted(grad_scores, stage.scored, pulled);
      Base::Product::add_weighted(weights, stage.scored, plain);
    } else {
      each_cell(
          [&](int, int half, float& sum, float& grad_score, float& weight) {
            if (sum > 0) pulled[0][2 * half] += grad_score, plain[0][2 * half] += weight;
          },
          joined, grad_scores, weights);
    }
  }

  __device__ typename Base::Numbers hand_over(int half, float* row) const {
    const float peak = statistics[half].inverse == 0 ? 0 : statistics[half].peak;
    if constexpr (Base::kIsDot) {
      Base::hand_over(pulled, half, row), Base::hand_over(plain, half, row + kWidth);
    } else {
      const float2 both{row_sum(pulled[0][2 * half]), row_sum(plain[0][2 * half])};
      if (threadIdx.x % 4 == 0) *reinterpret_cast<float2*>(row) = both;
    }
    return {peak, totals[half], means[half], 0};
  }

  __device__ static void take_over(const float* row, const typename Base::Numbers& numbers,
                                   const typename Base::Lane& lane, typename Pass::State& state) {
    state.total = numbers.total, state.mean_pull = numbers.first;
    if constexpr (Base::kIsDot) {
      Base::take_over(row, lane, state.pulled), Base::take_over(row + kWidth, lane, state.plain);
    } else {
      state.pulled[0] = row[0], state.plain[0] = row[1];
    }
  }
};

template <class T, Score kScore, int kWidth>
struct BySourceOnTiles : TilePass<T, kScore, kWidth, AttentionPass::kBySource> {
  using Base = TilePass<T, kScore, kWidth, AttentionPass::kBySource>;
  using Pass = GradientBySource<typename Base::Lane, kScore, false>;

  float peaks[2] = {};
  Fragments<kWidth> value = {};
  Fragments<Base::kIsDot ? kWidth : 8> key = {};

  __device__ BySourceOnTiles(const Pass& pass, const int (&rows)[2], int head) : Base(pass, rows, head) {}

  __device__ void add(const Pass& pass, const typename Base::Operands& operands, const typename Base::Stage& stage) {
    Cells weights, joined, grad_scores;
    operands.score(stage, this->own_terms, weights, joined);
    operands.pull(stage, grad_scores);
    each_cell(
        [&](int cell, int half, float& weight, float& pull, float& sum) {
          const auto [peak, inverse, mean_pull, query] = stage.numbers_of(cell);
          if (stage.has(cell)) peaks[half] = fmaxf(peaks[half], fabsf(peak));
          weight = stage.has(cell) ? exp_of(weight - peak) * inverse : 0;
          pull = weight * (pull - mean_pull);
          if (!Base::kIsDot) key[0][2 * half] += sum > 0 ? pull : pull * pass.slope.rounded;
        },
        weights, grad_scores, joined);
    Base::add_lifted(weights, stage.pulled, value);
    if constexpr (Base::kIsDot) Base::Product::add_weighted(grad_scores, stage.scored, key);
  }

  __device__ typename Base::Numbers hand_over(int half, float* row) const {
    Base::hand_over(value, half, row, Base::kLift);
    if constexpr (Base::kIsDot) Base::hand_over(key, half, row + kWidth);
    return {row_max(peaks[half]), 0, Base::kIsDot ? 0 : row_sum(key[0][2 * half]), 0};
  }

  __device__ static void take_over(const float* row, const typename Base::Numbers& numbers,
                                   const typename Base::Lane& lane, typename Pass::State& state) {
    Base::take_over(row, lane, state.value);
    if constexpr (Base::kIsDot) {
      Base::take_over(row + kWidth, lane, state.key);
    } else {
      state.key[0] = numbers.first;
    }
  }
};

}  // namespace gcnrt
