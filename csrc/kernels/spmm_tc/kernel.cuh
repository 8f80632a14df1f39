// The kernel of spmm_tc, for either engine's sums of a window.
#pragma once

#include "common/write_result.cuh"
#include "kernels/spmm_tc/fragments.cuh"

namespace gcnrt {

struct Work {
  const BlockStart* starts;
  const Piece* pieces;
  const int* stages;
  bool tma;
};

// A window's rows and their factors. Lane i holds places i and i + 32, and lends them to the lanes that need them.
struct WindowRows {
  int rows[2];
  float scales[2], self_weights[2];

  __device__ void load_rows(const TileView& tiles, int window, int row_count) {
#pragma unroll
    for (int half = 0; half < 2; ++half) rows[half] = tiles.row_at(window, half * 32 + threadIdx.x % 32, row_count);
  }

  __device__ void load_factors(const Epilogue& epilogue) {
    const auto* const row_scale = static_cast<const float*>(epilogue.row_scale);
    const auto* const self_weight = static_cast<const float*>(epilogue.self_weight);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales[half] = row_scale && rows[half] >= 0 ? row_scale[rows[half]] : 1;
      self_weights[half] = self_weight && rows[half] >= 0 ? self_weight[rows[half]] : 0;
    }
  }
};

template <class Spmm, class Value>
__device__ Value borrow(const Value (&held)[2], int row) {
  return __shfl_sync(kWholeWarp, held[row / (Spmm::kRows / 2)], Spmm::place(row));
}

// Calls body(row, quad) for each of a lane's quads.
template <class Spmm, class Body>
__device__ void each_quad(const Body& body) {
#pragma unroll
  for (int i = 0; i < Spmm::kRows * Spmm::kQuads; ++i) body(i / Spmm::kQuads, i % Spmm::kQuads);
}

template <class Spmm, bool kAffine, class T = typename Spmm::Scalar>
__device__ void write_results(Spmm& spmm, const WindowRows& window, const Operands& operands, int first_column) {
  if (operands.epilogue.self_weight) {
    each_quad<Spmm>([&](int row, int quad) {
      const float weight = borrow<Spmm>(window.self_weights, row);
      const int64_t node = borrow<Spmm>(window.rows, row), column = first_column + Spmm::column(quad);
      const T* const own = static_cast<const T*>(operands.x) + node * operands.x_stride + column;
      const auto values = weight != 0 && column < operands.width ? Pack<T, kQuad>::load(own) : Pack<T, kQuad>{};
#pragma unroll
      for (int i = 0; i < kQuad; ++i) spmm.sum(row, quad, i) += weight * wide_element(values, i);
    });
  }
  const Finish<typename Spmm::Result, kAffine> finish{operands.epilogue};
  each_quad<Spmm>([&](int row, int quad) {
    const int node = borrow<Spmm>(window.rows, row);
    const float scale = borrow<Spmm>(window.scales, row);
    float values[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i] = spmm.sum(row, quad, i);
    if (node >= 0) write_result(finish, operands, node, first_column + Spmm::column(quad), scale, values);
  });
}

template <class Spmm>
__device__ void write_carry(Spmm& spmm, float* slot, const Operands& operands, int first_column) {
  each_quad<Spmm>([&](int row, int quad) {
    const int column = first_column + Spmm::column(quad);
    if (column >= operands.carry.stride) return;
    *reinterpret_cast<float4*>(slot + Spmm::place(row) * operands.carry.stride + column) = {
        spmm.sum(row, quad, 0), spmm.sum(row, quad, 1), spmm.sum(row, quad, 2), spmm.sum(row, quad, 3)};
  });
}

// Columns past the width hold whatever shared memory did, and do not count.
template <class Spmm>
__device__ bool is_finite(Spmm& spmm, int columns_left) {
  float probes[Spmm::kQuads] = {};
  each_quad<Spmm>([&](int row, int quad) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) probes[quad] += spmm.sum(row, quad, i) * 0.0f;
  });
  bool finite = true;
#pragma unroll
  for (int quad = 0; quad < Spmm::kQuads; ++quad) finite &= probes[quad] == 0 || Spmm::column(quad) >= columns_left;
  return finite;
}

template <class Spmm, bool kAffine, class T = typename Spmm::Scalar>
__device__ __noinline__ void sum_by_edges(const TileView& tiles, const Operands& operands, Piece piece,
                                          int first_column) {
#pragma unroll 1
  for (int i = 0; i < Spmm::kRows * Spmm::kQuads; ++i) {
    sum_quad_by_edges<T, typename Spmm::Result, kAffine>(tiles, operands, piece, Spmm::place(i / Spmm::kQuads),
                                                         first_column + Spmm::column(i % Spmm::kQuads));
  }
}

