// The fused op `gat`: a whole GAT layer. gcnrt/ops/gat.py has its decomposition.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/as_strided_native.h>

#include "common/errors.h"
#include "kernels/attention/projection.h"
#include "torch/attention.h"
#include "torch/bindings.h"
#include "torch/dense.h"
#include "torch/primitives.h"

namespace gcnrt {
namespace {

// A view of a new tensor, without a trip through the dispatcher.
at::Tensor viewed(const at::Tensor& tensor, at::IntArrayRef sizes, at::IntArrayRef strides, int64_t offset = 0) {
  return at::native::as_strided_tensorimpl(tensor, sizes, strides, offset);
}

// What the two directions share. `scores` is Wide [4, nodes, heads]: the statistics, the queries and the keys.
struct Gat {
  RowShape shape, per_head;
  int nodes;
  at::ScalarType type, wide;
  Bytes to_key, to_query;

  Gat(const Graph& graph, const at::Tensor& x, const at::Tensor& weight, const at::Tensor& att_src,
      const at::Tensor& att_dst)
      : nodes(rows_at(graph, Place::kTarget)), type(x.scalar_type()), wide(wide_scalar_type(type)) {
    check_operand("x", x, 2, graph, Place::kSource);
    check_operand("x", x, 2, graph, Place::kTarget);
    check_device("att_src", att_src, graph.device());
    check_device("att_dst", att_dst, graph.device());
    require(att_src.dim() == 3 && att_src.size(0) == 1 && att_src.sizes() == att_dst.sizes() && weight.dim() == 2 &&
                att_src.numel() == weight.size(0) && att_src.numel() > 0 && att_src.size(2) <= kMostHeadWidth,
            "the attention vectors have shapes ", att_src.sizes(), " and ", att_dst.sizes(),
            ", which do not fit a weight of shape ", weight.sizes());
    shape = checked_shape(type, att_src.size(1), att_src.size(2));
    per_head = {shape.dtype, shape.heads, 1};
    to_key = share_memory(att_src, wide);
    to_query = share_memory(att_dst, wide);
  }

  int columns() const { return shape.heads * shape.width; }
  Projection projection() const { return {shape.contiguous(to_query.data()), shape.contiguous(to_key.data())}; }

  Heads plane(const void* planes, int index) const {
    const int64_t bytes = int64_t{nodes} * shape.heads * element_bytes(wide_type(shape.dtype));
    return per_head.contiguous(static_cast<const std::byte*>(planes) + index * bytes);
  }

  Attention attention(const at::Tensor& values, const at::Tensor& scores, const OptionalTensor& seed,
                      const Scoring& scoring) const {
    Attention attention;
    attention.shape = shape;
    attention.score = Score::kAdditive;
    attention.statistics = const_cast<void*>(scores.const_data_ptr());
    attention.query = plane(attention.statistics, 2);
    attention.key = plane(attention.statistics, 3);
    attention.value =
        RowShape{shape.dtype, shape.heads, int(values.size(1) / shape.heads)}.contiguous(values.const_data_ptr());
    attention.slope = scoring.slope;
    attention.dropout = checked_dropout(seed, scoring.dropout, values.device());
    return attention;
  }
};

// (the result, and for the backward pass the projected features and the scores)
std::array<at::Tensor, 3> gat(const Graph& graph, const Scoring& scoring, const Choice& choice, const at::Tensor& x,
                              const at::Tensor& weight, const at::Tensor& att_src, const at::Tensor& att_dst,
                              const OptionalTensor& seed, TensorEpilogue epilogue) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const Scope scope(graph.device());
  const Context& context = scope.context();
  const Gat layer(graph, x, weight, att_src, att_dst);
  const RowShape& shape = layer.shape;
  check_epilogue(epilogue, {layer.nodes, layer.columns()}, layer.type, graph.device());
  const int padded = context.on_gpu() ? round_up(shape.width, pack_columns(shape.dtype)) : shape.width;
  at::Tensor features = project(x, weight, {}, choice.portable);
  const at::Tensor values =
      padded == shape.width ? features : empty_tensor({layer.nodes, shape.heads * padded}, layer.type, graph.device());
  const at::Tensor scores = empty_tensor({4, layer.nodes, shape.heads}, layer.wide, graph.device());
  AttentionCall call{AttentionPass::kForward, layer.attention(values, scores, seed, scoring), {}, {}};
  const ProjectHeads projection{shape,
                                layer.nodes,
                                shape.contiguous(features.const_data_ptr()),
                                layer.projection(),
                                call.attention.query,
                                call.attention.key,
                                padded == shape.width ? Heads{} : call.attention.value};
  if (!context.on_gpu()) {
    project_heads_cpu(context, projection);
  } else if constexpr (kWithCuda) {
    project_heads_cuda(context, projection);
  }
  features.reset();

