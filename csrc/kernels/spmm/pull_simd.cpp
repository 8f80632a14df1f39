#include "common/cpu_tile.h"
#include "common/epilogue.h"
#include "kernels/spmm/pull_cpu.h"

namespace gcnrt::GCNRT_ISA {
namespace {

// The most terms that are summed one after another. More are halved, so the error grows with the logarithm of a degree.
constexpr int kLongestRun = 128;

// How far ahead neighbours are prefetched. On benchmarks/aggregate_cpu.py's graphs, 6 and 32 are 3% slower.
constexpr int kEdgesAhead = 16;

// The epilogue after the scale and the bias, for one vector. Out of line, so that all tiles share it.
template <class T, int kLanes>
__attribute__((noinline)) void finish_vector(const Operands& operands, Vector<Wide<T>, kLanes> vector, int64_t place) {
  Finish<T> finish{operands.epilogue};
  finish.epilogue.bias = nullptr;
  Wide<T> values[kLanes];
  store<kLanes>(values, vector);
  finish(values, Wide<T>{1}, finish.template load<kLanes>(place, 0));
  store<kLanes>(static_cast<T*>(operands.y) + place, load<kLanes>(values));
}

template <class Tile, class Reduction>
class Puller {
  using T = typename Tile::Scalar;
  using W = Wide<T>;
  static constexpr bool kExtreme = std::is_same_v<Reduction, Maximum>;
  static constexpr bool kTied = std::is_same_v<Reduction, TiedSum>;

 public:
  // What is rare goes a vector at a time, so that tiles of every length share one copy of its code.
  using Single = Puller<typename Tile::Single, Reduction>;

  // Most rows are short and whole, so that starting and ending them is much of the work. All else is out of line.
  static void reduce(const Pull& pull, int first, int last) {
    const Puller puller(pull);
    const int longest = pull.operands.carry.spans ? -1 : kLongestRun;
    const int* indptr = pull.matrix.indptr;
    for (int index = first; index < last; ++index) {
      const Group group =
          pull.groups ? pull.groups[index] : Group{index, indptr[index], indptr[index + 1], Group::kNone};
      if (group.row == Group::kNone) continue;
      if (kTied || group.slot != Group::kNone || group.end - group.begin > longest) [[unlikely]] {
        reduce_any(pull, group.row, group.begin, group.end, group.slot);
        continue;
      }
      Tile::for_each_panel(
          puller.width_, [&](Panel panel) __attribute__((always_inline)) {
            const Tile tile = puller.reduce_run(group.row, group.begin, group.end, panel);
            puller.finish(tile, group.row, group.begin == group.end, panel);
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
        finish_any(pull, puller.join_slots(group.slot, group.slot + parts, panel), group.row, false, panel);
      });
    }
  }

  __attribute__((noinline)) static void finish_any(const Pull& pull, Tile tile, int row, bool empty, Panel panel) {
    if (const Carry& carry = pull.operands.carry; !kExtreme && carry.spans) {
      const auto [first, count] = carry.spans[row];
      for (int64_t step = 0; step < count; ++step) {
        tile.add(1, static_cast<const W*>(carry.sums) + (first + step * Carry::kStep) * carry.stride, panel);
      }
    }
    Puller(pull).finish(tile, row, empty, panel);
  }

 private:
  GCNRT_INLINE explicit Puller(const Pull& pull)
      : pull_(pull),
        indices_(pull.matrix.indices),
        values_(static_cast<const W*>(pull.matrix.values)),
        x_(static_cast<const char*>(pull.operands.x)),
        x_stride_bytes_(pull.operands.x_stride * sizeof(T)),
        width_(pull.operands.width),
        edges_(pull.matrix.indptr[pull.operands.rows]),
        sign_(pull.operands.reducer == Reducer::kMin ? -1 : 1) {}

  __attribute__((noinline)) static void reduce_any(const Pull& pull, int row, int begin, int end, int slot) {
    const Puller puller(pull);
    Tile::for_each_panel(puller.width_, [&](Panel panel) {
      const Tile tile = puller.reduce_halves(row, begin, end, panel);
      if (slot != Group::kNone) return tile.write(puller.partial(slot), panel);
      for (int v = 0; v < Tile::kVectors; ++v) {
        Single::finish_any(pull, {{tile.vectors[v]}}, row, begin == end, Panel{Tile::column(panel, v), 0});
      }
    });
  }

  GCNRT_INLINE const T* features(int64_t node) const { return reinterpret_cast<const T*>(x_ + node * x_stride_bytes_); }
  GCNRT_INLINE W* partial(int64_t slot) const { return static_cast<W*>(pull_.partials) + slot * width_; }

