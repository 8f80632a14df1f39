// The operators edge_map and edge_softmax.
#include "kernels/edge/softmax.h"
#include "kernels/registry.h"
#include "runtime/decide.h"
#include "runtime/edge_passes.h"
#include "torch/bindings.h"
#include "torch/heads.h"
#include "torch/operators.h"
#include "torch/recorder.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

EdgeOp parse_op(std::string_view name) {
  // In the order of EdgeOp.
  constexpr std::array kNames{"copy", "add", "sub", "mul", "div", "add_relu", "if_sum_positive", "if_equal"};
  const auto found = std::ranges::find(kNames, name);
  require(found != kNames.end(), "op is '", name,
          "', but must be copy, add, sub, mul, div, add_relu, if_sum_positive or if_equal");
  return EdgeOp(found - kNames.begin());
}

std::vector<Place> parse_places(std::string_view letters, size_t count) {
  constexpr std::string_view kLetters = "ste";  // In the order of Place.
  require(letters.size() == count && letters.find_first_not_of(kLetters) == letters.npos, "places is '", letters,
          "', but must be s, t or e for each operand and then for the result");
  std::vector<Place> places;
  for (const char letter : letters) places.push_back(Place(kLetters.find(letter)));
  return places;
}

EdgeReduction parse_reduction(Place onto, std::string_view name) {
  require(name == "sum" || name == "mean" || name == "max" || name == "min", "reducer is '", name,
          "', but must be sum, mean, max or min");
  return {onto, name == "max" ? Reducer::kMax : name == "min" ? Reducer::kMin : Reducer::kSum, name == "mean"};
}

int64_t broadcast_size(const std::vector<at::Tensor>& operands, int dimension) {
  int64_t size = 1;
  for (const at::Tensor& operand : operands) {
    require(size == 1 || operand.size(dimension) == 1 || operand.size(dimension) == size, "operands of shapes ",
            operands[0].sizes(), " and ", operand.sizes(), " do not broadcast");
    if (operand.size(dimension) != 1) size = operand.size(dimension);
  }
  return size;
}

void run_on_edges(const Context& context, const Graph& graph, const EdgeMap& map, bool contract, const Request& request,
                  int64_t tensor_bytes) {
  Topology& topology = graph.structure()->topology;
  const auto decision = explain_edge_pass(context, {*graph.structure(), kForward, true}, request);
  const Settings& settings = decision->chosen().settings;
  const int* const visits = settings.kernel == &kEdges ? nullptr : topology.edge_order(context, kForward).data();
  const EdgeVisits edges{topology.edges(context, kForward), visits, contract};
  const auto span = announce(context, decision, kForward, tensor_bytes);
  if (!context.on_gpu()) return map_edges_cpu(context, map, edges);
  if constexpr (kWithCuda) map_edges_cuda(context, map, edges, settings);
}

std::shared_ptr<Decision> explain_primitive(const Graph& graph, Primitive primitive, int64_t heads, int64_t width,
                                            at::ScalarType type, bool transposed, const Choice& choice) {
  const Scope scope(graph.device());
  const RowShape shape = checked_shape(type, heads, width);
  const bool attends = primitive >= Primitive::kAttention;
  require(heads > 0 && (!attends || width <= kMostHeadWidth), "heads is ", heads, " and width is ", width,
          ", but a kernel needs a head, and attention's takes widths up to ", kMostHeadWidth);
  const Request request = edge_pass_request(primitive, shape, attends || width % pack_columns(shape.dtype) == 0,
                                            1 + (primitive == Primitive::kEdgeOp), choice);
  const Rows rows{*graph.structure(), Direction(transposed), !attends};
  return std::const_pointer_cast<Decision>(explain_edge_pass(scope.context(), rows, request));
}

const Bindings edges_bindings([](py::module_& module) {
  module.def("explain_primitive", explain_primitive, WithoutGil());
});

