#include "common/row_group.cuh"
#include "kernels/sag/sag.h"

namespace gcnrt {
namespace {

template <class W, int kSize>
__device__ void add_atomically(W* to, int columns_left, bool aligned, const W (&values)[kSize]) {
#if __CUDA_ARCH__ >= 900
  if constexpr (std::is_same_v<W, float> && kSize % 4 == 0) {
    if (aligned) {
#pragma unroll
      for (int i = 0; i < kSize; i += 4) {
        if (i >= columns_left) return;
        atomicAdd(reinterpret_cast<float4*>(to + i), {values[i], values[i + 1], values[i + 2], values[i + 3]});
      }
      return;
    }
  }
#endif
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (i < columns_left) atomicAdd(to + i, values[i]);
  }
}

// One sub-warp scatters a run of consecutive edges. It adds to memory only when the target changes, so edges sorted by
// target cost few atomics.
template <class Tile>
__global__ void __launch_bounds__(1024) sag_push(Push push, int run_length, Operands operands, RowGroup row_group) {
  using W = Wide<typename Tile::Scalar>;
  await_previous_kernel();
  const typename Tile::Reader x(row_group, operands.x, operands.x_stride, operands.width);
  const int64_t begin = int64_t{row_group.item(0)} * run_length,
                end = min(begin + run_length, int64_t{push.edges.count});
  const auto factor = [](const void* factors, int64_t index) {
    return factors ? static_cast<const W*>(factors)[index] : 1;
  };

  int current = -1;
  typename Tile::Sums sums{};
  const auto flush = [&] {
    if (current < 0) return;
    const W scale = factor(push.target_scale, current);
    Tile::each([&](int v, int i) { sums[v][i] *= scale; });
#pragma unroll
    for (int v = 0; v < Tile::kVectors; ++v) {
      const int column = Tile::column(row_group, v);
      add_atomically(static_cast<W*>(push.sums) + int64_t{current} * operands.width + column, operands.width - column,
                     operands.width % 4 == 0, sums[v]);
    }
    Tile::each([&](int v, int i) { sums[v][i] = 0; });
  };

  for (int64_t first = begin; first < end; first += Tile::kInFlight) {
    int targets[Tile::kInFlight];
    W weights[Tile::kInFlight];
    typename Tile::Slice slices[Tile::kInFlight];
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) {
      const int64_t edge = min(first + u, end - 1);
      const int source = max(push.edges.sources[edge], 0);
      targets[u] = first + u < end ? push.edges.targets[edge] : -1;
      weights[u] = factor(push.weights, edge) * factor(push.source_scale, source);
      slices[u] = x[source];
    }
#pragma unroll
    for (int u = 0; u < Tile::kInFlight; ++u) {
      if (targets[u] < 0) continue;
      if (targets[u] != current) flush();
      current = targets[u];
      Tile::each([&](int v, int i) { sums[v][i] += weights[u] * slices[u].packs[v].wide(i); });
    }
  }
  flush();
}

}  // namespace

void sag_push_cuda(const Context& context, const Push& push, const Operands& operands, const Settings& settings) {
  if (operands.x_rows == 0) return;
  const RowGroup row_group(settings);
  with_tile_of<kPackedPlain, kUnpackedPlain>(operands.dtype, settings.row_group, [&]<class Tile>(Tile) {
    const int64_t runs = ceil_div(int64_t{push.edges.count}, settings.group_size);
    launch(context, sag_push<Tile>, row_group.grid<Tile>(runs, operands.width), push, settings.group_size, operands,
           row_group);
  });
}

}  // namespace gcnrt
