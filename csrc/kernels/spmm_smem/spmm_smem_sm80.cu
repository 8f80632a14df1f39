#include "common/row_sum.cuh"
#include "kernels/sag/split_rows.cuh"
#include "kernels/spmm_smem/spmm_smem.h"

namespace gcnrt {
namespace {

struct RangeView {
  const Range* list;
  const Group* groups;
  const int* middles;
  const int* residents;
  int capacity;
};

// One of a warp's 32 edges in flight. A lane loads it, and lends it to the rest of its sub-warp.
struct Edge {
  int code;
  float weight;

  __device__ static Edge at(const SparseRows& matrix, int position, int end) {
    const int weight = ptx::load_or(matrix.values && position < end, static_cast<const int*>(matrix.values) + position,
                                    __float_as_int(1));
    return {ptx::load_or(position < end, matrix.indices + position, kNoNeighbour), __int_as_float(weight)};
  }
};

template <class T, int kLaneCount, int kInFlight, bool kApartly = false>
struct SmemTile : Tile<T, kPackBytes / sizeof(T), 1, kInFlight> {
  static constexpr int kLanes = kLaneCount;
  static constexpr bool kApart = kApartly;
};

// A tile of x's columns, with its resident rows in shared memory.
template <class Tile>
class CachedRows {
  using Slice = Pack<typename Tile::Scalar, Tile::kPack>;
  static constexpr int kLanes = Tile::kLanes, kInFlight = Tile::kInFlight, kRowBytes = kLanes * kPackBytes;

 public:
  const typename Tile::Reader remote;

  // The whole block loads them together.
  __device__ CachedRows(const Operands& operands, char* memory, const int* residents, int count)
      : remote(RowGroup(kLanes, 1), operands.x, operands.x_stride, operands.width),
        zeros_(memory + threadIdx.x % kLanes * kPackBytes) {
    if (threadIdx.x < kLanes) Slice{}.store(zeros_);
    constexpr int kAtOnce = 8;
    const int step = blockDim.x / kLanes;
    for (int first = threadIdx.x / kLanes; first < count; first += kAtOnce * step) {
      int rows[kAtOnce];
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) rows[u] = residents[min(first + u * step, count - 1)];
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        char* const to = zeros_ + (1 + first + u * step) * kRowBytes;
        if (first + u * step < count) ptx::copy_async<kPackBytes>(to, remote.address(rows[u], 0));
      }
    }
  }

  __device__ static void await() { ptx::wait_for_copies(), __syncthreads(); }

  template <int kKind>
  __device__ void add(const Edge& edge, typename Tile::Sums& sums) const {
    constexpr int kCount = kKind == 2 ? 4 : kInFlight;
    add_from<kKind, kCount>(0, edge, sums);
    if constexpr (kCount < kLanes) {
      if (__any_sync(kWholeWarp, threadIdx.x % kLanes >= kCount && edge.code != kNoNeighbour))
        add_from<kKind, kCount>(kCount, edge, sums);
    }
  }

