#include "common/cpu_tile.h"
#include "spmm/pull_cpu.h"

namespace gcnrt::GCNRT_ISA {
namespace {

// The most terms that are summed one after another. More are halved, so the error grows with the logarithm of a degree.
constexpr int kLongestRun = 128;

template <class Tile, class Reduction>
class Puller {
  using T = typename Tile::Scalar;
  using W = Wide<T>;
  static constexpr bool kExtreme = std::is_same_v<Reduction, Maximum>;
  static constexpr int kEdgesAhead = 16;

 public:
  static void reduce(const Pull& pull, int first, int last) {
    const Puller puller(pull);
    const int* indptr = pull.matrix.indptr;
    for (int index = first; index < last; ++index) {
      const Group group =
          pull.groups ? pull.groups[index] : Group{index, indptr[index], indptr[index + 1], Group::kNone};
      if (group.row == Group::kNone) continue;
      Tile::for_each_panel(
          puller.width_, [&](Panel panel) __attribute__((always_inline)) {
            const Tile tile = group.end - group.begin <= kLongestRun
                                  ? puller.reduce_run(group.row, group.begin, group.end, panel)
                                  : Puller(pull).reduce_halves(group.row, group.begin, group.end, panel);
            if (group.slot == Group::kNone) {
              puller.finish(tile, group.row, group.begin == group.end, panel);
            } else {
              tile.write(puller.partial(group.slot), panel);
            }
          });
    }
  }

  static void join(const Pull& pull, int first, int last) {
    const Puller puller(pull);
    const int* indptr = pull.matrix.indptr;
    for (int index = first; index < last; ++index) {
      const Group group = pull.groups[index];
      if (group.row == Group::kNone || group.slot == Group::kNone || group.begin != indptr[group.row]) continue;
      const int parts = Cut(indptr[group.row + 1] - group.begin, pull.group_size).parts;
      Tile::for_each_panel(puller.width_, [&](Panel panel) {
        puller.finish(puller.join_slots(group.slot, group.slot + parts, panel), group.row, false, panel);
      });
    }
  }

 private:
  GCNRT_INLINE explicit Puller(const Pull& pull)
      : operands_(pull.operands),
        indices_(pull.matrix.indices),
        values_(static_cast<const W*>(pull.matrix.values)),
        x_(static_cast<const T*>(pull.operands.x)),
        partials_(static_cast<W*>(pull.partials)),
        x_stride_(pull.operands.x_stride),
        width_(pull.operands.width),
        last_edge_(pull.matrix.indptr[pull.operands.rows] - 1),
        sign_(pull.operands.reducer == Reducer::kMin ? -1 : 1) {}

  GCNRT_INLINE const T* features(int64_t node) const { return x_ + node * x_stride_; }
  GCNRT_INLINE W* partial(int64_t slot) const { return partials_ + slot * width_; }

  GCNRT_INLINE Tile reduce_run(int row, int64_t begin, int64_t end, Panel panel) const {
    Tile tile = Tile::filled(Reduction::kIdentity);
    for (int64_t edge = begin; edge < end; ++edge) {
      // This looks past the end of the row on purpose: most rows are shorter than memory's latency.
      Tile::prefetch(features(indices_[lesser(edge + kEdgesAhead, last_edge_)]), panel);
      const T* neighbour = features(indices_[edge]);
      W weight = values_ ? values_[edge] : 1;
      if constexpr (kExtreme) weight *= sign_;
      GCNRT_EACH_VECTOR(v, Tile) {
        auto term = weight * Tile::read(neighbour, panel, v);
        if constexpr (std::is_same_v<Reduction, TiedSum>) term = keep_tied(term, row, edge, panel, v);
        tile.vectors[v] = Reduction::combine(tile.vectors[v], term);
      }
    }
    return tile;
  }

  GCNRT_INLINE auto keep_tied(typename Tile::Lanes term, int row, int64_t edge, Panel panel, int vector) const {
    const Ties& ties = operands_.ties;
    const int64_t source = ties.rows_are_sources ? row : indices_[edge];
    const int64_t target = ties.rows_are_sources ? indices_[edge] : row;
    const T* inputs = Tile::at(static_cast<const T*>(ties.inputs) + source * width_, panel, vector);
    const T* extremes = Tile::at(static_cast<const T*>(ties.extremes) + target * width_, panel, vector);
    const W weight = ties.weights ? static_cast<const W*>(ties.weights)[edge] : 1;
    return where_attained<Tile::kLanes>(weight, inputs, extremes, term);
  }