// Each operand is [rows of its place, heads or 1, width or 1]. The result is [rows of `onto`, heads, width], of the
// type of the operands that have the whole width; with `contract` it is [edges, heads, 1], of that type's Wide.
at::Tensor edge_map_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& left,
                       const OptionalTensor& right, const OptionalTensor& gated, std::string_view op_name,
                       std::string_view place_letters, std::string_view reducer, bool contract, std::string_view kernel,
                       int64_t group_size, int64_t threads_per_block) {
  const Graph graph = plain_graph(edge_index, sources, targets);
  const Choice choice = make_choice(kernel, group_size, threads_per_block, false, false);
  EdgeMap map;
  map.op = parse_op(op_name);
  const bool is_gate = map.op >= EdgeOp::kIfSumPositive;
  require(right.has_value() == (map.op != EdgeOp::kCopy) && gated.has_value() == is_gate, "'", op_name, "' takes ",
          map.op == EdgeOp::kCopy ? "one operand"
          : is_gate               ? "three operands"
                                  : "two operands");
  std::vector<at::Tensor> operands{left};
  if (right) operands.push_back(*right);
  if (gated) operands.push_back(*gated);
  const std::vector<Place> places = parse_places(place_letters, operands.size() + 1);
  const EdgeReduction reduction = parse_reduction(places.back(), reducer);
  const bool reduces = reduction.onto != Place::kEdge;
  require(!reduces || (!is_gate && !contract), "a gate's or a contraction's result must stay on the edges");
  constexpr std::array kNames{"left", "right", "gated"};
  for (size_t i = 0; i < operands.size(); ++i) check_operand(kNames[i], operands[i], 3, graph, places[i]);

  const int64_t heads = broadcast_size(operands, 1), width = broadcast_size(operands, 2);
  at::ScalarType type = at::kBool;
  for (const at::Tensor& operand : operands) {
    if (operand.size(2) == width) type = c10::promoteTypes(type, operand.scalar_type());
  }
  map.shape = checked_shape(type, heads, width);
  const at::Tensor result = empty_tensor({rows_at(graph, reduction.onto), heads, contract ? 1 : width},
                                         contract ? wide_scalar_type(type) : type, graph.device());
  if (result.numel() == 0 || width == 0 || rows_at(graph, Place::kEdge) == 0) return result.zero_();

  const Scope scope(graph.device());
  const Context& context = scope.context();
  keep_if_recording(context, graph.structure());
  const std::array slots{&map.left, &map.right, &map.gated};
  HeldHeads held[slots.size()];
  bool by_edge = false;
  int gathered = 0;
  int64_t tensor_bytes = result.nbytes();
  map.packed = width % pack_columns(map.shape.dtype) == 0;
  map.result = result.mutable_data_ptr();
  for (size_t i = 0; i < operands.size(); ++i) {
    const bool per_head = operands[i].size(2) != width;
    held[i] = view_heads(operands[i], per_head ? wide_scalar_type(type) : type);
    *slots[i] = {held[i], places[i], per_head};
    map.packed &= per_head || is_packed(held[i], map.shape);
    tensor_bytes += operands[i].nbytes();
    by_edge |= places[i] == Place::kEdge;
    gathered += !per_head && places[i] != reduction.onto;
  }
  const Request request = edge_pass_request(reduces ? Primitive::kEdgeReduction : Primitive::kEdgeOp, map.shape,
                                            map.packed, std::clamp(gathered, 1, 2), choice);
  if (!reduces) return run_on_edges(context, graph, map, contract, request, tensor_bytes), result;
  const Rows rows{*graph.structure(), reduction.onto == Place::kTarget ? kForward : kBackward, by_edge, tensor_bytes};
  run_edge_pass(context, rows, request,
                [&](const Context& within, const Traversal& traversal, const Settings& settings) {
                  if (!within.on_gpu()) return reduce_edges_cpu(within, map, reduction, traversal);
                  if constexpr (kWithCuda) reduce_edges_cuda(within, map, reduction, traversal, settings);
                });
  return result;
}

// [edges, width] -> the same, over the edges of each target, or of each source.
at::Tensor edge_softmax_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& logits,
                           bool by_source, std::string_view kernel, int64_t group_size, int64_t threads_per_block) {
  const Graph graph = plain_graph(edge_index, sources, targets);
  const Choice choice = make_choice(kernel, group_size, threads_per_block, false, false);
  check_operand("logits", logits, 2, graph, Place::kEdge);
  const at::ScalarType type = logits.scalar_type();
  const RowShape shape = checked_shape(type, 1, logits.size(1));
  const at::Tensor result = empty_tensor(logits.sizes(), type, graph.device());
  if (result.numel() == 0) return result;
  const Scope scope(graph.device());
  const Context& context = scope.context();
  keep_if_recording(context, graph.structure());
  const Direction direction = by_source ? kBackward : kForward;
  Topology& topology = graph.structure()->topology;
  const int64_t bytes = int64_t{topology.rows(direction)} * shape.width * element_bytes(wide_type(shape.dtype));
  const Bytes peaks(context, bytes), inverses(context, bytes);
  const HeldHeads held = view_heads(logits.unsqueeze(1), type);
  const EdgeSoftmax softmax{shape,
                            is_packed(held, shape),
                            topology.edges(context, direction),
                            held,
                            shape.contiguous(result.mutable_data_ptr()),
                            shape.contiguous(peaks.data()),
                            shape.contiguous(inverses.data())};
  const Request request = edge_pass_request(Primitive::kEdgeSoftmax, shape, softmax.packed, 1, choice);
  run_edge_pass(context, {*graph.structure(), direction, true}, request,
                [&](const Context& within, const Traversal& traversal, const Settings& settings) {
                  if (!within.on_gpu()) return edge_softmax_cpu(within, softmax, traversal);
                  if constexpr (kWithCuda) edge_softmax_cuda(within, softmax, traversal, settings);
                });
  return result;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(
      library, edge_map_op, Synchronises::kYes,
      "edge_map(Tensor edge_index, SymInt sources, SymInt targets, Tensor left, Tensor? right, Tensor? gated, str op, "
      "str places, str reducer, bool contract, str kernel, int group_size, int threads_per_block) -> Tensor");
  define_operator(library, edge_softmax_op, Synchronises::kYes,
                  "edge_softmax(Tensor edge_index, SymInt sources, SymInt targets, Tensor logits, bool by_source, str "
                  "kernel, int group_size, int threads_per_block) -> Tensor");
}

}  // namespace gcnrt