  const at::Tensor y = empty_tensor({layer.nodes, layer.columns()}, layer.type, graph.device());
  const Bytes offsets = share_memory(std::exchange(epilogue.bias, {}), layer.wide);
  call.result = {shape.contiguous(y.mutable_data_ptr()), shape.contiguous(offsets.data())};
  run_attention(context, graph, call, scoring.self_loops, choice);
  apply_epilogue(y, epilogue);
  return {y, values, scores};
}

// The gradients of gat's five tensors, the bias and the residual. Those of att_src, att_dst and the bias are Wide.
std::array<OptionalTensor, 7> gat_backward(const Graph& graph, const Scoring& scoring, const Choice& choice,
                                           const at::Tensor& grad_y, const at::Tensor& x, const at::Tensor& weight,
                                           const at::Tensor& att_src, const at::Tensor& att_dst,
                                           const OptionalTensor& seed, const at::Tensor& values,
                                           const at::Tensor& scores, const OptionalTensor& y,
                                           const TensorEpilogue& epilogue, std::array<bool, 7> wanted) {
  const auto [wants_x, wants_weight, wants_src, wants_dst, wants_seed, wants_bias, wants_residual] = wanted;
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const Scope scope(graph.device());
  const Context& context = scope.context();
  const Gat layer(graph, x, weight, att_src, att_dst);
  const RowShape& shape = layer.shape;
  const int64_t columns = layer.columns();
  // A hook on saved tensors may have given these back with other strides.
  const at::Tensor dense_values = dense_as(values, layer.type), dense_scores = dense_as(scores, layer.wide);
  const at::Tensor rows = dense_as(epilogue_backward(grad_y, y, epilogue, false).first, layer.type);
  const HeldHeads grad_heads = packed_heads(
      context, viewed(rows, {layer.nodes, shape.heads, shape.width}, {columns, shape.width, 1}, rows.storage_offset()),
      layer.type);
  const at::Tensor grad_features = empty_tensor({layer.nodes, columns}, layer.type, graph.device());
  const Bytes scratch(context, scores.nbytes() / 4 * 6);  // The records, and the queries' and the keys' gradients.

  AttentionCall call{AttentionPass::kByTarget, layer.attention(dense_values, dense_scores, seed, scoring), {}, {}};
  call.gradients.grad_y = grad_heads;
  call.gradients.records = scratch.data();
  call.gradients.query = layer.plane(scratch.data(), 4);
  call.gradients.key = layer.plane(scratch.data(), 5);
  call.gradients.value = shape.contiguous(grad_features.mutable_data_ptr());
  call.gradients.projection = layer.projection();
  run_attention(context, graph, call, scoring.self_loops, choice);
  call.pass = AttentionPass::kBySource;
  run_attention(context, graph, call, scoring.self_loops, choice);

  const int chunks = parameter_chunks(context, shape, layer.nodes);
  const at::Tensor partial = empty_tensor({chunks, 3 * columns}, layer.wide, graph.device());
  sum_parameter_gradients(context, {shape, layer.nodes, chunks, call.attention.value, grad_heads, call.gradients.query,
                                    call.gradients.key, partial.mutable_data_ptr()});
  const at::Tensor sums = column_sum(partial);
  const auto vector = [&](int index) {
    return viewed(sums, att_src.sizes(), {columns, shape.width, 1}, index * columns);
  };
  const auto gemm = [&](const at::Tensor& left, const at::Tensor& right) {
    return OptionalTensor(project(left, transposed(right), {}, choice.portable));
  };
  return {wants_x ? gemm(grad_features, weight) : std::nullopt,
          wants_weight ? gemm(transposed(grad_features), x) : std::nullopt,
          vector(1),
          vector(0),
          std::nullopt,
          wants_bias ? OptionalTensor(viewed(sums, {columns}, {1}, 2 * columns)) : std::nullopt,
          wants_residual ? OptionalTensor(rows) : std::nullopt};
}

const Bindings gat_bindings([](py::module_& module) {
  module.def("gat", gat, WithoutGil());
  module.def("gat_backward", gat_backward, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
