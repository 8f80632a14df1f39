#include "torch/attention.h"

#include "runtime/edge_passes.h"
#include "torch/bindings.h"
#include "torch/epilogue.h"
#include "torch/operators.h"
#include "torch/recorder.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

Scoring make_scoring(std::string_view score, double scale, double slope, double dropout, bool self_loops) {
  constexpr std::array kNames{"additive", "gatv2", "dot"};  // In the order of Score.
  const auto found = std::ranges::find(kNames, score);
  require(found != kNames.end(), "score is '", score, "', but must be additive, gatv2 or dot");
  return {Score(found - kNames.begin()), scale, slope, dropout, self_loops};
}

int loop_count(const Graph& graph, bool self_loops) {
  const int loops = self_loops ? std::min(rows_at(graph, Place::kSource), rows_at(graph, Place::kTarget)) : 0;
  require(int64_t{loops} + rows_at(graph, Place::kEdge) <= INT32_MAX, "with its ", loops,
          " added loops the graph has more than ", INT32_MAX, " edges");
  return loops;
}

struct Inputs {
  at::Tensor query, key, value;
  OptionalTensor vector, edge_key, edge_value, seed;
};

// Checked inputs, and the memory that the Attention points to.
class Checked {
 public:
  Checked(const Context& context, const Graph& graph, const Inputs& inputs, const Scoring& scoring)
      : context_(context),
        graph_(graph),
        loops_(loop_count(graph, scoring.self_loops)),
        type_(inputs.value.scalar_type()) {
    check_operand("value", inputs.value, 3, graph, Place::kSource);
    attention.shape = checked_shape(type_, inputs.value.size(1), inputs.value.size(2));
    require(attention.shape.heads > 0 && attention.shape.width > 0 && attention.shape.width <= kMostHeadWidth,
            "value has shape ", inputs.value.sizes(), ", but needs a head, and from 1 to ", kMostHeadWidth, " columns");
    const bool additive = scoring.score == Score::kAdditive;
    attention.score = scoring.score;
    attention.value = hold("value", inputs.value, Place::kSource, false);
    attention.query = hold("query", inputs.query, Place::kTarget, additive);
    const bool is_value = inputs.key.is_same(inputs.value) && !additive;
    attention.key = is_value ? attention.value : hold("key", inputs.key, Place::kSource, additive);
    if (inputs.edge_key) attention.edge_key = hold("edge_key", *inputs.edge_key, Place::kEdge, additive);
    if (inputs.edge_value) attention.edge_value = hold("edge_value", *inputs.edge_value, Place::kEdge, false);
    require(inputs.vector.has_value() == (scoring.score == Score::kGatv2),
            "the score 'gatv2', and no other, takes a vector");
    if (inputs.vector) {
      check_device("vector", *inputs.vector, graph.device());
      require(inputs.vector->sizes() == inputs.value.sizes().slice(1), "vector has shape ", inputs.vector->sizes(),
              ", but needs ", inputs.value.sizes().slice(1));
      vector_ = share_memory(inputs.vector, wide_scalar_type(type_));
      attention.vector = attention.shape.contiguous(vector_.data());
    }
    attention.scale = scoring.scale;
    attention.slope = scoring.slope;
    attention.dropout = checked_dropout(inputs.seed, scoring.dropout, graph.device());
  }

  Heads hold(const char* name, const at::Tensor& tensor, Place place, bool per_head) {
    const RowShape& shape = attention.shape;
    check_operand(name, tensor, per_head ? 2 : 3, graph_, place, place == Place::kEdge ? loops_ : 0);
    require(tensor.size(1) == shape.heads && (per_head || tensor.size(2) == shape.width), name, " has shape ",
            tensor.sizes(), ", but the values have ", shape.heads, " heads of ", shape.width, " columns");
    return held_.emplace_back(per_head ? view_heads(tensor, wide_scalar_type(type_))
                                       : packed_heads(context_, tensor, type_));
  }

  Attention attention;

 private:
  const Context& context_;
  const Graph& graph_;
  int loops_;
  at::ScalarType type_;
  std::vector<HeldHeads> held_;
  Bytes vector_;
};

