// Kernels that do more at an edge than multiply and add. Each is written once, as a pass over the columns that one
// Lane holds, and runs on either device: lane.cuh and run.cuh are the GPU's half, lane_cpu.h and run_cpu.h the CPU's.
//
// A pass over rows has these members:
//
//   State                           what a row accumulates; `values(lane, f)` calls f on each number in it
//   clear(lane, state)
//   open(lane, row)                 loads what every edge of the row needs
//   fetch(lane, row, visit)         asks for one edge's operands, without using them
//   add(lane, own, loaded, visit, state)
//   merge(lane, state, other)       joins the parts of a split row, always in the same order
//   finish(lane, row, state)        writes the row
//
// One whose edges share work, as attention's do, takes them in batches. It has these instead of `fetch` and `add`:
//
//   Overall                         what is summed over many rows, and starts as zeros
//   fetch(lane, visit, loaded)      leaves `loaded` as it is for a visit that is not wanted
//   add(lane, own, loaded[], visits[], state, overall)
//   leave(lane, seat, overall)      after the last of a seat's rows
//
// A pass over items (edges, or nodes) is called as pass(lane, item).
#pragma once

#include <cfloat>
#include <cmath>

#include "common/scalar.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

inline constexpr int kMostPassThreads = 256;  // In a block. More would leave a thread too few registers.
inline constexpr int kMostHeadWidth = 256;    // For passes that sum across a head's columns at every edge.

// [rows, heads, width] with adjacent columns. A stride, in elements, is zero along a broadcast, and under 2^31 bytes.
struct Heads {
  const void* data = nullptr;
  int row_stride = 0, head_stride = 0;

  bool operator==(const Heads&) const = default;

  template <class T>
  GCNRT_HD const T* at(int row, int head, int column = 0) const {
    const T* start = static_cast<const T*>(data) + (head * head_stride + column);
#ifdef __CUDA_ARCH__
    // One instruction inside a loop over rows, where the compiler would spend five.
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(start) : "r"(row), "r"(row_stride * int(sizeof(T))));
    __builtin_assume(__isGlobal(start));
    return start;
#else
    return start + int64_t{row} * row_stride;
#endif
  }
};

struct RowShape {
  DType dtype = DType::kFloat32;
  int heads = 1, width = 1;

  Heads contiguous(const void* data) const { return {data, heads * width, width}; }
};

// The columns that a GPU lane loads at once where a head's width allows it.
constexpr int pack_columns(DType dtype) { return element_bytes(dtype) == 2 ? 8 : 4; }

// The lanes of a head in a pass that sums across them, if each holds this many packs.
inline int head_lanes(DType dtype, int width, int vectors) {
  return 1 << ceil_log2(ceil_div(width, pack_columns(dtype) * vectors));
}

// The packs to a lane for which such passes are compiled: each type has a form that reaches kMostHeadWidth.
constexpr bool is_compiled(DType dtype, int vectors) {
  return vectors == 1 ? dtype != DType::kFloat64 : vectors == 2 && element_bytes(dtype) > 2;
}

struct Visit {
  bool wanted;  // False for padding and for a skipped loop: the pass must then load nothing and add nothing.
  int neighbour, edge;
};

// Stored at a split row's first slot. The other slots have no parts.
struct alignas(8) SplitRow {
  int row, parts;
};

struct AttentionTiles;  // See kernels/attention_tc/plan.h.

// The rows of a CSR, whole or in neighbour groups.
struct Traversal {
  const int *indptr = nullptr, *neighbours = nullptr;
  const int* edges = nullptr;     // The caller's number for each position; null if the same, or of no interest.
  const Group* groups = nullptr;  // Null for whole rows.
  int items = 0;                  // Groups, or rows.
  int edge_count = 0;
  const SplitRow* split_rows = nullptr;  // For each slot.
  int slots = 0;
  // The first `loops` rows get a loop of their own, numbered from `edge_count`, in place of any that they have.
  int loops = 0;
  int rounds = 1;                         // The consecutive items that one seat takes, in a pass that takes batches.
  const AttentionTiles* tiles = nullptr;  // On the host. If set, the rest describes their remainder.

  GCNRT_HD int seats() const { return ceil_div(items, rounds); }

  GCNRT_HD Group group(int item) const {
    return groups ? groups[item] : Group{item, indptr[item], indptr[item + 1], Group::kNone};
  }

  GCNRT_HD bool adds_loop(const Group& group) const {
    return group.row < loops && (group.slot == Group::kNone || group.begin == indptr[group.row]);
  }

  // The neighbour to pass over, or one that is no node.
  GCNRT_HD int skipped(int row) const { return loops > 0 ? row : -1; }
  GCNRT_HD int degree(int row) const { return indptr[row + 1] - indptr[row]; }
};

template <class Pass>
concept TakesBatches = requires {
  typename Pass::Overall;
};

struct Nothing {};

struct NoOtherParts {
  template <class Parts>
  GCNRT_HD void operator()(const Parts&) const {}
};

template <class Pass>
GCNRT_HD auto zero_overall() {
  if constexpr (TakesBatches<Pass>) {
    return typename Pass::Overall{};
  } else {
    return Nothing{};
  }
}

// Calls body(0), body(1) and so on, with no loop left for the GPU.
template <int kCount, class Body>
GCNRT_HD void unrolled(const Body& body) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (int at = 0; at < kCount; ++at) body(at);
}

template <class W>
inline constexpr W kLargest = std::is_same_v<W, double> ? DBL_MAX : FLT_MAX;

// For arguments that are not positive, where the GPU's quick form errs only in results too small to matter.
template <class W>
GCNRT_HD W exp_of(W value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<W, float>) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(value * float(M_LOG2E)));
  } else {
    value = exp(value);
  }
  return value;
#else
  return std::exp(value);
#endif
}

// A product that is never fused into a later sum, so that every pass that repeats it gets the same bits.
template <class W>
GCNRT_HD W rounded_product(W a, W b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<W, float>) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  return a * b;  // Host code is compiled as ISO C++, in which the compiler fuses nothing.
#endif
}

// Calls add(sums) for a few edges. A pass with `kSumsInRuns` sums those apart first: where a row repeats one value,
// the roundings of a single running sum all go the same way.
template <class Pass, class Add>
GCNRT_HD void add_run(const Pass& pass, const typename Pass::Lane& lane, typename Pass::State& state, const Add& add) {
  if constexpr (requires { Pass::kSumsInRuns; }) {
    typename Pass::State run;
    pass.clear(lane, run);
    add(run);
    pass.merge(lane, state, run);
  } else {
    add(state);
  }
}

}  // namespace gcnrt
