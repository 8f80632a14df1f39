// The epilogue of common/epilogue.h on tensors: y = dropout(activation(sum + bias + residual)).
#pragma once

#include "common/operands.h"
#include "torch/bridge.h"

namespace gcnrt {

struct TensorEpilogue {
  OptionalTensor bias{};      // [width]
  OptionalTensor residual{};  // Of y's type and shape.
  OptionalTensor keep{};      // Bool, of y's shape. torch draws it, so that a seed gives PyG's numbers.
  Activation activation = Activation::kNone;
  double keep_scale = 1;  // The factor of what is kept. It must be 1 without dropout.

  bool is_affine() const { return !residual && !keep && activation == Activation::kNone; }
  bool is_empty() const { return is_affine() && !bias; }
};

Activation activation_named(std::string_view name);

// That it fits a result of this shape and type, on the device of its `owner`.
void check_epilogue(const TensorEpilogue& epilogue, at::IntArrayRef shape, at::ScalarType type, c10::Device device,
                    const char* owner = "the graph");

// A checked epilogue as the kernels read it, with the memory that it points to.
class HeldEpilogue {
 public:
  HeldEpilogue(const TensorEpilogue& epilogue, at::ScalarType bias_type);

  const Epilogue& view() const { return view_; }

 private:
  at::Tensor bias_, residual_, keep_;
  Epilogue view_;
};

// In place, in one launch: for results that another kernel or cuBLAS made.
void apply_epilogue(const at::Tensor& y, const TensorEpilogue& epilogue);

// The gradient before the activation and dropout, which is also the residual's, and its column sum if `wants_bias`.
// With neither, the first is `grad_y` itself. An activation needs y. After ReLU the mask may be left out, and
// `keep_scale` still counts; that differs from torch only where a dropped element or its gradient is not finite.
// The same bits on every run.
std::pair<at::Tensor, OptionalTensor> epilogue_backward(const at::Tensor& grad_y, const OptionalTensor& y,
                                                        const TensorEpilogue& epilogue, bool wants_bias);

// matrix.sum(0), in one launch for float32.
at::Tensor column_sum(const at::Tensor& matrix);

}  // namespace gcnrt