// (the result, the statistics)
std::tuple<at::Tensor, at::Tensor> attention(const Graph& graph, const Inputs& inputs, const Scoring& scoring,
                                             const Choice& choice) {
  const Scope scope(graph.device());
  const Checked checked(scope.context(), graph, inputs, scoring);
  AttentionCall call{AttentionPass::kForward, checked.attention, {}, {}};
  const RowShape& shape = call.attention.shape;
  const at::ScalarType type = inputs.value.scalar_type();
  const int targets = rows_at(graph, Place::kTarget);
  const at::Tensor y = empty_tensor({targets, shape.heads, shape.width}, type, graph.device());
  const at::Tensor statistics = empty_tensor({targets, shape.heads, 2}, wide_scalar_type(type), graph.device());
  call.attention.statistics = statistics.mutable_data_ptr();
  call.result.y = shape.contiguous(y.mutable_data_ptr());
  run_attention(scope.context(), graph, call, scoring.self_loops, choice);
  return {y, statistics};
}

// The gradients of the query, the value, and then of those of the key, the vector, the edge key and the edge value that
// are wanted. A key that is not is taken for the value, and its gradient is added to that.
// Those of additive operands and of the vector are Wide, and the rest have the value's type.
std::vector<at::Tensor> attention_backward(const Graph& graph, const Inputs& inputs, const at::Tensor& statistics,
                                           const at::Tensor& gradient, const Scoring& scoring,
                                           std::array<bool, 4> wanted, const Choice& choice) {
  const Scope scope(graph.device());
  const Context& context = scope.context();
  Checked checked(context, graph, inputs, scoring);
  AttentionCall call{AttentionPass::kByTarget, checked.attention, {}, {}};
  const RowShape& shape = call.attention.shape;
  const at::ScalarType type = inputs.value.scalar_type(), wide = wide_scalar_type(type);
  check_operand("statistics", statistics, 3, graph, Place::kTarget);
  require(statistics.size(1) == shape.heads && statistics.size(2) == 2, "statistics must be those of the forward call");
  const auto [wants_key, wants_vector, wants_edge_key, wants_edge_value] = wanted;
  require((!wants_vector || inputs.vector) && (!wants_edge_key || inputs.edge_key) &&
              (!wants_edge_value || inputs.edge_value),
          "a gradient is wanted for an operand that is not given");
  require(wants_key || scoring.score != Score::kAdditive, "an additive score's key cannot be its value");
  const Bytes saved = share_memory(statistics, wide), records(context, 2 * saved.bytes());
  call.attention.statistics = saved.data();

  std::vector<at::Tensor> results;
  const bool skips_edges = scoring.self_loops || !graph.structure()->topology.measured();
  const auto gradient_of = [&](const at::Tensor& operand, bool is_wide, bool on_edges) {
    const at::Tensor& result =
        results.emplace_back(empty_tensor(operand.sizes(), is_wide ? wide : type, graph.device()));
    if (on_edges && skips_edges) result.zero_();
    return RowShape{shape.dtype, shape.heads, operand.dim() == 2 ? 1 : shape.width}.contiguous(
        result.mutable_data_ptr());
  };
  const bool additive = scoring.score == Score::kAdditive;
  AttentionGradients& gradients = call.gradients;
  gradients.grad_y = checked.hold("gradient", gradient, Place::kTarget, false);
  gradients.records = records.data();
  gradients.query = gradient_of(inputs.query, additive, false);
  gradients.value = gradient_of(inputs.value, false, false);
  if (wants_key) gradients.key = gradient_of(inputs.key, additive, false);
  if (wants_edge_key) gradients.edge_key = gradient_of(*inputs.edge_key, additive, true);
  if (wants_edge_value) gradients.edge_value = gradient_of(*inputs.edge_value, false, true);
  run_attention(context, graph, call, scoring.self_loops, choice);
  call.pass = AttentionPass::kBySource;
  at::Tensor by_seat = empty_tensor({0, shape.heads * shape.width}, wide, graph.device());
  run_attention(context, graph, call, scoring.self_loops, choice, wants_vector ? &by_seat : nullptr);
  if (wants_vector) results.insert(results.begin() + 2 + wants_key, column_sum(by_seat).view(inputs.vector->sizes()));
  return results;
}

Graph graph_of(const at::Tensor& edge_index, const Inputs& inputs) {
  require(inputs.value.dim() > 0 && inputs.query.dim() > 0, "value and query must have a row for each node");
  return plain_graph(edge_index, inputs.value.size(0), inputs.query.size(0));
}

auto attention_op(const at::Tensor& edge_index, const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  const OptionalTensor& vector, const OptionalTensor& edge_key, const OptionalTensor& edge_value,
                  const OptionalTensor& seed, std::string_view score, double scale, double slope, double dropout,
                  bool self_loops, std::string_view kernel, int64_t group_size, int64_t threads_per_block) {
  const Inputs inputs{query, key, value, vector, edge_key, edge_value, seed};
  return attention(graph_of(edge_index, inputs), inputs, make_scoring(score, scale, slope, dropout, self_loops),
                   make_choice(kernel, group_size, threads_per_block, false, false));
}

