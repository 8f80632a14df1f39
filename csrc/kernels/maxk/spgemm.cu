// Row-wise products, summed in shared memory. What limits them is the bank conflicts of the scattered additions: 32
// random columns take three passes each way. So a warp is four sub-warps that take four edges at once, each into its
// own copy of the sums, which lies in its own eight banks. A row's entries are first sorted by bank, and a lane takes
// adjacent ones, so those that share a bank fall in different instructions. That leaves two passes.
#include "common/epilogue.h"
#include "kernels/maxk/aggregation.h"
#include "kernels/maxk/warp.cuh"
#include "kernels/sag/split_rows.cuh"

namespace gcnrt::maxk {
namespace {

// The rows, cut into records of kSubwarpLanes * kPerLane entries. The last may be part empty.
template <class T, class Index, int kPerLane>
struct Records {
  static constexpr int kSize = kSubwarpLanes * kPerLane;

  T* values;
  Index* columns;  // All in range.
  int per_row;
};

// A thread moves one entry to its rank in its record.
template <class T, class Index, int kPerLane>
__global__ void sort_by_bank(Kept<T, Index> kept, Records<T, Index, kPerLane> records) {
  constexpr int kSize = kSubwarpLanes * kPerLane;
  await_previous_kernel();
  const int64_t row = thread_index() / kSize;
  const int place = threadIdx.x % kSize, within_row = blockIdx.y * kSize + place;
  const bool present = row < kept.rows && within_row < kept.k;
  const int column = present ? kept.column(row * kept.k + within_row) : 0;
  const T value = present ? kept.values[row * kept.k + within_row] : T{};
  unsigned equal = __ballot_sync(kWholeWarp, present) & kWholeWarp >> (kWarpLanes - kSize) << (lane_index() - place);
  unsigned less = 0;
#pragma unroll
  for (int bit = kSubwarpLanes / 2; bit > 0; bit /= 2) {
    const unsigned set = __ballot_sync(kWholeWarp, column & bit);
    less |= column & bit ? equal & ~set : 0;
    equal &= column & bit ? set : ~set;
  }
  if (row >= kept.rows) return;
  const int rank = present ? __popc(less | (equal & earlier_lanes())) : place;
  const int64_t entry = (row * records.per_row + blockIdx.y) * kSize + rank;
  records.values[entry] = value;
  records.columns[entry] = column;
}

// One lane's part in adding one record of each neighbour to its sub-warp's sums.
template <class T, class Index, int kPerLane>
class Adder {
  using W = Wide<T>;
  static constexpr int kInFlight = kPerLane == 4 ? 2 : 4;  // From `benchmarks/maxk.py forms`.

 public:
  struct Share {
    Pack<T, kPerLane> values;
    Columns<Index, kPerLane> columns;
  };

  __device__ Adder(const Records<T, Index, kPerLane>& records, int k, int record, W* sums)
      : sums_(SharedRow<W>::at(sums + subwarp())), stride_(records.per_row * records.kSize) {
    const int first = record * records.kSize + lane_index() % kSubwarpLanes * kPerLane;
    values_ = settled(records.values + first);
    columns_ = settled(records.columns + first);
    held_ = k - first;
  }

  __device__ static int subwarp() { return lane_index() / kSubwarpLanes; }

  __device__ Share share_of(int row) const {
    return {Pack<T, kPerLane>::load(row_of(values_, row, stride_ * sizeof(T))),
            Columns<Index, kPerLane>::load(row_of(columns_, row, stride_ * sizeof(Index)))};
  }

  // For the whole warp. All the loads go first, since a row's columns are distinct.
  __device__ void add_if(bool wanted, const Share& share, W weight) const {
    SharedRow<W> places[kPerLane];
    W sums[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      places[i] = sums_ + share.columns[i] * kSubwarps;
      sums[i] = wanted && i < held_ ? places[i].load() : 0;
    }
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (wanted && i < held_) places[i].store(sums[i] + weight * share.values.wide(i));
    }
    __syncwarp();
  }

  // The sub-warps take the edges in turn. The loop ends on the loads of shares, which keeps them all in flight.
  __device__ void add_edges(const SparseRows& matrix, int begin, int end) const {
    constexpr int kStep = kSubwarps * kInFlight;
    if (begin == end) return;
    const int* indices = matrix.indices + begin + subwarp();
    const W* values = static_cast<const W*>(matrix.values) + begin + subwarp();
    int neighbours[kInFlight], left = end - begin - subwarp();
    W weights[kInFlight];
    Share shares[kInFlight];
    const auto read_neighbours = [&](int offset) {
#pragma unroll
      for (int u = 0; u < kInFlight; ++u)
        neighbours[u] = offset + u * kSubwarps < left ? indices[offset + u * kSubwarps] : 0;
    };
    const auto gather = [&] {
      const int weighted_left = settled(matrix.values ? left : 0);
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) shares[u] = share_of(neighbours[u]);
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) weights[u] = u * kSubwarps < weighted_left ? values[u * kSubwarps] : 1;
    };
    read_neighbours(0);
    gather();
#pragma unroll 1
    while (left + subwarp() > kStep) {
      read_neighbours(kStep);
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) add_if(true, shares[u], weights[u]);
      indices += kStep, values += kStep, left -= kStep;
      gather();
    }
