// The kernel of spmm_tc, for any WindowProduct.
#pragma once

#include "common/write_result.cuh"
#include "kernels/spmm_tc/product.cuh"

namespace gcnrt {

struct Work {
  const BlockStart* starts;
  const Piece* pieces;
  const int* stages;
  bool bulk_copy;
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

template <class Product, class Value>
__device__ Value borrow(const Value (&held)[2], int row) {
  return __shfl_sync(kWholeWarp, held[row / (Product::kRows / 2)], Product::place(row));
}

// Calls body(row, quad) for each of a lane's quads.
template <class Product, class Body>
__device__ void each_quad(const Body& body) {
#pragma unroll
  for (int i = 0; i < Product::kRows * Product::kQuads; ++i) body(i / Product::kQuads, i % Product::kQuads);
}

template <class Product, bool kAffine, class T = typename Product::Scalar>
__device__ void write_results(Product& product, const WindowRows& window, const Operands& operands, int first_column) {
  if (operands.epilogue.self_weight) {
    each_quad<Product>([&](int row, int quad) {
      const float weight = borrow<Product>(window.self_weights, row);
      const int64_t node = borrow<Product>(window.rows, row), column = first_column + Product::column(quad);
      const T* const own = static_cast<const T*>(operands.x) + node * operands.x_stride + column;
      const auto values = weight != 0 && column < operands.width ? Pack<T, kQuad>::load(own) : Pack<T, kQuad>{};
#pragma unroll
      for (int i = 0; i < kQuad; ++i) product.sum(row, quad, i) += weight * wide_element(values, i);
    });
  }
  const Finish<typename Product::Result, kAffine> finish{operands.epilogue};
  each_quad<Product>([&](int row, int quad) {
    const int node = borrow<Product>(window.rows, row);
    const float scale = borrow<Product>(window.scales, row);
    float values[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) values[i] = product.sum(row, quad, i);
    if (node >= 0) write_result(finish, operands, node, first_column + Product::column(quad), scale, values);
  });
}

template <class Product>
__device__ void write_carry(Product& product, float* slot, const Operands& operands, int first_column) {
  each_quad<Product>([&](int row, int quad) {
    const int column = first_column + Product::column(quad);
    if (column >= operands.carry.stride) return;
    *reinterpret_cast<float4*>(slot + Product::place(row) * operands.carry.stride + column) = {
        product.sum(row, quad, 0), product.sum(row, quad, 1), product.sum(row, quad, 2), product.sum(row, quad, 3)};
  });
}

// Columns past the width hold whatever shared memory did, and do not count.
template <class Product>
__device__ bool is_finite(Product& product, int columns_left) {
  float probes[Product::kQuads] = {};
  each_quad<Product>([&](int row, int quad) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) probes[quad] += product.sum(row, quad, i) * 0.0f;
  });
  return (probes[0] == 0 || Product::column(0) >= columns_left) &&
         (probes[1] == 0 || Product::column(1) >= columns_left);
}

template <class Product, bool kAffine, class T = typename Product::Scalar>
__device__ __noinline__ void sum_by_edges(const TileView& tiles, const Operands& operands, Piece piece,
                                          int first_column) {
#pragma unroll 1
  for (int i = 0; i < Product::kRows * Product::kQuads; ++i) {
    sum_quad_by_edges<T, typename Product::Result, kAffine>(tiles, operands, piece, Product::place(i / Product::kQuads),
                                                            first_column + Product::column(i % Product::kQuads));
  }
}

// What a piece needs from memory is asked for a piece ahead: so few warps are resident that no other would hide it.
template <class Product, bool kAffine, class T = typename Product::Scalar>
__device__ void consume(const TileView& tiles, const Piece* pieces, int count, const Operands& operands, Ring& ring,
                        int first_column) {
  const int first_byte = threadIdx.x / kWarpLanes * kColumnsPerConsumer * sizeof(T);
  Piece next = pieces[0];
  WindowRows upcoming;
  upcoming.load_rows(tiles, next.window, operands.rows);
  for (int index = 0; index < count; ++index) {
    const Piece piece = next;
    WindowRows window = upcoming;
    next = pieces[min(index + 1, count - 1)];
    window.load_factors(operands.epilogue);
    Product product;
    for (int stage = 0; stage < piece.stages; ++stage) product.add_stage(ring, first_byte, tiles);
    product.finish();
    upcoming.load_rows(tiles, next.window, operands.rows);
    const bool finite = is_finite(product, operands.width - first_column);
    if (piece.slot == Piece::kFinal) {
      write_results<Product, kAffine>(product, window, operands, first_column);
    } else {
      write_carry(product, tiles.carry + piece.slot * kWindowRows * operands.carry.stride, operands, first_column);
    }
    if (!finite) sum_by_edges<Product, kAffine>(tiles, operands, piece, first_column);
    __syncwarp();
  }
}

// Persistent: a block goes through all its pieces, for one tile of columns. Its last warp is the producer.
template <class Product, bool kAffine, class T = typename Product::Scalar>
__global__ void __maxnreg__(Product::kRegisters)
    spmm_tc(const __grid_constant__ TileView tiles, Work work, const __grid_constant__ Operands operands) {
  extern __shared__ __align__(16) char shared[];
  const int warp = threadIdx.x / kWarpLanes, consumers = blockDim.x / kWarpLanes - 1;
  const int tile_columns = consumers * kColumnsPerConsumer;
  Ring ring(shared, tile_columns * sizeof(T));
  if (threadIdx.x == 0) {
    Ring stages = ring;
    for (int stage = 0; stage < kRingStages; ++stage, stages.advance()) {
      stages.header().filled.init(Producer::arrivals(work.bulk_copy));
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
    const RowSlice x{static_cast<const char*>(operands.x) + column * sizeof(T), operands.x_stride * int(sizeof(T)),
                     bytes};
    Producer(tiles, ring, work.bulk_copy).feed(work.stages + begin.stage, end.stage - begin.stage, x);
    ptx::wait_for_copies();
  } else {
    consume<Product, kAffine>(tiles, work.pieces + begin.piece, end.piece - begin.piece, operands, ring,
                              column + warp * kColumnsPerConsumer);
  }
}

template <class Product, class T = typename Product::Scalar>
void launch_tiles(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  bool bulk_copy) {
  const auto shared_bytes = [](int consumers) {
    return size_t{kRingStages} * Ring::stage_bytes(consumers * kColumnsPerConsumer * sizeof(T));
  };
  const auto kernel = operands.epilogue.is_affine() ? spmm_tc<Product, true> : spmm_tc<Product, false>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes(kMostConsumers)));
  const int consumers = consumer_warps(operands.width);
  const Grid grid{plan.starts.size() - 1, (consumers + 1) * kWarpLanes,
                  ceil_div(operands.width, consumers * kColumnsPerConsumer), shared_bytes(consumers)};
  bulk_copy = bulk_copy && gpu::runs_hopper_code(context.device);
  launch(context, kernel, grid, tiles, Work{plan.starts.data(), plan.pieces.data(), plan.stages.data(), bulk_copy},
         operands);
}

}  // namespace gcnrt