  static GCNRT_INLINE Tile merge(Tile left, const Tile& right) {
    GCNRT_EACH_VECTOR(v, Tile) left.vectors[v] = Reduction::combine(left.vectors[v], right.vectors[v]);
    return left;
  }

  __attribute__((noinline)) Tile reduce_halves(int row, int begin, int end, Panel panel) const {
    if (end - begin <= kLongestRun) return reduce_run(row, begin, end, panel);
    const int middle = begin + (end - begin) / 2;
    const Tile left = reduce_halves(row, begin, middle, panel);
    return merge(left, reduce_halves(row, middle, end, panel));
  }

  __attribute__((noinline)) Tile join_slots(int begin, int end, Panel panel) const {
    if (end - begin > kLongestRun) {
      const int middle = begin + (end - begin) / 2;
      const Tile left = join_slots(begin, middle, panel);
      return merge(left, join_slots(middle, end, panel));
    }
    Tile tile = Tile::filled(Reduction::kIdentity);
    for (int slot = begin; slot < end; ++slot) {
      GCNRT_EACH_VECTOR(v, Tile) {
        tile.vectors[v] = Reduction::combine(tile.vectors[v], Tile::read(partial(slot), panel, v));
      }
    }
    return tile;
  }

  GCNRT_INLINE void finish(Tile tile, int64_t row, bool empty, Panel panel) const {
    if constexpr (kExtreme) {
      tile.scale(sign_);
      if (empty) tile = Tile::filled(0);
    } else {
      if (const Carry& carry = operands_.carry; carry.spans) [[unlikely]] {
        const auto [first, count] = carry.spans[row];
        for (int64_t step = 0; step < count; ++step) {
          tile.add(1, static_cast<const W*>(carry.sums) + (first + step * Carry::kStep) * carry.stride, panel);
        }
      }
      const Epilogue& epilogue = operands_.epilogue;
      const W self_weight = epilogue.self_weight ? static_cast<const W*>(epilogue.self_weight)[row] : 0;
      if (self_weight != 0) tile.add(self_weight, features(row), panel);
      if (epilogue.row_scale) tile.scale(static_cast<const W*>(epilogue.row_scale)[row]);
      if (epilogue.bias) tile.add(1, static_cast<const W*>(epilogue.bias), panel);
    }
    tile.write(static_cast<T*>(operands_.y) + row * width_, panel);
  }

  const Operands& operands_;
  const int* indices_;
  const W* values_;
  const T* x_;
  W* partials_;
  int64_t x_stride_, width_, last_edge_;
  W sign_;
};

// The kernels whose tile has the widest vectors that fit `width`, and as many as cut it into the fewest, equal panels.
template <class T, class Reduction, int kLanes = kFullLanes<T>, int kVectors = Reduction::kMostVectors>
PullKernels fit_tile(int width) {
  if constexpr (kLanes > 1) {
    if (width < kLanes) return fit_tile < T, Reduction, kLanes / 2, kLanes == 2 ? 1 : lesser(kVectors, 2) > (width);
  }
  if constexpr (kVectors > 1) {
    const int vectors = ceil_div(int64_t{width}, kLanes), panels = ceil_div(vectors, Reduction::kMostVectors);
    if (ceil_div(vectors, panels) < kVectors) return fit_tile<T, Reduction, kLanes, kVectors - 1>(width);
  }
  return {Puller<Tile<T, kLanes, kVectors>, Reduction>::reduce, Puller<Tile<T, kLanes, 1>, Reduction>::join};
}

}  // namespace

PullKernels pull_kernels(const Operands& operands) {
  return with_scalar(operands.dtype, [&]<class T>(T) {
    if (operands.reducer == Reducer::kSum) return fit_tile<T, Sum>(operands.width);
    if (operands.reducer == Reducer::kTied) return fit_tile<T, TiedSum>(operands.width);
    return fit_tile<T, Maximum>(operands.width);
  });
}

}  // namespace gcnrt::GCNRT_ISA
