// Point clouds as tensors, for the operators of kernels/geometry.
#pragma once

#include "kernels/geometry/clouds.h"
#include "torch/bridge.h"

namespace gcnrt::geometry {

// The names are the caller's, for errors.
struct CloudTensors {
  CloudTensors(std::string name, const at::Tensor& points, std::string batch_name, const OptionalTensor& batch);

  template <class Real>
  Points<Real> as() const {
    return {points.const_data_ptr<Real>(), batch ? batch->const_data_ptr<int64_t>() : nullptr, int(points.size(0)),
            int(points.size(1))};
  }

  std::string name, batch_name;
  at::Tensor points;  // Dense, in float32 or float64.
  OptionalTensor batch;
};

// Raises for bad coordinates or clouds, and gives both one type in which the squares of distances fit.
CloudSurvey check_clouds(const Context& context, CloudTensors& points, CloudTensors& queries);

// Calls `body` with a zero of the tensor's type.
template <class Body>
auto with_real(const at::Tensor& tensor, const Body& body) {
  return tensor.scalar_type() == at::kDouble ? body(0.0) : body(0.0f);
}

}  // namespace gcnrt::geometry
