#include "common/for_each.h"
#include "common/row_sum.cuh"
#include "kernels/mx/codes.cuh"
#include "kernels/mx/gather.h"
#include "kernels/sag/split_rows.cuh"

namespace gcnrt::mx {
namespace {

// A tile of float32 sums whose slices are 16 bytes of low-precision elements, so that RowSum can join and write them.
template <Element kElement, int kInFlightCount>
struct LowPrecisionTile : Tile<float, kPackBytes / Format{kElement}.element_bytes(), 1, kInFlightCount> {
  static constexpr bool kScaled = Format{kElement}.is_scaled();
  static constexpr int kBytes = Format{kElement}.element_bytes(), kPerWord = 4 / kBytes;
  static constexpr int kRegisters = registers_for_gather(kInFlightCount);

  using Slice = Pack<uint32_t, 4>;

  // A lane past the width reads the last columns again, which spares a test per load.
  struct Reader {
    const char* codes;
    const float* scales;
    int row_bytes, scale_bytes;  // From one row to the next.

    __device__ Reader(const RowGroup& row_group, const LowPrecisionRows& rows, const Operands& operands)
        : row_bytes(settled(operands.x_stride * kBytes)),
          scale_bytes(settled(rows.format.scale_columns(operands.width) * sizeof(float))) {
      const int first = min(LowPrecisionTile::column(row_group, 0), (operands.width - 1) & -LowPrecisionTile::kPack);
      codes = settled(static_cast<const char*>(operands.x) + first * kBytes);
      scales = kScaled ? settled(rows.scales + (first >> rows.format.column_shift())) : nullptr;
    }

    __device__ Slice slice(int row) const { return Slice::load(settled(row_address(codes, row, row_bytes))); }

    __device__ float scale(int row) const {
      return kScaled ? *reinterpret_cast<const float*>(settled(row_address(scales, row, scale_bytes))) : 1;
    }
  };

