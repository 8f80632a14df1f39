// The fused op `rgcn`: a typed sum with its bases, root term and bias. gcnrt/ops/rgcn.py has its decomposition.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/mm.h>

#include "torch/bindings.h"
#include "torch/dense.h"
#include "torch/primitives.h"
#include "torch/typed.h"

namespace gcnrt {
namespace {

struct PlainDispatch {
  at::AutoDispatchBelowADInplaceOrView no_autograd;
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
};

// left @ right or left @ right.T, added to `onto` if there is one.
at::Tensor multiply(const at::Tensor& left, const at::Tensor& right, bool transposes, const OptionalTensor& onto = {}) {
  if (const auto y = small_gemm(left, right, {.transposed = transposes, .onto = onto})) return *y;
  const at::Tensor matrix = transposes ? transposed(right) : right;
  return onto ? onto->addmm_(left, matrix) : at::mm(left, matrix);
}

// left.T @ right
at::Tensor multiply_columns(const at::Tensor& left, const at::Tensor& right) {
  if (const auto y = small_outer(left, right)) return *y;
  return at::mm(transposed(left), right);
}

// A call's constants. Python keeps the graphs alive.
struct Rgcn {
  bool at_sources;
  const Graph* edges;  // Null leaves the result at the sources' pairs.
  const Graph* members;
  at::Tensor offsets, nodes;
  bool transposes_root;
  Choice choice;

  // The weight is mixture @ bases if there is a mixture. Also returns that, and the sums at the targets' pairs if any.
  std::array<OptionalTensor, 3> forward(const at::Tensor& x, const at::Tensor& bases, const OptionalTensor& mixture,
                                        const OptionalTensor& root, const OptionalTensor& bias) const {
    const PlainDispatch plain;
    OptionalTensor mixed, sums;
    if (mixture)
      mixed = multiply(*mixture, bases.flatten(1), false).view({mixture->size(0), bases.size(1), bases.size(2)});
    if (!at_sources) sums = sum(edges, x, kForward);
    const at::Tensor projected = typed_gemm(sums.value_or(x), mixed.value_or(bases), order(at_sources));
    const Graph* const last = at_sources ? edges : members;
    const at::Tensor y = last ? sum(last, projected, kForward, bias) : projected;
    if (root) multiply(x, *root, transposes_root, y);
    return {y, mixed, sums};
  }

  // The gradients of forward's five tensors, where wanted. Sums that were not kept are made again.
  std::array<OptionalTensor, 5> backward(const at::Tensor& grad_y, const at::Tensor& x, const at::Tensor& bases,
                                         const OptionalTensor& mixture, const OptionalTensor& root,
                                         const OptionalTensor& mixed, const OptionalTensor& sums,
                                         std::array<bool, 5> wanted) const {
    const PlainDispatch plain;
    const auto [wants_x, wants_bases, wants_mixture, wants_root, wants_bias] = wanted;
    const at::Tensor& weight = mixed ? *mixed : bases;
    OptionalTensor grad_x, grad_bases, grad_mixture, grad_root, grad_bias;
    if (wants_bias) grad_bias = column_sum(grad_y);
    if (wants_root) grad_root = transposes_root ? multiply_columns(grad_y, x) : multiply_columns(x, grad_y);
    if (!wants_x && !wants_bases && !wants_mixture) return {grad_x, grad_bases, grad_mixture, grad_root, grad_bias};

    const at::Tensor upstream = at_sources && edges ? sum(edges, grad_y, kBackward) : grad_y;
    if (wants_bases || wants_mixture) {
      const at::Tensor rows = at_sources ? x : sums ? *sums : sum(edges, x, kForward);
      const at::Tensor grad_weight =
          typed_outer(rows, upstream, weight.sizes(), order(true), {at_sources, !at_sources});
      if (wants_mixture) grad_mixture = multiply(grad_weight.flatten(1), bases.flatten(1), true);
      if (wants_bases)
        grad_bases = mixture ? multiply_columns(*mixture, grad_weight.flatten(1)).view(bases.sizes()) : grad_weight;
    }
    if (wants_x) {
      const at::Tensor grad_pairs = typed_gemm(upstream, weight, order(!at_sources), {.transposed = true});
      grad_x = at_sources ? sum(members, grad_pairs, kForward) : sum(edges, grad_pairs, kBackward);
      if (root) multiply(grad_y, *root, !transposes_root, grad_x);
    }
    return {grad_x, grad_bases, grad_mixture, grad_root, grad_bias};
  }

  at::Tensor sum(const Graph* graph, const at::Tensor& rows, Direction direction,
                 const OptionalTensor& bias = {}) const {
    return aggregate(*graph, rows, {bias}, Reducer::kSum, direction, choice);
  }
  TypedOrder order(bool gathers) const { return {offsets, gathers ? OptionalTensor(nodes) : std::nullopt}; }
};

const Bindings rgcn_bindings([](py::module_& module) {
  py::class_<Rgcn>(module, "Rgcn")
      .def(py::init<bool, const Graph*, const Graph*, at::Tensor, at::Tensor, bool, Choice>(), py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>())
      .def("forward", &Rgcn::forward, WithoutGil())
      .def("backward", &Rgcn::backward, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
