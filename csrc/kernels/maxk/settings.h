// The ways to multiply a graph with sparse features, and what each needs of shared memory.
#pragma once

#include "common/settings.h"
#include "common/shared_memory.h"
#include "kernels/maxk/cbsr.h"

namespace gcnrt::maxk {

enum class Form {
  kSpgemm,   // Forward: row-wise products, summed in shared memory.
  kPull,     // Backward: each source gathers its kept columns from its targets' rows.
  kPush,     // Backward: outer products. A target's row waits in shared memory, and each edge adds atomically.
  kWindows,  // Backward: the same with a window of rows, so that a source adds once for all its edges into them.
  kDense,    // Either way: the ordinary aggregation, on whole rows.
};

// A warp takes a group, or with kWindows a block does. `kernel` is the family whose plan is like the form's.
struct FormSettings : Settings {
  Form form = Form::kDense;
  bool vector_atomics = false;  // kPush, kWindows: Hopper's 16-byte additions.
  int window_rows = 0;

  bool operator==(const FormSettings&) const = default;
};

// What a block may ask for: as much as every GPU since Ampere gives, or what an older one does.
constexpr int most_shared_bytes(int capability) { return lesser(99 << 10, shared_limit(capability)); }

// kSpgemm: a warp is this many sub-warps, each with its own copy of the row's sums.
inline constexpr int kSubwarps = 4, kSubwarpLanes = kWarpLanes / kSubwarps;

// kSpgemm: the entries that a lane takes of one neighbour at a time. Rare types have one form, to save build time.
constexpr int entries_per_lane(DType dtype, int width, int k) {
  return dtype == DType::kFloat64 || width > kByteColumns || k > 2 * kSubwarpLanes ? 4 : ceil_div(k, kSubwarpLanes);
}

constexpr int wide_row_bytes(DType dtype, int width) { return width * element_bytes(wide_type(dtype)); }

}  // namespace gcnrt::maxk