  __device__ static void add(typename LowPrecisionTile::Sums& sums, float factor, const Slice& slice) {
    LowPrecisionTile::each(
        [&](int, int i) { sums[0][i] += factor * widen_one<kElement>(slice[i / kPerWord], i % kPerWord); });
  }
};

// Widening the elements makes this loop bound by its instructions, where that of wide rows is bound by L2. So whole
// batches have a loop without predicates, and one for graphs without values.
template <class Tile, bool kWeighted>
__device__ void add_edges(const SparseRows& matrix, int first, int left, int step, const typename Tile::Reader& x,
                          typename Tile::Sums& sums) {
  constexpr int kBatch = Tile::kInFlight;
  const int* indices = matrix.indices + first;
  const float* values = static_cast<const float*>(matrix.values) + first;
  int neighbours[kBatch] = {};
  typename Tile::Slice slices[kBatch] = {};
  float scales[kBatch] = {}, weights[kBatch] = {};
  const auto each_edge = [&](int count, const auto& body) {
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      if (u < count) body(u);
    }
  };
  const auto find = [&](int u) { neighbours[u] = indices[u]; };
  const auto load = [&](int u) {
    slices[u] = x.slice(neighbours[u]);
    scales[u] = x.scale(neighbours[u]);
    weights[u] = kWeighted ? values[u] : 1;
  };
  const auto add = [&](int u) { Tile::add(sums, weights[u] * scales[u], slices[u]); };
  const auto load_batch = [&] {
    each_edge(kBatch, load);
    indices += step, values += step, left -= step;
    each_edge(left, find);
  };
  each_edge(left, find);
  if (left >= kBatch) {  // The loop ends on the loads, for the reason that RowSum gives.
    load_batch();
#pragma unroll 1
    while (left >= kBatch) {
      each_edge(kBatch, add);
      load_batch();
    }
    each_edge(kBatch, add);
  }
  each_edge(min(left, kBatch - 1), load);
  each_edge(min(left, kBatch - 1), add);
}

// One row group sums one neighbour group, or without groups one whole row, over one tile of columns.
template <class Tile, bool kAffine>
__global__ void __maxnreg__(Tile::kRegisters)
    gather_rows(SparseRows matrix, const Group* groups, unsigned count, SplitRowReduction reduction,
                LowPrecisionRows rows, const float* edge_scales, Operands operands, RowGroup row_group) {
  using Reader = typename Tile::Reader;
  await_previous_kernel();
  const int item = row_group.item(0);
  if (row_group.item(0) >= count) return;
  // Field by field: the four registers of one load would be spilled together.
  const int* const begin = settled(groups ? &groups[item].begin : matrix.indptr + item);
  const int* const end = settled(groups ? &groups[item].end : matrix.indptr + item + 1);
  const Group group{groups ? groups[item].row : item, *begin, *end, groups ? groups[item].slot : Group::kNone};
  if (group.row == Group::kNone) return;
  const bool split = group.slot != Group::kNone;
  const Reader x(row_group, {rows.format, edge_scales}, operands);
  RowSum<Tile, Reducer::kSum, kAffine> sum(row_group, operands, x, group.row);
  if (!split || group.begin == matrix.indptr[group.row]) {
    const float* const self_weight = static_cast<const float*>(operands.epilogue.self_weight);
    if (self_weight && row_group.subwarp() == 0 && self_weight[group.row] != 0) {
      const Reader own(row_group, rows, operands);
      Tile::add(sum.sums(), self_weight[group.row] * own.scale(group.row), own.slice(group.row));
    }
    sum.add_carry();
  }
  const int first = group.begin + row_group.subwarp() * Tile::kInFlight, step = row_group.subwarps * Tile::kInFlight;
  if (matrix.values) {
    add_edges<Tile, true>(matrix, first, group.end - first, step, x, sum.sums());
  } else {
    add_edges<Tile, false>(matrix, first, group.end - first, step, x, sum.sums());
  }
  sum.join_subwarps();
  // The group is read again: keeping it would cost registers that the loop needs.
  if (split && !reduce_split_row<Tile>(row_group, reduction, matrix.indptr, *settled(groups + row_group.item(0)), sum))
    return;
  sum.write(false);
}

template <Element kElement, class Function>
void with_tile_for(int in_flight, const Function& function) {
  if (in_flight == 4) return function(LowPrecisionTile<kElement, 4>{});
  function(LowPrecisionTile<kElement, 8>{});
}

}  // namespace

Buffer<float> scales_times(const Context& context, const LowPrecisionRows& rows, const Operands& operands,
                           const void* factors) {
  const int per_row = rows.format.scale_columns(operands.width);
  const float *const scales = rows.scales, *const by = static_cast<const float*>(factors);
  return tabulate<float>(context, int64_t{operands.x_rows} * per_row,
                         [=] GCNRT_HD(int64_t i) { return scales[i] * by[per_row == 1 ? i : i / per_row]; });
}

void gather_cuda(const Context& context, const SparseRows& matrix, const Groups* groups, const LowPrecisionRows& rows,
                 const float* edge_scales, const Operands& operands, const Settings& settings) {
  const RowGroup row_group(settings);
  const auto start = [&]<class Tile>(Tile) {
    const int64_t count = groups ? groups->list.size() : operands.rows;
    const Grid grid = row_group.grid<Tile>(count, operands.width);
    const auto kernel = operands.epilogue.is_affine() ? gather_rows<Tile, true> : gather_rows<Tile, false>;
    const auto run = [&](const SplitRowReduction& reduction) {
      launch(context, kernel, grid, matrix, groups ? groups->list.data() : nullptr, count, reduction, rows, edge_scales,
             operands, row_group);
    };
    groups ? with_reduction<float>(context, *groups, grid.tiles, Tile::kPerLane * row_group.lanes, run) : run({});
  };
  const Element element = rows.format.element;
  const int in_flight = settings.row_group.in_flight;
  if (element == Element::kInt8) return with_tile_for<Element::kInt8>(in_flight, start);
  if (element == Element::kE4M3) return with_tile_for<Element::kE4M3>(in_flight, start);
  if (element == Element::kE5M2) return with_tile_for<Element::kE5M2>(in_flight, start);
  with_tile_for<Element::kBFloat16>(in_flight, start);
}

}  // namespace gcnrt::mx