  GCNRT_INLINE Tile reduce_run(int row, int64_t begin, int64_t end, Panel panel) const {
    Tile tile = Tile::filled(Reduction::kIdentity);
    // This looks past the end of the row on purpose: most rows take less time than one read of memory.
    const int* ahead = indices_ + (end + kEdgesAhead <= edges_ ? kEdgesAhead : 0);
    for (int64_t edge = begin; edge < end; ++edge) {
      Tile::prefetch(features(ahead[edge]), panel);
      const T* neighbour = features(indices_[edge]);
      W weight = values_ ? values_[edge] : 1;
      if constexpr (kExtreme) weight *= sign_;
      GCNRT_EACH_VECTOR(v, Tile) {
        auto term = weight * Tile::read(neighbour, panel, v);
        if constexpr (kTied) term = keep_tied(term, row, edge, panel, v);
        tile.vectors[v] = Reduction::combine(tile.vectors[v], term);
      }
    }
    return tile;
  }

  GCNRT_INLINE auto keep_tied(typename Tile::Lanes term, int row, int64_t edge, Panel panel, int vector) const {
    const Ties& ties = pull_.operands.ties;
    const int64_t source = ties.rows_are_sources ? row : indices_[edge];
    const int64_t target = ties.rows_are_sources ? indices_[edge] : row;
    const T* inputs = static_cast<const T*>(ties.inputs) + source * width_ + Tile::column(panel, vector);
    const T* extremes = static_cast<const T*>(ties.extremes) + target * width_ + Tile::column(panel, vector);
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
      const Epilogue& epilogue = pull_.operands.epilogue;
      const W self_weight = epilogue.self_weight ? static_cast<const W*>(epilogue.self_weight)[row] : 0;
      if (self_weight != 0) tile.add(self_weight, features(row), panel);
      if (epilogue.row_scale) tile.scale(static_cast<const W*>(epilogue.row_scale)[row]);
      if (epilogue.bias) tile.add(1, static_cast<const W*>(epilogue.bias), panel);
      if (!kTied && !epilogue.is_affine()) [[unlikely]] {
        GCNRT_EACH_VECTOR(v, Tile) {
          const int64_t place = row * pull_.y_stride + Tile::column(panel, v);
          finish_vector<T, Tile::kLanes>(pull_.operands, tile.vectors[v], place);
        }
        return;
      }
    }
    tile.write(static_cast<T*>(pull_.operands.y) + row * pull_.y_stride, panel);
  }

  const Pull& pull_;
  const int* indices_;
  const W* values_;
  const char* x_;
  int64_t x_stride_bytes_, width_, edges_;
  W sign_;
};

template <class Tile, class Reduction>
PullKernels kernels_of() {
  return {Puller<Tile, Reduction>::reduce, Puller<Tile, Reduction>::Single::join};
}

// Float32 sums get the widest vectors that fit `width`, and as many as cut it into the fewest, equal panels.
template <int kLanes = kFullLanes<float>, int kVectors = Sum::kMostVectors>
PullKernels fit_closely(int width) {
  if constexpr (kLanes > 1) {
    if (width < kLanes) return fit_closely < kLanes / 2, kLanes == 2 ? 1 : 2 > (width);
  }
  if constexpr (kVectors > 1) {
    const int vectors = ceil_div(int64_t{width}, kLanes), panels = ceil_div(vectors, Sum::kMostVectors);
    if (ceil_div(vectors, panels) < kVectors) return fit_closely<kLanes, kVectors - 1>(width);
  }
  constexpr bool kSpansRow = 2 * kVectors <= Sum::kMostVectors;  // Or two of its panels would have been one.
  return kernels_of<Tile<float, kLanes, kVectors, kSpansRow>, Sum>();
}

// The rest choose among fewer tiles, which halves the time that this file takes to compile.
template <class T, class Reduction, int kLanes = kFullLanes<T>, int kVectors = Reduction::kMostVectors>
PullKernels fit_loosely(int width) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * kLanes) return fit_loosely<T, Reduction, kLanes, kVectors / 2>(width);
  } else if constexpr (kLanes > 1) {
    if (width < kLanes) return fit_loosely<T, Reduction, (kLanes > 4 ? 4 : 1), 1>(width);
  }
  return kernels_of<Tile<T, kLanes, kVectors>, Reduction>();
}

}  // namespace

PullKernels pull_kernels(const Operands& operands) {
  return with_scalar(operands.dtype, [&]<class T>(T) {
    if (operands.reducer == Reducer::kTied) return fit_loosely<T, TiedSum>(operands.width);
    if (operands.reducer != Reducer::kSum) return fit_loosely<T, Maximum>(operands.width);
    if constexpr (std::is_same_v<T, float>) {
      return fit_closely(operands.width);
    } else {
      return fit_loosely<T, Sum>(operands.width);
    }
  });
}

}  // namespace gcnrt::GCNRT_ISA
