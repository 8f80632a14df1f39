// Searches among points: the nearest, those within a radius, and the farthest.
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "common/arrays.h"
#include "graph/ready.h"
#include "kernels/geometry/farthest.h"
#include "kernels/geometry/search.h"
#include "torch/bindings.h"
#include "torch/clouds.h"
#include "torch/graph.h"
#include "torch/operators.h"

namespace gcnrt::geometry {
namespace {

Method method_named(std::string_view name) {
  require(name == "auto" || name == "cells" || name == "tiles", "method must be auto, cells or tiles");
  return name == "auto" ? Method::kAuto : name == "cells" ? Method::kCells : Method::kTiles;
}

Neighbours search_clouds(const Context& context, const CloudTensors& points, const CloudTensors& queries,
                         const CloudSurvey& survey, const Wanted& wanted) {
  return with_real(points.points, [&]<class Real>(Real) {
    return find_neighbours(context, points.as<Real>(), queries.as<Real>(), survey, wanted);
  });
}

// The edges from points to queries, which are sorted by query and in range.
std::shared_ptr<ReadyEdges> ready_edges(Buffer<int> ends, int points, int queries) {
  const auto ready = std::make_shared<ReadyEdges>();
  ready->count = ends.size() / 2;
  ready->ends = std::move(ends);
  ready->sides[kBackward].rows = points;
  ready->sides[kForward].rows = queries;
  ready->sides[kForward].sorted = true;
  return ready;
}

// edge_index, and its Structure if that is asked for. Without `y` the queries are the points. `skips_own` then passes
// over each query itself, and otherwise over the point that `own` names, or that has the query's id.
std::pair<at::Tensor, std::shared_ptr<Structure>> neighbours(const at::Tensor& x, const OptionalTensor& y,
                                                             const OptionalTensor& batch_x,
                                                             const OptionalTensor& batch_y, int64_t most,
                                                             std::optional<double> radius, bool skips_own,
                                                             const OptionalTensor& own, bool queries_first,
                                                             bool with_structure, std::string_view method) {
  require(most >= 0, radius ? "max_num_neighbors" : "k", " is ", most, ", but cannot be negative");
  require(radius.value_or(0) >= 0, "r is ", radius.value_or(0), ", but must be zero or more");
  require(!skips_own || !y || radius, "only a search by radius passes over points that are not its queries");
  const Scope scope(x.device());
  const Context& context = scope.context();
  const auto span = context.span(radius ? "gcnrt::radius" : "gcnrt::knn");
  CloudTensors points("x", x, y ? "batch_x" : "batch", batch_x);
  CloudTensors queries = y ? CloudTensors("y", *y, "batch_y", batch_y) : points;
  const OptionalTensor skipped = CloudTensors("y", queries.points, "own", own).batch;
  const CloudSurvey survey = check_clouds(context, points, queries);
  const Neighbours found =
      search_clouds(context, points, queries, survey,
                    {int(std::min(most, x.size(0))), radius, skips_own,
                     skipped ? skipped->const_data_ptr<int64_t>() : nullptr, method_named(method)});

  const at::Tensor edge_index = empty_tensor({2, found.edges}, at::kLong, x.device());
  int64_t* const rows[] = {edge_index.mutable_data_ptr<int64_t>(),
                           edge_index.mutable_data_ptr<int64_t>() + found.edges};
  if (!with_structure) {
    write_edges(context, found, {rows[queries_first], rows[!queries_first], nullptr, nullptr});
    return {edge_index, nullptr};
  }
  const auto ready = ready_edges({context, 2 * found.edges}, x.size(0), found.queries);
  ReadySide& forward = ready->sides[kForward];
  forward.indptr = {context, found.queries + int64_t{1}};
  forward.most_degree = found.room;
  ready->may_repeat_loops = false;
  write_edges(context, found, {rows[queries_first], rows[!queries_first], ready->ends.data(), forward.indptr.data()});
  return {edge_index, std::make_shared<Structure>(context, ready)};
}

at::Tensor neighbours_op(const at::Tensor& x, const OptionalTensor& y, const OptionalTensor& batch_x,
                         const OptionalTensor& batch_y, int64_t most, std::optional<double> radius, bool skips_own,
                         const OptionalTensor& own, bool queries_first) {
  return neighbours(x, y, batch_x, batch_y, most, radius, skips_own, own, queries_first, false, "auto").first;
}

at::Tensor nearest_op(const at::Tensor& x, const at::Tensor& y, const OptionalTensor& batch_x,
                      const OptionalTensor& batch_y) {
  const Scope scope(x.device());
  const Context& context = scope.context();
  CloudTensors queries("x", x, "batch_x", batch_x), points("y", y, "batch_y", batch_y);
  const CloudSurvey survey = check_clouds(context, points, queries);
  require(x.size(0) == 0 || survey.smallest > 0, "a cloud has points in x but none in y, so they have no nearest");
  const Neighbours found = search_clouds(context, points, queries, survey, {1, std::nullopt});
  const at::Tensor ids = empty_tensor({found.edges}, at::kLong, x.device());
  const Buffer<int64_t> unused(context, found.edges);
  write_edges(context, found, {ids.mutable_data_ptr<int64_t>(), unused.data(), nullptr, nullptr});
  return ids;
}

at::Tensor farthest_op(const at::Tensor& x, const OptionalTensor& batch, double ratio, const OptionalTensor& key) {
  require(ratio > 0 && ratio <= 1, "ratio is ", ratio, ", but must be above 0 and at most 1");
  const Scope scope(x.device());
  const Context& context = scope.context();
  CloudTensors points("x", x, "batch", batch);
  const CloudSurvey survey = check_clouds(context, points, points);
  if (key) check_device("key", *key, x.device(), "x");
  require(!key || key->numel() == 1, "key must be one integer");
  return with_real(points.points, [&]<class Real>(Real) {
    const Buffer<int> starts = cloud_starts(context, points.as<Real>(), survey.clouds());
    const Buffer<int> offsets = sample_offsets(context, starts, ratio);
    const at::Tensor samples = empty_tensor({last_of(context, offsets)}, at::kLong, x.device());
    sample_farthest(context, points.as<Real>(), starts, survey.largest, offsets,
                    key ? key->const_data_ptr<int64_t>() : nullptr, samples.mutable_data_ptr<int64_t>());
    return samples;
  });
}

// Where each cloud of a sorted batch starts, and then the end. There are at least `size` clouds.
at::Tensor cloud_offsets_op(const at::Tensor& batch, std::optional<int64_t> size) {
  require(size.value_or(0) <= kMostClouds, "batch_size is ", size.value_or(0), ", but the limit is ", kMostClouds);
  const Scope scope(batch.device());
  CloudTensors points("x", empty_tensor({batch.numel(), 0}, at::kFloat, batch.device()), "batch", batch);
  const int64_t clouds = std::max(check_clouds(scope.context(), points, points).clouds(), size.value_or(0));
  return at::searchsorted(*points.batch, at::arange(clouds + 1, points.batch->options()));
}

const Bindings neighbours_bindings([](py::module_& module) { module.def("neighbours", neighbours, WithoutGil()); });

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, neighbours_op, Synchronises::kYes,
                  "neighbours(Tensor x, Tensor? y, Tensor? batch_x, Tensor? batch_y, SymInt most, float? radius, "
                  "bool skips_own, Tensor? own, bool queries_first) -> Tensor");
  define_operator(library, nearest_op, Synchronises::kYes,
                  "nearest(Tensor x, Tensor y, Tensor? batch_x, Tensor? batch_y) -> Tensor");
  define_operator(library, farthest_op, Synchronises::kYes,
                  "farthest(Tensor x, Tensor? batch, float ratio, Tensor? key) -> Tensor");
  define_operator(library, cloud_offsets_op, Synchronises::kYes,
                  "cloud_offsets(Tensor batch, int? size=None) -> Tensor");
}

}  // namespace gcnrt::geometry
