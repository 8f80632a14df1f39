// epilogue(reduce(A, x) @ weight.T + root @ root_weight.T + bias) in one call each way, because on small graphs the
// host is the bottleneck. gcnrt/ops/conv.py has the same in primitives.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/constant_pad_nd.h>
#include <torch/csrc/autograd/python_variable.h>

#include "analyzer/order.h"
#include "common/errors.h"
#include "kernels/registry.h"
#include "kernels/sag/sag.h"
#include "runtime/decide.h"
#include "torch/bindings.h"
#include "torch/dense.h"
#include "torch/maxk.h"
#include "torch/unused_rows.h"

namespace gcnrt {
namespace {

// Adds the transposed aggregation of `rows` to `sums`, without a transposed CSR. Both are contiguous and Wide.
void push_back(const Graph& graph, const at::Tensor& rows, const at::Tensor& sums, Choice choice) {
  if (rows.numel() == 0) return;
  const Scope scope(graph.device());
  const Context& context = scope.context();
  choice.kernel = &kSagPush;
  const auto weighting = graph.weighting(context, rows.scalar_type());
  const Matrix matrix{*graph.structure(), *weighting, kBackward};
  const auto decision =
      explain(context, matrix, request_for(context, *weighting, rows.size(1), rows.scalar_type(), choice));
  const auto span = announce(context, decision, kBackward);
  const Factors& factors = weighting->factors();
  const Operands operands = operands_for(rows, sums);
  const Push push{matrix.topology().edges(context, kBackward), factors.weights.data(), factors.column_scale(kBackward),
                  factors.row_scale(kBackward), operands.y};
  if (!context.on_gpu()) return sag_push_cpu(context, push, operands);
  if constexpr (kWithCuda) sag_push_cuda(context, push, operands, decision->chosen().settings);
}

// A view of the first rows, or a copy that goes on with zeros.
at::Tensor with_rows(const at::Tensor& matrix, int64_t rows) {
  const int64_t missing = rows - matrix.size(0);
  return missing == 0  ? matrix
         : missing < 0 ? matrix.narrow(0, 0, rows)
                       : at::constant_pad_nd(matrix, {0, 0, 0, missing});
}

struct Conv {
  enum Input { kX, kWeight, kBias, kRoot, kRootWeight, kIndices, kInputs };

  py::object owner;  // Of the graph.
  const Graph& graph;
  Choice choice;
  bool first, root_is_x;
  bool is_large;        // Whether a pass over the result costs more than two launches.
  int64_t rows, width;  // Of the result. A sample's graph may have fewer rows, or more than are wanted.
  int64_t gathered;     // The width of what travels along an edge.

  int64_t targets() const { return graph.structure()->topology.rows(kForward); }

  at::Tensor times(const at::Tensor& left, const at::Tensor& right) const {
    return project(left, transposed(right), {}, choice.portable);
  }

  // Also returns the sums, if the GEMM read them.
  std::pair<at::Tensor, OptionalTensor> forward(const at::Tensor& x, const OptionalTensor& weight,
                                                const OptionalTensor& root, const OptionalTensor& root_weight,
                                                const OptionalTensor& indices, TensorEpilogue epilogue) const {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    check_device("x", x, graph.device());
    OptionalTensor sums;
    const auto neighbours = [&](const TensorEpilogue& finish) {
      if (indices) return maxk::spgemm(graph, x, *indices, width, finish, choice);
      if (!first)
        return aggregate(graph, weight ? project(x, *weight, {}, choice.portable) : x, finish, Reducer::kSum, kForward,
                         choice);
      sums = aggregate(graph, x, {}, Reducer::kSum, kForward, choice);
      return project(with_rows(*sums, std::min(rows, targets())), weight.value(), finish, choice.portable);
    };

    if (!root_weight) epilogue.residual = root;
    const at::Tensor& own = root ? *root : x;
    const auto with_root = [&](TensorEpilogue finish) {  // The rows that the graph has.
      const at::Tensor near = neighbours({std::exchange(finish.bias, {})});
      return add_projection(near, with_rows(own, near.size(0)), *root_weight, finish, choice.portable);
    };
    at::Tensor y;
    if (rows <= targets()) {
      y = root_weight ? with_root(epilogue) : neighbours(epilogue);
    } else if (is_large && !epilogue.is_affine()) {
      const at::Tensor near = with_root(epilogue);
      y = project(with_rows(own, rows), *root_weight, epilogue, choice.portable);
      y.narrow(0, 0, targets()).copy_(near);
    } else {
      const at::Tensor near = neighbours({});
      y = root_weight ? project(with_rows(own, rows), *root_weight, {std::exchange(epilogue.bias, {})}, choice.portable)
                      : near.new_zeros({rows, width});
      y.narrow(0, 0, targets()).add_(near);
      apply_epilogue(y, epilogue);
    }
    return {y, sums};
  }