auto attention_backward_op(const at::Tensor& gradient, const at::Tensor& statistics, std::array<bool, 4> wanted,
                           const at::Tensor& edge_index, const at::Tensor& query, const at::Tensor& key,
                           const at::Tensor& value, const OptionalTensor& vector, const OptionalTensor& edge_key,
                           const OptionalTensor& edge_value, const OptionalTensor& seed, std::string_view score,
                           double scale, double slope, double dropout, bool self_loops, std::string_view kernel,
                           int64_t group_size, int64_t threads_per_block) {
  const Inputs inputs{query, key, value, vector, edge_key, edge_value, seed};
  return attention_backward(graph_of(edge_index, inputs), inputs, statistics, gradient,
                            make_scoring(score, scale, slope, dropout, self_loops), wanted,
                            make_choice(kernel, group_size, threads_per_block, false, false));
}

at::Tensor dropout_factors_op(const at::Tensor& seed, int64_t edges, int64_t heads, double rate, at::ScalarType type) {
  const Scope scope(seed.device());
  const RowShape shape = checked_shape(type, heads, 1);
  require(edges >= 0 && edges <= INT32_MAX && rate > 0, "dropout needs a rate, and from 0 to ", INT32_MAX, " edges");
  const at::Tensor factors = empty_tensor({edges, heads}, wide_scalar_type(type), seed.device());
  dropout_factors(scope.context(), checked_dropout(seed, rate, seed.device()), shape.dtype, edges, heads,
                  factors.mutable_data_ptr());
  return factors;
}

const Bindings attention_bindings([](py::module_& module) {
  module.attr("most_head_width") = kMostHeadWidth;
  py::class_<Scoring>(module, "Scoring").def(py::init(&make_scoring));
});

}  // namespace

Dropout checked_dropout(const OptionalTensor& seed, double rate, c10::Device device) {
  require(rate >= 0 && rate <= 1, "dropout is ", rate, ", but must be from 0 to 1");
  if (rate == 0) return {};
  require(seed && seed->numel() == 1 && seed->scalar_type() == at::kLong, "dropout needs a seed of one int64");
  check_device("seed", *seed, device);
  return {seed->const_data_ptr<int64_t>(), rate};
}

void run_attention(const Context& context, const Graph& graph, const AttentionCall& call, bool self_loops,
                   const Choice& choice, at::Tensor* by_seat) {
  constexpr std::array kPrimitives{Primitive::kAttention, Primitive::kAttentionByTarget, Primitive::kAttentionBySource};
  const Attention& attention = call.attention;
  const Rows rows{.structure = *graph.structure(),
                  .direction = call.pass == AttentionPass::kBySource ? kBackward : kForward,
                  .by_edge = attention.is_by_edge(),
                  .loops = loop_count(graph, self_loops)};
  Request request = edge_pass_request(kPrimitives[int(call.pass)], attention.shape, true,
                                      1 + (attention.score != Score::kAdditive), choice);
  request.is_by_rows = attention.is_by_edge() || attention.score == Score::kGatv2;
  keep_if_recording(context, graph.structure());
  run_edge_pass(
      context, rows, request, [&](const Context& within, const Traversal& traversal, const Settings& settings) {
        AttentionCall seated = call;
        if (by_seat) {
          *by_seat = empty_tensor({traversal.seats(), by_seat->size(1)}, by_seat->scalar_type(), graph.device());
          seated.gradients.vector = attention.shape.contiguous(by_seat->mutable_data_ptr());
        }
        if (!within.on_gpu()) return attention_cpu(within, seated, traversal);
        if constexpr (kWithCuda) attention_cuda(within, seated, traversal, settings);
      });
}

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  const std::string arguments =
      "Tensor edge_index, Tensor query, Tensor key, Tensor value, Tensor? vector, Tensor? edge_key, "
      "Tensor? edge_value, Tensor? seed, str score, float scale, float slope, float dropout, bool self_loops, "
      "str kernel, int group_size, int threads_per_block";
  define_operator(library, attention_op, Synchronises::kYes, text("attention(", arguments, ") -> (Tensor, Tensor)"));
  define_operator(
      library, attention_backward_op, Synchronises::kYes,
      text("attention_backward(Tensor gradient, Tensor statistics, bool[4] wanted, ", arguments, ") -> Tensor[]"));
  define_operator(library, dropout_factors_op, Synchronises::kNo,
                  "dropout_factors(Tensor seed, SymInt edges, SymInt heads, float rate, ScalarType dtype) -> Tensor");
}

}  // namespace gcnrt
