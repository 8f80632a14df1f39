// What one layer asks of the analyzer, and on which graph and device.
#pragma once

#include <compare>
#include <string_view>

#include "common/device.h"
#include "common/operands.h"
#include "common/settings.h"
#include "graph/stats.h"

namespace gcnrt {

inline constexpr int kMostColumns = 1 << 20;

// What the user has fixed. Null and zero leave it to the analyzer.
struct Choice {
  const Family* kernel = nullptr;
  int group_size = 0;
  int threads_per_block = 0;
  bool portable = false;  // Use nothing that only Hopper has.
  bool exact = false;     // Keep float32 accuracy even if torch allows TF32.

  auto operator<=>(const Choice&) const = default;
};

enum class Primitive {
  kAggregate,
  kEdgeOp,
  kEdgeReduction,
  kEdgeSoftmax,
  kAttention,
  kAttentionByTarget,  // The two passes of its gradient.
  kAttentionBySource,
};

// How the rows of a float32 sum are stored, if in less precision than it.
enum class LowPrecision {
  kNone,
  kBFloat16,
  kCodes,         // Eight bits each, and a scale for the row.
  kGroupedCodes,  // Several scales for the row.
};

struct Request {
  int width = 1;  // Of one head.
  DType dtype = DType::kFloat32;
  Reducer reducer = Reducer::kSum;
  bool packed = true;     // See Operands::x_packed.
  bool weighted = false;  // The edges have weights of their own, beyond a scale for each node.
  bool deterministic = false;
  bool allow_tf32 = false;
  Choice choice;
  Primitive primitive = Primitive::kAggregate;
  int heads = 1;
  int gathered = 1;         // The rows of heads x width that each edge loads from its ends.
  bool has_csr = false;     // kEdgeOp: the graph has its CSR, so the edges' order is cheap.
  bool is_by_rows = false;  // Attention whose score is no product of matrices, or that reads something for each edge.
  LowPrecision low_precision = LowPrecision::kNone;

  bool is_low_precision() const { return low_precision != LowPrecision::kNone; }

  // Of one element of x.
  int x_bytes() const {
    return !is_low_precision() ? element_bytes(dtype) : low_precision == LowPrecision::kBFloat16 ? 2 : 1;
  }

  auto operator<=>(const Request&) const = default;
};

struct Problem {
  GraphStats graph;
  Request request;
  Device device;
};

enum class Search {
  kQuick,     // A few likely settings: a graph that is seen once must not wait for its choice.
  kThorough,  // Every setting worth autotuning.
};

const char* primitive_name(Primitive primitive);

// Raises ValueError for a name or a number that can never be right.
Choice make_choice(std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable, bool exact);

}  // namespace gcnrt
