#include "torch/clouds.h"

#include "common/errors.h"
#include "graph/topology.h"

namespace gcnrt::geometry {
namespace {

void check_inspection(const CloudTensors& cloud, const Inspection& found) {
  require(found.first_not_finite < 0, cloud.name, "[", found.first_not_finite, "] has a NaN or an infinite coordinate",
          " (or, under cosine=True, is zero and so has no direction)");
  if (const int point = found.first_out_of_order; point >= 0) {
    const int64_t id = (*cloud.batch)[point].item<int64_t>();
    require(id >= 0, cloud.batch_name, "[", point, "] is ", id, ", but cannot be negative");
    throw ValueError(text(cloud.batch_name, " must be sorted, but falls to ", id, " at place ", point,
                          ". Reorder the points by ", cloud.batch_name, ".argsort(stable=True)"));
  }
  require(found.last_cloud < kMostClouds, cloud.batch_name, " must number its clouds below ", kMostClouds);
}

}  // namespace

CloudTensors::CloudTensors(std::string own_name, const at::Tensor& given, std::string own_batch_name,
                           const OptionalTensor& given_batch)
    : name(std::move(own_name)), batch_name(std::move(own_batch_name)) {
  check_device(name.c_str(), given, given.device());
  require(given.dim() == 2 && !given.is_complex(), name, " has shape ", given.sizes(), " and type ",
          given.scalar_type(), ", but must hold real numbers in the shape [points, dimensions]");
  require(given.size(0) <= kMostNodes, name, " has ", given.size(0), " points, but the limit is ", kMostNodes);
  points = dense_as(given, given.is_floating_point() && given.scalar_type() != at::kDouble ? at::kFloat : at::kDouble);
  require(given.scalar_type() != at::kLong || !given.numel() || points.abs().max().item<double>() < 0x1p53, name,
          " holds integers beyond 2^53, which float64 would round; subtract an origin from them");
  if (!given_batch) return;
  check_device(batch_name.c_str(), *given_batch, given.device(), name.c_str());
  require(given_batch->dim() == 1 && given_batch->size(0) == given.size(0), batch_name, " has shape ",
          given_batch->sizes(), ", but must name a cloud for each of the ", given.size(0), " points of ", name);
  require(at::isIntegralType(given_batch->scalar_type(), false), batch_name, " must hold integers");
  batch = dense_as(*given_batch, at::kLong);
}

CloudSurvey check_clouds(const Context& context, CloudTensors& points, CloudTensors& queries) {
  require<RuntimeError>(!context.recording, "points cannot be searched while a CUDA graph is recorded");
  check_device(queries.name.c_str(), queries.points, points.points.device(), points.name.c_str());
  require(points.points.size(1) == queries.points.size(1), points.name, " has ", points.points.size(1),
          " dimensions, but ", queries.name, " has ", queries.points.size(1));
  const auto widen = [&] {
    const bool are_same = points.points.is_same(queries.points);
    points.points = dense_as(points.points, at::kDouble);
    queries.points = are_same ? points.points : dense_as(queries.points, at::kDouble);
  };
  if (points.points.scalar_type() != queries.points.scalar_type()) widen();
  const CloudSurvey survey = with_real(
      points.points, [&]<class Real>(Real) { return survey_clouds(context, points.as<Real>(), queries.as<Real>()); });
  check_inspection(points, survey.points);
  check_inspection(queries, survey.queries);
  require(points.batch.has_value() == queries.batch.has_value() || survey.clouds() <= 1,
          "there are several clouds, so ", points.batch_name, " and ", queries.batch_name, " must both be given");
  require(!survey.squares_overflow || points.points.scalar_type() == at::kFloat,
          "coordinates beyond 3e150 have distances that overflow float64; scale them down");
  if (survey.squares_overflow || survey.squares_vanish) widen();
  return survey;
}

}  // namespace gcnrt::geometry