  // If the layer `is_reordered`, the rows that no edge uses are kept from the weight's gradient. `pushes` needs
  // aggregating first, and float32 or float64.
  std::array<OptionalTensor, kInputs> backward(const at::Tensor& grad_y, const OptionalTensor& x,
                                               const OptionalTensor& weight, const OptionalTensor& root,
                                               const OptionalTensor& root_weight, const OptionalTensor& indices,
                                               const OptionalTensor& sums, const OptionalTensor& y,
                                               const TensorEpilogue& epilogue, std::array<bool, kInputs> wanted,
                                               bool is_reordered, bool pushes) const {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const auto gather_back = [&](const at::Tensor& at_targets) {
      return indices ? maxk::sspmm(graph, at_targets, *indices, choice)
                     : aggregate(graph, at_targets, {}, Reducer::kSum, kBackward, choice);
    };

    std::array<OptionalTensor, kInputs> grads;
    at::Tensor grad;
    std::tie(grad, grads[kBias]) = epilogue_backward(grad_y, y, epilogue, wanted[kBias]);
    if (wanted[kX] || wanted[kWeight]) {
      const at::Tensor grad_near = with_rows(grad, targets());
      const at::Tensor grad_gemm = first ? grad_near : gather_back(grad_near);
      if (wanted[kWeight]) {
        const at::Tensor& gemm_input = (first ? sums : x).value();  // The sums may be those of the taken rows alone.
        grads[kWeight] = times(transposed(with_rows(grad_gemm, gemm_input.size(0))), gemm_input);
        if (is_reordered)
          leave_out_unused_rows(graph, first ? kForward : kBackward, grad_gemm, gemm_input, *grads[kWeight]);
      }
      if (wanted[kX]) grads[kX] = weight ? times(grad_gemm, *weight) : grad_gemm;
    }
    const bool root_is_all_of_x = root_is_x && rows == x.value().size(0);
    if (wanted[kX] && pushes) {
      const at::Tensor grad_x = root_is_all_of_x
                                    ? dense_as(times(grad, root_weight.value()), grad.scalar_type())
                                    : grad.new_zeros({graph.structure()->topology.columns(kForward), gathered});
      push_back(graph, dense_as(*grads[kX], grad.scalar_type()), grad_x, choice);
      grads[kX] = grad_x;
    } else if (wanted[kX]) {
      if (first) grads[kX] = gather_back(*grads[kX]);
      if (root_is_all_of_x)
        grads[kX] = add_projection(*grads[kX], grad, transposed(root_weight.value()), {}, choice.portable);
    }
    if (wanted[kX] && root_is_x && !root_is_all_of_x) grads[kX]->narrow(0, 0, rows).addmm_(grad, root_weight.value());
    if (wanted[kRoot]) grads[kRoot] = root_weight ? times(grad, *root_weight) : grad;
    if (wanted[kRootWeight])
      grads[kRootWeight] = times(transposed(grad), with_rows((root_is_x ? x : root).value(), rows));
    return grads;
  }
};

// Nothing, unless the inputs are plain matrices of one type, and torch would broadcast and cast none of them.
// Of a large sample's result, only the first rows may be `taken`.
std::optional<Conv> plan_conv(py::object owner, const Choice& choice,
                              const std::array<py::handle, Conv::kInputs>& given, std::optional<bool> first,
                              bool root_is_x, int64_t sparse_width, std::optional<int64_t> all_rows,
                              std::optional<int64_t> taken) {
  const at::Tensor* inputs[Conv::kInputs] = {};
  for (const int at : {Conv::kX, Conv::kWeight, Conv::kRoot, Conv::kRootWeight, Conv::kBias}) {
    if (given[at].is_none() && at != Conv::kX) continue;
    if (!THPVariable_CheckExact(given[at].ptr())) return std::nullopt;
    const at::Tensor& input = *(inputs[at] = &THPVariable_Unpack(given[at].ptr()));
    if (at == Conv::kBias && !inputs[Conv::kWeight] && !inputs[Conv::kRootWeight]) continue;  // Kernels widen it.
    if (input.layout() != at::kStrided || input.dim() != (at == Conv::kBias ? 1 : 2) ||
        input.scalar_type() != inputs[Conv::kX]->scalar_type())
      return std::nullopt;
  }
  const auto [x, weight, bias, root, root_weight, indices] = inputs;
  const auto autocast = x->is_cuda() ? c10::DispatchKey::AutocastCUDA : c10::DispatchKey::AutocastCPU;
  if ((weight || root_weight) && !c10::impl::tls_is_dispatch_key_excluded(autocast)) return std::nullopt;

  const Graph& graph = owner.cast<const Graph&>();
  const Topology& topology = graph.structure()->topology;
  const int64_t rows = all_rows.value_or(topology.rows(kForward));
  const int64_t width = weight ? weight->size(0) : sparse_width ? sparse_width : x->size(1);
  const at::Tensor* const own = root_is_x ? x : root;
  if (own && (own->size(0) != rows || (root_weight ? root_weight->size(0) : own->size(1)) != width))
    return std::nullopt;
  const bool aggregates =
      weight && first.value_or(aggregates_first({weight->size(1), width, x->requires_grad(), topology.columns(kForward),
                                                 topology.rows(kForward), topology.edge_count()}));
  require(!taken || (aggregates && root_is_x && *taken >= 0 && *taken <= rows),
          "only a layer that aggregates first and has x as its root can give some of its ", rows, " rows");
  const int64_t gathered = weight && !aggregates ? width : x->size(1);
  return Conv{owner, graph, choice, aggregates, root_is_x, taken.has_value(), taken.value_or(rows), width, gathered};
}

const Bindings conv_bindings([](py::module_& module) {
  py::class_<Conv>(module, "Conv")
      .def_readonly("gathered", &Conv::gathered)
      .def_property_readonly("shape", [](const Conv& conv) { return std::pair(conv.rows, conv.width); })
      .def("forward", &Conv::forward, WithoutGil())
      .def("backward", &Conv::backward, WithoutGil());
  module.def("plan_conv", plan_conv);
  module.def("aggregates_first", [](int64_t width_in, int64_t width_out, bool wants_grad_x, int64_t sources,
                                    int64_t targets, int64_t edges) {
    return aggregates_first({width_in, width_out, wants_grad_x, sources, targets, edges});
  });
});

}  // namespace
}  // namespace gcnrt
