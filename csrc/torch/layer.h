// A linear map and an aggregation in one call each way, because on small graphs the host is the bottleneck.
#pragma once

#include "torch/primitives.h"

namespace gcnrt {

// aggregate(x) @ weight.T + bias, in the order asked for. Also returns the product's input if that is not x.
std::pair<at::Tensor, OptionalTensor> project_and_aggregate(const Graph& graph, const at::Tensor& x,
                                                            const at::Tensor& weight, const OptionalTensor& bias,
                                                            bool aggregate_first, const Choice& choice);

// The gradients of x, the weight and the bias, where wanted. If the layer is defined in the other order, the rows that
// no edge uses are kept from the weight's.
std::array<OptionalTensor, 3> project_and_aggregate_backward(const Graph& graph, const at::Tensor& gradient,
                                                             const at::Tensor& product_input, const at::Tensor& weight,
                                                             bool aggregate_first, bool is_reordered,
                                                             std::array<bool, 3> wanted, const Choice& choice);

// Mends result = left.T @ right in place, where a row that no edge uses has made it NaN. Each row of `left` holds
// `slots` of the direction's rows, from `first_row` on.
void leave_out_unused_rows(const Graph& graph, Direction direction, const at::Tensor& left, const at::Tensor& right,
                           const at::Tensor& result, int64_t first_row = 0, int64_t slots = 1);

// Bool [rows, 1]: the direction's rows that have no edge. Nothing if there is known to be none.
OptionalTensor unused_rows(const Graph& graph, Direction direction);

}  // namespace gcnrt