// What a piece needs from memory is asked for a piece ahead: so few warps are resident that no other would hide it.
template <class Spmm, bool kAffine, class T = typename Spmm::Scalar>
__device__ void consume(const TileView& tiles, const Piece* pieces, int count, const Operands& operands, Ring& ring,
                        int first_column) {
  Piece next = pieces[0];
  WindowRows upcoming;
  upcoming.load_rows(tiles, next.window, operands.rows);
  for (int index = 0; index < count; ++index) {
    const Piece piece = next;
    WindowRows window = upcoming;
    next = pieces[min(index + 1, count - 1)];
    window.load_factors(operands.epilogue);
    Spmm spmm;
    for (int stage = 0; stage < piece.stages; ++stage) spmm.add_stage(ring, tiles.column_scale);
    spmm.finish();
    upcoming.load_rows(tiles, next.window, operands.rows);
    const bool finite = is_finite(spmm, operands.width - first_column);
    if (piece.slot == Piece::kFinal) {
      write_results<Spmm, kAffine>(spmm, window, operands, first_column);
    } else {
      write_carry(spmm, tiles.carry + piece.slot * kWindowRows * operands.carry.stride, operands, first_column);
    }
    if (!finite) sum_by_edges<Spmm, kAffine>(tiles, operands, piece, first_column);
    __syncwarp();
  }
}

// Persistent: a block goes through all its pieces, for one tile of columns. Its last warp is the producer.
template <class Spmm, bool kAffine, class T = typename Spmm::Scalar>
__global__ void __maxnreg__(Spmm::shape(0).registers())
    spmm_tc(const __grid_constant__ TileView tiles, Work work, const __grid_constant__ Operands operands) {
  extern __shared__ __align__(128) char shared[];
  const BlockShape shape = Spmm::shape(operands.width);
  const int warp = threadIdx.x / kWarpLanes, consumers = shape.consumers(), tile_columns = shape.columns();
  Ring ring(shared, shape);
  if (threadIdx.x == 0) {
    Ring stages = ring;
    for (int stage = 0; stage < shape.ring_stages(); ++stage, stages.advance()) {
      stages.header().filled.init(Producer::arrivals(work.tma));
      stages.header().drained.init(consumers * kWarpLanes);
    }
    ptx::publish_barriers();
  }
  __syncthreads();
  await_previous_kernel();

  const BlockStart begin = work.starts[blockIdx.x], end = work.starts[blockIdx.x + 1];
  const int column = blockIdx.y * tile_columns;
  if (warp == consumers) {
    const int bytes = round_up(min(tile_columns, operands.width - column) * sizeof(T), kPackBytes);
    const RowSlice x{static_cast<const char*>(operands.x) + column * sizeof(T), int(operands.x_stride * sizeof(T)),
                     bytes};
    Producer(tiles, ring, work.tma).feed(work.stages + begin.stage, end.stage - begin.stage, x);
    ptx::wait_for_copies();
  } else {
    consume<Spmm, kAffine>(tiles, work.pieces + begin.piece, end.piece - begin.piece, operands, ring, column);
  }
}

template <class Spmm, class T = typename Spmm::Scalar>
void launch_tiles(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  bool tma) {
  const auto kernel = operands.epilogue.is_affine() ? spmm_tc<Spmm, true> : spmm_tc<Spmm, false>;
  check(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, Spmm::shape(INT32_MAX).shared_bytes()));
  const BlockShape shape = Spmm::shape(operands.width);
  const Grid grid{plan.starts.size() - 1, (shape.consumers() + 1) * kWarpLanes,
                  ceil_div(operands.width, shape.columns()), size_t(shape.shared_bytes())};
  tma = tma && gpu::runs_hopper_code(context.device);
  launch(context, kernel, grid, tiles, Work{plan.starts.data(), plan.pieces.data(), plan.stages.data(), tma}, operands);
}

// Calls run<T, kTerms, kWeighted>().
template <class Run>
void with_terms(const TileView& tiles, const Operands& operands, bool allow_tf32, const Run& run) {
  const auto with = [&]<class T, int kTerms>() {
    tiles.values ? run.template operator()<T, kTerms, true>() : run.template operator()<T, kTerms, false>();
  };
  if (operands.dtype == DType::kBFloat16) return with.template operator()<BFloat16, 1>();
  if (operands.dtype == DType::kFloat16) return with.template operator()<Half, 2>();
  allow_tf32 ? with.template operator()<float, 2>() : with.template operator()<float, 3>();
}

}  // namespace gcnrt
