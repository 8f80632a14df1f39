// How threads divide a row: lanes across its columns, sub-warps across its edges. See RowGroupShape.
#pragma once

#include "common/epilogue.h"
#include "common/launch.cuh"
#include "common/settings.h"

namespace gcnrt {

// The value, hidden from the optimiser, which would otherwise work it out afresh under each load's predicate.
__device__ inline int settled(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class T>
__device__ const T* settled(const T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// One instruction, where the compiler would spend four.
__device__ inline const char* row_address(const void* start, int row, int row_bytes) {
  const char* result;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(result) : "r"(row), "r"(row_bytes), "l"(start));
  return result;
}

// The part of a RowGroupShape that is known only at run time.
struct RowGroup {
  int lanes, subwarps, threads, per_block, rounds;
  int lane_bits, row_group_bits;

  explicit RowGroup(const Settings& settings)
      : lanes(settings.row_group.lanes),
        subwarps(settings.row_group.subwarps),
        threads(lanes * subwarps),
        per_block(settings.threads_per_block / threads),
        rounds(settings.rounds),
        lane_bits(ceil_log2(lanes)),
        row_group_bits(ceil_log2(threads)) {}

  __device__ int lane() const { return threadIdx.x & (lanes - 1); }
  __device__ int member() const { return threadIdx.x & (threads - 1); }
  __device__ int subwarp() const { return member() >> lane_bits; }
  __device__ unsigned mask() const {
    return kWholeWarp >> (kWarpLanes - threads) << (threadIdx.x % kWarpLanes - member());
  }

  // The row or group that this row group takes in a round. A block's are consecutive.
  __device__ unsigned item(int round) const {
    return (blockIdx.x * rounds + round) * per_block + (threadIdx.x >> row_group_bits);
  }

  // Column tiles are the slowest dimension, so that one slice of x at a time competes for L2.
  template <class Tile>
  Grid grid(int64_t items, int width) const {
    return {ceil_div(items, per_block * rounds), per_block * threads, ceil_div(width, Tile::kPerLane * lanes)};
  }
};

// The part of a RowGroupShape that is compiled in, and one lane's columns of the block's tile.
template <class T, int kPackSize, int kVectorCount, int kInFlightCount>
struct Tile {
  using Scalar = T;
  static constexpr int kPack = kPackSize, kVectors = kVectorCount, kInFlight = kInFlightCount;
  static constexpr int kPerLane = kPack * kVectors;
  static constexpr int kRegisters = registers_for_sum(sizeof(T), kPerLane, kVectors, kInFlight);
  using Sums = Wide<T>[kVectors][kPack];

  struct Slice {
    Pack<T, kPack> packs[kVectors];
  };

  // One lane's view of a matrix. A lane past the width reads the last columns again, which spares a test per load.
  struct Reader {
    const char* starts[kVectors];
    int row_bytes;

    __device__ Reader(const RowGroup& row_group, const void* matrix, int64_t stride, int width)
        : row_bytes(settled(stride * sizeof(T))) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const int first = min(column(row_group, v), (width - 1) & -kPack);
        starts[v] = settled(static_cast<const char*>(matrix) + first * sizeof(T));
      }
    }

    __device__ const char* address(int row, int vector) const { return row_address(starts[vector], row, row_bytes); }

    // Zeros if not wanted.
    __device__ Slice read_if(bool wanted, int row) const {
      Slice slice{};
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const char* const from = settled(address(row, v));
        if (wanted) slice.packs[v] = Pack<T, kPack>::load(from);
      }
      return slice;
    }

    __device__ Slice operator[](int row) const { return read_if(true, row); }
  };

  __device__ static int column(const RowGroup& row_group, int vector) {
    return (((blockIdx.y * kVectors + vector) << row_group.lane_bits) + row_group.lane()) * kPack;
  }

  // Calls body(vector, element) for each of a lane's columns.
  template <class Body>
  __device__ static void each(const Body& body) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) body(v, i);
    }
  }
};

template <Reducer kReducer>
using ReducerTag = std::integral_constant<Reducer, kReducer>;

// Calls `function(Tile{}, tags...)` for the entry of kLoads that `shape` has.
template <class T, int kPack, const auto& kLoads, size_t kIndex = 0, class Function, class... Tags>
void with_loads(const RowGroupShape& shape, const Function& function, Tags... tags) {
  if constexpr (kIndex == sizeof(kLoads) / sizeof(CompiledLoads)) {
    throw ValueError(
        text("no kernel is compiled for ", shape.vectors, " vectors with ", shape.in_flight, " in flight"));
  } else {
    using Candidate = Tile<T, kPack, kLoads[kIndex].vectors, kLoads[kIndex].in_flight>;
    if (shape.vectors == Candidate::kVectors && shape.in_flight == Candidate::kInFlight)
      return function(Candidate{}, tags...);
    with_loads<T, kPack, kLoads, kIndex + 1>(shape, function, tags...);
  }
}

template <const auto& kPacked, const auto& kUnpacked, class Function, class... Tags>
void with_tile_of(DType dtype, const RowGroupShape& shape, const Function& function, Tags... tags) {
  with_scalar(dtype, [&]<class T>(T) {
    if (shape.packed) return with_loads<T, kPackBytes / sizeof(T), kPacked>(shape, function, tags...);
    with_loads<T, 1, kUnpacked>(shape, function, tags...);
  });
}

// Calls `function(Tile{}, ReducerTag{}, std::bool_constant<kAffine>{})` with what was compiled for these. kMin runs as
// kMax on negated values.
template <class Function>
void with_tile(const Operands& operands, const RowGroupShape& shape, const Function& function) {
  if (operands.reducer == Reducer::kSum) {
    const auto with_sum_tile = [&](auto affine) {
      with_tile_of<kPackedSums, kUnpackedSums>(operands.dtype, shape, function, ReducerTag<Reducer::kSum>{}, affine);
    };
    operands.epilogue.is_affine() ? with_sum_tile(std::true_type{}) : with_sum_tile(std::false_type{});
  } else if (operands.reducer == Reducer::kTied) {
    with_tile_of<kPackedPlain, kUnpackedPlain>(operands.dtype, shape, function, ReducerTag<Reducer::kTied>{},
                                               std::true_type{});
  } else {
    with_tile_of<kPackedPlain, kUnpackedPlain>(operands.dtype, shape, function, ReducerTag<Reducer::kMax>{},
                                               std::true_type{});
  }
}

}  // namespace gcnrt
