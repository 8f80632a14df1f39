// SplineConv's basis on tensors.
#include "kernels/geometry/spline.h"

#include "torch/clouds.h"
#include "torch/operators.h"

namespace gcnrt::geometry {
namespace {

struct SplineTensors {
  SplineTensors(const at::Tensor& given, const at::Tensor& kernel_size, const at::Tensor& is_open_spline,
                int64_t degree)
      : pseudo(CloudTensors("pseudo", given, "", std::nullopt).points), degree(degree) {
    constexpr int64_t kMostSupport = 1 << 16;
    require(degree >= 1 && degree <= kMostSplineDegree, "degree is ", degree, ", but must be 1, 2 or 3");
    require(std::pow(degree + 1, pseudo.size(1)) <= kMostSupport, "a spline of degree ", degree, " in ", pseudo.size(1),
            " dimensions gives each edge over ", kMostSupport, " weights, which is the limit");
    support = std::lround(std::pow(degree + 1, pseudo.size(1)));
    const auto for_each_axis = [&](const char* name, const at::Tensor& values) {
      check_device(name, values, pseudo.device(), "pseudo");
      require(values.numel() == pseudo.size(1), name, " has ", values.numel(),
              " dimensions, but pseudo (edge_attr) has ", pseudo.size(1));
      return dense_as(values, at::kLong);
    };
    sizes = for_each_axis("kernel_size", kernel_size);
    is_open = for_each_axis("is_open_spline", is_open_spline);
  }

  template <class Real>
  Spline<Real> as() const {
    return {pseudo.const_data_ptr<Real>(),
            sizes.const_data_ptr<int64_t>(),
            is_open.const_data_ptr<int64_t>(),
            pseudo.size(0),
            int(pseudo.size(1)),
            degree,
            support};
  }

  at::Tensor empty(at::ScalarType type) const { return empty_tensor({pseudo.size(0), support}, type, pseudo.device()); }

  at::Tensor pseudo, sizes, is_open;
  int degree, support;
};

// Differentiated once along each of `axes`.
at::Tensor spline_values_op(const at::Tensor& pseudo, const at::Tensor& kernel_size, const at::Tensor& is_open_spline,
                            int64_t degree, at::IntArrayRef axes) {
  const Scope scope(pseudo.device());
  require(pseudo.is_floating_point(), "pseudo (edge_attr) must hold floating-point numbers");
  const SplineTensors spline(pseudo, kernel_size, is_open_spline, degree);
  Derivative derivative{};
  for (const int64_t axis : axes) {
    require(axis >= 0 && axis < pseudo.size(1), "pseudo has no axis ", axis);
    ++derivative.orders[axis];
  }
  const at::Tensor values = spline.empty(spline.pseudo.scalar_type());
  with_real(values, [&]<class Real>(Real) {
    spline_values(scope.context(), spline.as<Real>(), derivative, values.mutable_data_ptr<Real>());
  });
  return values.to(pseudo.scalar_type());
}

at::Tensor spline_indices_op(const at::Tensor& pseudo, const at::Tensor& kernel_size, const at::Tensor& is_open_spline,
                             int64_t degree) {
  const Scope scope(pseudo.device());
  const SplineTensors spline(pseudo, kernel_size, is_open_spline, degree);
  const at::Tensor indices = spline.empty(at::kLong);
  with_real(spline.pseudo, [&]<class Real>(Real) {
    spline_indices(scope.context(), spline.as<Real>(), indices.mutable_data_ptr<int64_t>());
  });
  return indices;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(
      library, spline_values_op, Synchronises::kNo,
      "spline_values(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree, int[] axes) -> Tensor");
  define_operator(library, spline_indices_op, Synchronises::kYes,
                  "spline_indices(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree) -> Tensor");
}

}  // namespace gcnrt::geometry