#pragma unroll
    for (int u = 0; u < kInFlight; ++u) add_if(u * kSubwarps < left, shares[u], weights[u]);
  }

 private:
  SharedRow<W> sums_;
  int stride_;
  const T* values_;
  const Index* columns_;
  int held_;  // The lane's entries that are not padding, if less than kPerLane.
};

// One warp sums one neighbour group. Its shared memory is [width, kSubwarps].
template <class T, class Index, int kPerLane, bool kAffine>
__global__ void __maxnreg__(sizeof(T) == 8 || sizeof(Index) == 2 ? 64 : 56)
    spgemm(Job job, Records<T, Index, kPerLane> records, const Group* groups, int64_t count,
           SplitRowReduction reduction, Epilogue epilogue) {
  using W = Wide<T>;
  const int width = job.sparse.width;
  W* const sums = shared_memory<W>() + threadIdx.x / kWarpLanes * width * kSubwarps;
#pragma unroll 4
  for (int column = lane_index(); column < width; column += kWarpLanes)
    Pack<W, kSubwarps>{}.store(sums + column * kSubwarps);
  __syncwarp();
  await_previous_kernel();
  if (warp_index() >= count) return;
  const Group group = groups[warp_index()];
  if (group.row == Group::kNone) return;
  const SparseRows& matrix = job.matrix;
  const W scale = factor<W>(job.row_scale, group.row);
  const bool has_loop = job.self_weight && (group.slot == Group::kNone || group.begin == matrix.indptr[group.row]);
  const W loop = has_loop ? factor<W>(job.self_weight, group.row) : 0;
#pragma unroll 1
  for (int record = 0; record < records.per_row; ++record) {
    const Adder<T, Index, kPerLane> adder(records, job.sparse.k, record, sums);
    decltype(adder.share_of(0)) own{};
    if (has_loop) own = adder.share_of(group.row);
    adder.add_edges(matrix, group.begin, group.end);
    adder.add_if(adder.subwarp() == 0 && loop != 0, own, loop);
  }
  T* const y = static_cast<T*>(job.dense) + int64_t{group.row} * width;
  const auto of_all_subwarps = [&](int column) {
    const auto copies = Pack<W, kSubwarps>::load(sums + column * kSubwarps);
    return (copies[0] + copies[1]) + (copies[2] + copies[3]);
  };
  const Finish<T, kAffine> finish{epilogue};
  finish_row<W>(reduction, matrix.indptr, group, of_all_subwarps, [&](int column, W sum) {
    W result[] = {sum};
    finish(result, scale, finish.template load<1>(int64_t{group.row} * width + column, column));
    Pack<T, 1>::of(result).stream(y + column);
  });
}

template <int kPerLane, class T, class Index>
void multiply(const Context& context, const Job& job, const Epilogue& epilogue, const Kept<T, Index>& kept,
              const Groups& groups, const FormSettings& settings) {
  constexpr int kSize = kSubwarpLanes * kPerLane;
  const int per_row = ceil_div(kept.k, kSize);
  const Buffer<T> values(context, kept.rows * per_row * kSize);
  const Buffer<Index> columns(context, values.size());
  const Records<T, Index, kPerLane> records{values.data(), columns.data(), per_row};
  Grid grid = grid_of_warps(ceil_div(kept.rows * kSize, kWarpLanes));
  grid.tiles = per_row;
  launch(context, sort_by_bank<T, Index, kPerLane>, grid, kept, records);

  const auto kernel = epilogue.is_affine() ? spgemm<T, Index, kPerLane, true> : spgemm<T, Index, kPerLane, false>;
  grid = grid_of_warps(groups.list.size(), settings.threads_per_block, kSubwarps * kept.width * sizeof(Wide<T>));
  allow_shared_memory(context, kernel, grid);
  with_reduction<Wide<T>>(context, groups, 1, kept.width, [&](const auto& reduction) {
    launch(context, kernel, grid, job, records, groups.list.data(), groups.list.size(), reduction, epilogue);
  });
}

}  // namespace

void spgemm_cuda(const Context& context, const Job& job, const Epilogue& epilogue, const Groups& groups,
                 const FormSettings& settings) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index>& kept) {
    if constexpr (sizeof(T) < 8 && sizeof(Index) == 1) {
      const int per_lane = entries_per_lane(job.sparse.dtype, kept.width, kept.k);
      if (per_lane == 1) return multiply<1>(context, job, epilogue, kept, groups, settings);
      if (per_lane == 2) return multiply<2>(context, job, epilogue, kept, groups, settings);
    }
    multiply<4>(context, job, epilogue, kept, groups, settings);
  });
}

}  // namespace gcnrt::maxk
