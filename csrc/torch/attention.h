// Attention on tensors, with its arguments checked, and a whole GAT layer around it. Neither knows of autograd.
#pragma once

#include "kernels/attention/attention.h"
#include "torch/heads.h"

namespace gcnrt {

struct Scoring {
  Score score;
  double scale, slope, dropout;
  bool self_loops;
};

// A seed is one int64 on the graph's device, and is needed if there is dropout.
Dropout checked_dropout(const OptionalTensor& seed, double rate, c10::Device device);

// Runs one pass. The backward passes must come in their order. `by_seat`, an empty Wide [0, heads * width], is
// replaced by rows that add up to the vector's gradient.
void run_attention(const Context& context, const Graph& graph, const AttentionCall& call, bool self_loops,
                   const Choice& choice, at::Tensor* by_seat = nullptr);

}  // namespace gcnrt
