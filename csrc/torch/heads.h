// Tensors as the operands of passes (see kernels/edge_pass/edge_pass.h), and the Request of such a pass.
#pragma once

#include "kernels/edge/edge_map.h"
#include "kernels/family/request.h"
#include "torch/graph.h"

namespace gcnrt {

// A view, and the memory behind it.
struct HeldHeads : Heads {
  at::Tensor tensor;
  Bytes copy;
};

// Of a [rows, heads or 1, width] or [rows, heads or 1] tensor: its own memory, if its type and strides allow.
HeldHeads view_heads(const at::Tensor& tensor, at::ScalarType type);

// Whether GpuLane::load can read it.
bool is_packed(const Heads& heads, const RowShape& shape);

// A view that passes over whole heads can read: on the GPU, a padded copy unless the tensor is packed.
HeldHeads packed_heads(const Context& context, const at::Tensor& tensor, at::ScalarType type);

// Checks the device, the type, the number of dimensions and the number of rows. `added` rows follow those of the place.
void check_operand(const char* name, const at::Tensor& tensor, int dimensions, const Graph& graph, Place place,
                   int added = 0);

int rows_at(const Graph& graph, Place place);

RowShape checked_shape(at::ScalarType type, int64_t heads, int64_t width);

// `gathered` counts the operands of this shape that each edge loads from a node.
Request edge_pass_request(Primitive primitive, const RowShape& shape, bool packed, int gathered, const Choice& choice);

}  // namespace gcnrt
