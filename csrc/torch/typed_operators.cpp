// The typed GEMMs as torch operators, with what prepares for them. gcnrt/ops/typed_gemm.py has the gradients.
#include "analyzer/typed.h"
#include "common/arrays.h"
#include "graph/topology.h"
#include "kernels/typed/pairs.h"
#include "torch/bindings.h"
#include "torch/operators.h"
#include "torch/typed.h"

namespace gcnrt {
namespace {

// (the pairs' nodes, their types, each edge's pair). Unless they are `counted`, there are as many pairs as edges.
std::tuple<at::Tensor, at::Tensor, at::Tensor> distinct_pairs(const at::Tensor& ends, const at::Tensor& edge_type,
                                                              int64_t node_count, bool counted) {
  const Scope scope(ends.device());
  const Context& context = scope.context();
  check_device("edge_type", edge_type, ends.device());
  require(ends.dim() == 1 && edge_type.sizes() == ends.sizes() && ends.size(0) <= kMostEdges && node_count >= 0 &&
              node_count <= kMostNodes,
          "the nodes and the types must be vectors of one length, at most ", kMostEdges);
  const auto vector = [&](int64_t size) { return empty_tensor({size}, at::kLong, ends.device()); };
  const int edges = ends.size(0);
  if (edges == 0) return {vector(0), vector(0), vector(0)};
  const auto span = context.span("gcnrt::prepare");
  const at::Tensor nodes = dense_as(ends, at::kInt), types = dense_as(edge_type, at::kLong);
  const PairNumbering numbering =
      number_pairs(context, nodes.const_data_ptr<int>(), types.const_data_ptr<int64_t>(), edges, node_count);
  const int pairs = counted ? last_of(context, numbering.earlier) : edges;
  const at::Tensor pair_nodes = vector(pairs), pair_types = vector(pairs), of_edges = vector(edges);
  write_pairs(context, numbering, pairs, pair_nodes.mutable_data_ptr<int64_t>(), pair_types.mutable_data_ptr<int64_t>(),
              of_edges.mutable_data_ptr<int64_t>());
  return {pair_nodes, pair_types, of_edges};
}

auto padded_pairs_op(const at::Tensor& ends, const at::Tensor& edge_type, int64_t node_count) {
  return distinct_pairs(ends, edge_type, node_count, false);
}

at::Tensor checked_types(const at::Tensor& given, int64_t limit, std::string_view name, std::string_view what) {
  const Scope scope(given.device());
  require(given.dim() == 1 && given.size(0) <= kMostEdges, name, " has shape ", given.sizes(),
          ", but must be a vector of at most ", kMostEdges, " values");
  require(limit <= kMostNodes, "there are ", limit, " ", what, ", but the limit is ", kMostNodes);
  const at::Tensor types = dense_as(given, at::kLong), copy = empty_tensor(given.sizes(), at::kInt, given.device());
  const int bad = copy_checked_types(scope.context(), types.const_data_ptr<int64_t>(), types.size(0), limit,
                                     copy.mutable_data_ptr<int>());
  if (bad < 0) return copy;
  const int64_t value = types[bad].item<int64_t>();
  throw IndexError(text(name, "[", bad, "] is ", value, ", but there are ", limit, " ", what,
                        limit > 0 ? text(" (0 to ", limit - 1, "). ") : ". ",
                        value < 0        ? "They cannot be negative."
                        : value == limit ? "Are they counted from 1?"
                                         : "Do they belong together?"));
}

at::Tensor typed_gemm_op(const at::Tensor& x, const at::Tensor& weight, const OptionalTensor& bias,
                         const at::Tensor& offsets, const OptionalTensor& order) {
  return typed_gemm(x, weight, {offsets, order, true}, {.permutes = true, .bias = bias});
}

at::Tensor typed_outer_op(const at::Tensor& left, const at::Tensor& right, at::IntArrayRef sizes,
                          const at::Tensor& offsets, const OptionalTensor& order) {
  return typed_outer(left, right, sizes, {offsets, order, true});
}

// (whether the targets' side is chosen, each side's estimate, the reason).
auto choose_typed_side(int64_t edges, std::array<int64_t, 2> pairs, std::array<int64_t, 3> heads_in_out,
                       at::ScalarType type, const Device& device) {
  const auto [heads, in, out] = heads_in_out;
  const TypedDecision decision = choose_side({edges, pairs, heads, in, out, dtype_of(type), device});
  return std::tuple(decision.side == PairSide::kTarget, decision.estimated_us, decision.reason);
}

const Bindings typed_operators_bindings([](py::module_& module) {
  module.def("distinct_pairs", distinct_pairs, WithoutGil());
  module.def("choose_typed_side", choose_typed_side);
  module.def("describe_device", [](c10::Device device) { return describe_device(Scope(device).context()); });
});

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, typed_gemm_op, Synchronises::kNo,
                  "typed_product(Tensor x, Tensor weight, Tensor? bias, Tensor offsets, Tensor? order) -> Tensor");
  define_operator(library, typed_outer_op, Synchronises::kNo,
                  "typed_outer(Tensor left, Tensor right, SymInt[] sizes, Tensor offsets, Tensor? order) -> Tensor");
  define_operator(library, padded_pairs_op, Synchronises::kNo,
                  "padded_pairs(Tensor nodes, Tensor types, SymInt node_count) -> (Tensor, Tensor, Tensor)");
  define_operator(library, checked_types, Synchronises::kYes,
                  "checked_types(Tensor types, SymInt limit, str name, str what) -> Tensor");
}

}  // namespace gcnrt
