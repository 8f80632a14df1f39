// GEMMs on tensors: by our own kernels where the analyzer expects them to win, and otherwise by torch's.
#pragma once

#include "runtime/gemm.h"
#include "torch/epilogue.h"

namespace gcnrt {

enum class LinearKernel { kAuto, kHytis, kTorch };

struct LinearOptions {
  LinearKernel kernel = LinearKernel::kAuto;
  bool portable = false;
  std::optional<dense::Plan> plan;  // For tuning and tests. It forces our kernel.
};

LinearKernel linear_kernel_named(std::string_view name);

// matrix.t() without two trips through the dispatcher, which cost a third as much as launching a GEMM.
at::Tensor transposed(const at::Tensor& matrix);

// epilogue(row_scale[:, None] * (x @ weight.T)), for matrices with any strides. The GEMM's gradients are
// linear(gradient, weight.T) and linear(gradient.T, x.T).
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue,
                  const OptionalTensor& row_scale, const LinearOptions& options);

// The same for a layer, which leaves to torch the types, sparse layouts and error messages that it always had.
at::Tensor project(const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue, bool portable);

// epilogue(total + x @ weight.T). It may overwrite `total`, which takes the place of the epilogue's residual.
at::Tensor add_projection(const at::Tensor& total, const at::Tensor& x, const at::Tensor& weight,
                          TensorEpilogue epilogue, bool portable);

// What our kernels would be asked, or nothing if they cannot read these tensors as they are.
std::optional<dense::Problem> dense_problem(const at::Tensor& x, const at::Tensor& weight, bool has_epilogue);

dense::Choice choose_dense(const Context& context, const dense::Problem& problem, bool portable,
                           const dense::PlanRunner& run = nullptr);

}  // namespace gcnrt
