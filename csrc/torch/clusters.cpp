// Voxels and matchings on tensors.
#include "kernels/geometry/clusters.h"

#include "graph/topology.h"
#include "torch/bindings.h"
#include "torch/clouds.h"
#include "torch/operators.h"

namespace gcnrt::geometry {
namespace {

// Without `start`, the grid begins at the least coordinates and the first cloud that has a point.
at::Tensor voxels_op(const at::Tensor& pos, const OptionalTensor& batch, const at::Tensor& size,
                     const OptionalTensor& start, const OptionalTensor& end) {
  const Scope scope(pos.device());
  const CloudTensors cloud("pos", pos, "batch", batch);
  const at::Tensor voxels = empty_tensor({pos.size(0)}, at::kLong, pos.device());
  if (pos.size(0) == 0) return voxels;
  const auto for_each_axis = [&](const char* name, const at::Tensor& values) {
    check_device(name, values, pos.device(), "pos");
    require(values.dim() == 1 && values.size(0) == pos.size(1), name, " has shape ", values.sizes(), ", but pos has ",
            pos.size(1), " dimensions");
    return dense_as(values, cloud.points.scalar_type());
  };
  const at::Tensor sizes = for_each_axis("size", size);
  const at::Tensor starts = for_each_axis("start", start ? *start : cloud.points.amin(0));
  const at::Tensor ends = for_each_axis("end", end ? *end : cloud.points.amax(0));
  const OptionalTensor first_cloud = batch && !start ? OptionalTensor(cloud.batch->min()) : std::nullopt;
  with_real(cloud.points, [&]<class Real>(Real) {
    number_voxels<Real>(scope.context(), cloud.as<Real>(),
                        {sizes.const_data_ptr<Real>(), starts.const_data_ptr<Real>(), ends.const_data_ptr<Real>(),
                         first_cloud ? first_cloud->const_data_ptr<int64_t>() : nullptr},
                        voxels.mutable_data_ptr<int64_t>());
  });
  return voxels;
}

// `order` is a permutation, whose first node has the first turn.
at::Tensor match(const at::Tensor& edge_index, const OptionalTensor& weight, const at::Tensor& order, bool in_rounds) {
  const c10::Device device = edge_index.device();
  check_device("edge_index", edge_index, device);
  check_device("order", order, device, "edge_index");
  require(edge_index.dim() == 2 && edge_index.size(0) == 2 && at::isIntegralType(edge_index.scalar_type(), false),
          "edge_index has shape ", edge_index.sizes(), ", but must hold integers in the shape [2, edges]");
  const int64_t edges = edge_index.size(1), nodes = order.numel();
  require(edges <= kMostEdges && nodes <= kMostNodes, "a graph has at most ", kMostEdges, " edges and nodes");
  if (weight) check_device("weight", *weight, device, "edge_index");
  require(!weight || weight->numel() == edges, "weight must hold one number for each of the ", edges, " edges");
  const Scope scope(device);
  const at::Tensor ends = dense_as(edge_index, at::kLong), turns = order.flatten().argsort();
  const at::Tensor weights = weight ? dense_as(*weight, at::kDouble) : at::Tensor();
  const at::Tensor clusters = empty_tensor({nodes}, at::kLong, device);
  const int64_t* const rows = ends.const_data_ptr<int64_t>();
  match_greedily(scope.context(),
                 {rows, rows + edges, weight ? weights.const_data_ptr<double>() : nullptr, int(edges), int(nodes),
                  turns.const_data_ptr<int64_t>(), in_rounds},
                 clusters.mutable_data_ptr<int64_t>());
  return clusters;
}

at::Tensor match_op(const at::Tensor& edge_index, const OptionalTensor& weight, const at::Tensor& order) {
  return match(edge_index, weight, order, false);
}

const Bindings clusters_bindings([](py::module_& module) { module.def("match", match, WithoutGil()); });

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, voxels_op, Synchronises::kYes,
                  "voxels(Tensor pos, Tensor? batch, Tensor size, Tensor? start, Tensor? end) -> Tensor");
  define_operator(library, match_op, Synchronises::kYes,
                  "match(Tensor edge_index, Tensor? weight, Tensor order) -> Tensor");
}

}  // namespace gcnrt::geometry