 private:
  template <int kKind, int kCount>
  __device__ void add_from(int first_lane, const Edge& edge, typename Tile::Sums& sums) const {
    Slice slices[kCount];
    bool wanted[kCount];
#pragma unroll
    for (int u = 0; u < kCount; ++u) {
      const int code = __shfl_sync(kWholeWarp, edge.code, first_lane + u, kLanes);
      if constexpr (kKind == 0) {
        const char* const from = row_address(code < 0 ? zeros_ - kRowBytes : remote.starts[0], code,
                                             code < 0 ? -kRowBytes : remote.row_bytes);
        uint4& words = slices[u].units[0];
        asm volatile("ld.L1::no_allocate.v4.b32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                     : "l"(from));
      } else if constexpr (kKind == 1) {
        slices[u] = remote[max(code, 0)].packs[0], wanted[u] = code >= 0;
      } else {
        slices[u] = Slice::load(zeros_ - kRowBytes - code * kRowBytes);
      }
    }
#pragma unroll
    for (int u = 0; u < kCount; ++u) {
      const float weight = __shfl_sync(kWholeWarp, edge.weight, first_lane + u, kLanes);
      Tile::each([&](int v, int i) {
        sums[v][i] = kKind != 1 || wanted[u] ? sums[v][i] + weight * slices[u].wide(i) : sums[v][i];
      });
    }
  }

  char* zeros_;  // This lane's part of the row before the residents, which stands for no neighbour.
};

// Row groups of kSubwarps sub-warps take groups [first, end) in turn. The order of warps is reversed in each round, so
// that none gets the longest every time. A warp stays together, and asks for each batch of edges one batch ahead.
template <class Tile, bool kAffine, int kSubwarps, class Await>
__device__ void sum_groups(const SparseRows& matrix, const Group* groups, const int* middles, int first, int end,
                           const CachedRows<Tile>& x, const SplitRowReduction& reduction, const Operands& operands,
                           const Await& await) {
  const RowGroup row_group(Tile::kLanes, kSubwarps);
  const int seats = blockDim.x / row_group.threads, seat = threadIdx.x / row_group.threads;
  const auto group_of = [&](int round) {
    const bool is_reversed = round % 2 == (kSubwarps > 1);
    const int64_t item = first + int64_t{round} * seats + (is_reversed ? seats - 1 - seat : seat);
    return item < end ? groups[item] : Group{Group::kNone, 0, 0, Group::kNone};
  };
  const auto middle_of = [&](int round) {
    const bool is_reversed = round % 2 == (kSubwarps > 1);
    const int64_t item = first + int64_t{round} * seats + (is_reversed ? seats - 1 - seat : seat);
    return Tile::kApart && item < end ? middles[item] : 0;
  };
  Group group = group_of(0);
  int middle = middle_of(0);
  Edge edge = Edge::at(matrix, group.begin + row_group.member(), Tile::kApart ? middle : group.end);
  await();
#pragma unroll 1
  for (int round = 0; __any_sync(kWholeWarp, group.row != Group::kNone); ++round) {
    const Group next = group_of(round + 1);
    const int next_middle = middle_of(round + 1);
    RowSum<Tile, Reducer::kSum, kAffine> sum(row_group, operands, x.remote, max(group.row, 0));
    if (group.row != Group::kNone) sum.prefetch_self();
    if constexpr (Tile::kApart) {
      Edge near = Edge::at(matrix, middle + row_group.member(), group.end);
#pragma unroll 1
      for (int at = group.begin + row_group.member(); __any_sync(kWholeWarp, edge.code != kNoNeighbour);) {
        const Edge now = edge;
        edge = Edge::at(matrix, at += row_group.threads, middle);
        x.template add<1>(now, sum.sums());
      }
      edge = Edge::at(matrix, next.begin + row_group.member(), next_middle);
#pragma unroll 1
      for (int at = middle + row_group.member(); __any_sync(kWholeWarp, near.code != kNoNeighbour);) {
        const Edge now = near;
        near = Edge::at(matrix, at += row_group.threads, group.end);
        x.template add<2>(now, sum.sums());
      }
      middle = next_middle;
    } else {
      bool is_last = false;
#pragma unroll 1
      for (int left = group.end - group.begin; !is_last;) {
        left -= row_group.threads;
        is_last = __all_sync(kWholeWarp, left <= 0);
        const Edge now = edge;
        edge = Edge::at(matrix, (is_last ? next.begin : group.end - max(left, 0)) + row_group.member(),
                        is_last ? next.end : group.end);
        x.template add<0>(now, sum.sums());
      }
    }
    const bool split = kSubwarps > 1 && group.slot != Group::kNone;
    if (group.row != Group::kNone && (!split || group.end == matrix.indptr[group.row + 1])) sum.add_self();
    sum.join_subwarps();
    if (group.row != Group::kNone &&
        (!split || reduce_split_row<Tile>(row_group, reduction, matrix.indptr, group, sum)))
      sum.write(false);
    group = next;
  }
}

// One block sums one range over one tile of columns.
template <class Tile, bool kAffine>
__global__ void __launch_bounds__(smem_threads(Tile::kInFlight), 1)
    spmm_smem(SparseRows matrix, RangeView ranges, SplitRowReduction reduction, Operands operands) {
  extern __shared__ __align__(128) char shared[];
  await_previous_kernel();
  const Range range = ranges.list[blockIdx.x];
  const CachedRows<Tile> x(operands, shared, ranges.residents + int64_t{blockIdx.x} * ranges.capacity, range.residents);
  sum_groups<Tile, kAffine, kWarpLanes / Tile::kLanes>(matrix, ranges.groups, ranges.middles, range.first,
                                                       range.first_short, x, reduction, operands, [&] { x.await(); });
  sum_groups<Tile, kAffine, 1>(matrix, ranges.groups, ranges.middles, range.first_short, range.end, x, reduction,
                               operands, [] {});
}

template <class Tile>
void launch_ranges(const Context& context, const SparseRows& matrix, const Ranges& ranges, const Operands& operands,
                   int threads) {
  constexpr int kColumns = Tile::kPerLane * Tile::kLanes;
  const auto kernel = operands.epilogue.is_affine() ? spmm_smem<Tile, true> : spmm_smem<Tile, false>;
  const int most_bytes = gpu::describe(context.device).shared_bytes - kReservedSharedBytes;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_bytes));
  const Grid grid{ranges.list.size(), threads, ceil_div(operands.width, kColumns),
                  size_t(ranges.capacity + 1) * Tile::kLanes * kPackBytes};
  const RangeView view{ranges.list.data(), ranges.groups.list.data(), ranges.middles.data(), ranges.residents.data(),
                       ranges.capacity};
  with_reduction<float>(context, ranges.groups, grid.tiles, kColumns, [&](const SplitRowReduction& reduction) {
    launch(context, kernel, grid, matrix, view, reduction, operands);
  });
}

}  // namespace

void spmm_smem_cuda(const Context& context, const SparseRows& matrix, const Ranges& ranges, const Operands& operands,
                    const Settings& settings) {
  with_scalar(operands.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      const RowGroupShape& shape = settings.row_group;
      const auto run = settings.prefetch      ? (shape.lanes == 4       ? launch_ranges<SmemTile<T, 4, 4, true>>
                                                 : shape.in_flight == 4 ? launch_ranges<SmemTile<T, 8, 4, true>>
                                                                        : launch_ranges<SmemTile<T, 8, 8, true>>)
                       : shape.lanes == 4     ? launch_ranges<SmemTile<T, 4, 4>>
                       : shape.in_flight == 4 ? launch_ranges<SmemTile<T, 8, 4>>
                                              : launch_ranges<SmemTile<T, 8, 8>>;
      run(context, matrix, ranges, operands, settings.threads_per_block);
    }
  });
}

}  // namespace gcnrt
