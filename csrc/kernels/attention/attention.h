// Score, softmax and weighted sum in one pass, with nothing kept for an edge:
//
//     y[t] = sum over the edges e from s to t of dropout(softmax(score(e))) * (value[s] + edge_value[e]) + bias
//
// The backward passes work the weights out again from two numbers for each target and head.
#pragma once

#include "common/settings.h"
#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

// With q = query[t] and k = key[s] + edge_key[e]:
enum class Score {
  kAdditive,  // leaky_relu(q + k), where these are one Wide number for each head.
  kGatv2,     // vector . leaky_relu(q + k)
  kDot,       // scale * q . k
};

// A constant in both Wide types. The GPU converts slowly, and its compiler would repeat that at every edge.
struct Constant {
  double exact;
  float rounded;

  Constant(double value) : exact(value), rounded(value) {}

  template <class W>
  GCNRT_HD W as() const {
    return sizeof(W) == sizeof(double) ? W(exact) : W(rounded);
  }
};

// Whether an edge is dropped follows from its number, so that every pass agrees.
struct Dropout {
  const int64_t* seed = nullptr;  // Null for no dropout. It lives on the device, where a replayed graph renews it.
  uint64_t threshold = 0;         // Out of 2^32.
  Constant gain = 1;

  Dropout() = default;
  Dropout(const int64_t* seed, double rate)
      : seed(seed), threshold(rate * 0x1p32), gain(rate < 1 ? 1 / (1 - rate) : 0) {}

  template <class W>
  GCNRT_HD W factor(int edge, int head) const {
    return (scramble(*seed ^ (uint64_t(head) << 32 | uint32_t(edge)) * 0x2545f4914f6cdd1d) >> 32) < threshold
               ? 0
               : gain.as<W>();
  }
};

// On the GPU, heads that have columns are aligned and padded as GpuLane::load needs. Results are contiguous.
struct Attention {
  RowShape shape;
  Score score = Score::kDot;
  Heads query, key, value;
  Heads edge_key, edge_value;  // Null for none.
  Heads vector;                // Wide, contiguous, one row.
  Constant scale = 1, slope = 0;
  Dropout dropout;
  void* statistics = nullptr;  // Wide [targets, heads, 2]: the largest score, and the inverse of the denominator.

  bool is_by_edge() const { return edge_key.data || edge_value.data || dropout.seed; }
  // Whether the quicker form of the passes serves. In GATv2's, one load gives both the key and the value.
  bool is_plain() const { return !is_by_edge() && (score != Score::kGatv2 || key == value); }
};

struct AttentionResult {
  Heads y;
  Heads bias;  // Wide, one row; null for none.
};

// GAT's query and key, as each head's product with a vector. Both are Wide, contiguous, one row.
struct Projection {
  Heads to_query, to_key;
};

struct AttentionGradients {
  Heads grad_y;                // Given, and laid out like the values.
  void* records = nullptr;     // Wide [targets, heads, 4]: what the pass over targets leaves for that over sources.
  Heads query, key, value;     // Without a key, its gradient is added to the value's.
  Heads edge_key, edge_value;  // Null unless wanted. Skipped edges are not written.
  Heads vector;                // Wide [seats, heads, width], to be summed over the seats; null unless wanted.
  Projection projection;       // If set, the query's and the key's gradients also flow into the value's.
};

enum class AttentionPass { kForward, kByTarget, kBySource };

// The traversal's rows are targets, except in kBySource, which must follow kByTarget.
struct AttentionCall {
  AttentionPass pass;
  Attention attention;
  AttentionResult result;
  AttentionGradients gradients;
};

void attention_cpu(const Context& context, const AttentionCall& call, const Traversal& traversal);
void attention_cuda(const Context& context, const AttentionCall& call, const Traversal& traversal,
                    const Settings& settings);

// Fills Wide [edges, heads] with the factors that the passes apply.
void dropout_factors(const Context& context, const Dropout& dropout, DType dtype, int edges, int heads, void* factors);

}  // namespace gcnrt
