// Pooling and the scores of pairs on tensors.
#include "kernels/edge/edge_dot.h"
#include "kernels/segments/reduce.h"
#include "torch/bindings.h"
#include "torch/heads.h"
#include "torch/operators.h"

namespace gcnrt {
namespace {

// A [rows, width] operand as the kernels read it.
at::Tensor matrix(const char* name, const at::Tensor& tensor, int64_t rows, at::ScalarType type, int device) {
  check_device(name, tensor, device_at(device));
  require(tensor.dim() == 2 && tensor.size(0) == rows, name, " has shape ", tensor.sizes(), ", but must have ", rows,
          " rows of features");
  return dense_as(tensor, type);
}

at::Tensor reduce(const Context& context, const Grouping& segments, const at::Tensor& x, SegmentReduction reduction) {
  const at::ScalarType type = x.scalar_type();
  reduction.shape = checked_shape(type, 1, x.size(1));
  const at::Tensor result = empty_tensor(
      {segments.count(), x.size(1)}, reduction.reducer == Reducer::kTied ? wide_scalar_type(type) : type, x.device());
  if (result.numel() == 0) return result;
  reduction.x = reduction.shape.contiguous(x.const_data_ptr());
  reduction.result = reduction.shape.contiguous(result.mutable_data_ptr());
  if (!context.on_gpu()) {
    reduce_segments_cpu(context, segments, reduction);
  } else if constexpr (kWithCuda) {
    reduce_segments_cuda(context, segments, reduction);
  }
  return result;
}

// Pooling.

std::shared_ptr<Membership> membership_of(const at::Tensor& batch, int64_t size, bool known_sorted) {
  require(batch.dim() == 1, "batch has shape ", batch.sizes(), ", but must have one dimension");
  const Scope scope(batch.device());
  const auto span = scope.context().span("gcnrt::prepare");
  const at::ScalarType type = batch.scalar_type();
  require(type == at::kLong || type == at::kInt, "batch must hold int64 or int32 values");
  const RawEdges ids{batch.const_data_ptr(), type == at::kLong, batch.size(0), 0, batch.stride(0)};
  return std::make_shared<Membership>(scope.context(), ids, size, known_sorted);
}

SegmentReduction pooling(std::string_view reducer, const Grouping& segments) {
  require(reducer == "sum" || reducer == "mean" || reducer == "max", "reducer is '", reducer,
          "', but must be sum, mean or max");
  SegmentReduction reduction;
  reduction.reducer = reducer == "max" ? Reducer::kMax : Reducer::kSum;
  reduction.mean = reducer == "mean";
  reduction.rows = segments.items.data();
  return reduction;
}

at::Tensor pool(Membership& members, const at::Tensor& x, std::string_view reducer) {
  const at::Tensor dense = matrix("x", x, members.rows(), x.scalar_type(), members.device());
  const Scope scope(x.device());
  const Grouping& segments = members.segments(scope.context());
  return reduce(scope.context(), segments, dense, pooling(reducer, segments));
}

// A maximum's gradient also needs its input and its result.
at::Tensor pool_backward(Membership& members, const at::Tensor& gradient, std::string_view reducer,
                         const std::vector<at::Tensor>& saved) {
  const at::ScalarType type = gradient.scalar_type();
  const at::Tensor dense = matrix("gradient", gradient, members.count(), type, members.device());
  const Scope scope(dense.device());
  const Context& context = scope.context();
  const Grouping& segments = members.segments(context);
  const RowShape shape = checked_shape(type, 1, dense.size(1));
  const at::Tensor result = empty_tensor({members.rows(), shape.width}, type, dense.device());
  if (result.numel() == 0) return result;
  SegmentReduction reduction = pooling(reducer, segments);
  SegmentSpread spread{shape,
                       reduction.reducer,
                       reduction.mean,
                       members.keys(context),
                       segments.offsets.data(),
                       members.rows(),
                       shape.contiguous(dense.const_data_ptr()),
                       shape.contiguous(result.mutable_data_ptr())};
  at::Tensor x, extremes, ties;
  if (spread.reducer == Reducer::kMax) {
    x = matrix("x", saved.at(0), members.rows(), type, members.device());
    extremes = matrix("the maxima", saved.at(1), members.count(), type, members.device());
    require(x.size(1) == shape.width && extremes.size(1) == shape.width,
            "x and the maxima must be those of the forward call");
    reduction.reducer = Reducer::kTied;
    spread.extremes = reduction.extremes = shape.contiguous(extremes.const_data_ptr());
    ties = reduce(context, segments, x, reduction);
    spread.x = shape.contiguous(x.const_data_ptr());
    spread.ties = shape.contiguous(ties.const_data_ptr());
  }
  if (!context.on_gpu()) {
    spread_segments_cpu(context, spread);
  } else if constexpr (kWithCuda) {
    spread_segments_cuda(context, spread);
  }
  return result;
}

at::Tensor pool_op(const at::Tensor& x, const at::Tensor& batch, int64_t size, std::string_view reducer) {
  return pool(*membership_of(batch, size, false), x, reducer);
}

// A Grouping's keys, items and offsets end to end, for a compiled graph whose pools share their ids. With `has_spare`,
// the id `size` is that of padding, which belongs to no segment.
at::Tensor group_op(const at::Tensor& batch, int64_t size, bool has_spare) {
  const auto members = membership_of(batch, size + has_spare, false);
  const Scope scope(batch.device());
  const Grouping& all = members->segments(scope.context());
  const at::Tensor groups = empty_tensor({2 * batch.size(0) + size + 1}, at::kInt, batch.device());
  join_grouping(scope.context(), {all.keys, all.items, all.offsets.slice(0, size + 1)}, groups.mutable_data_ptr<int>());
  return groups;
}

// `groups` must be what `group` has made of the batch.
at::Tensor pool_groups_op(const at::Tensor& x, const at::Tensor& batch, int64_t size, std::string_view reducer,
                          const at::Tensor& groups) {
  const int64_t rows = batch.numel();
  require(groups.numel() == 2 * rows + size + 1, "groups was made of another batch");
  const at::Tensor dense = matrix("x", x, rows, x.scalar_type(), groups.get_device());
  const Buffer<int> all(share_memory(groups, at::kInt).memory(), groups.numel());
  const Grouping segments{all.slice(0, rows), all.slice(rows, rows), all.slice(2 * rows, size + 1)};
  return reduce(Scope(x.device()).context(), segments, dense, pooling(reducer, segments));
}

// Pairs.

std::shared_ptr<Pairs> pairs_of(const at::Tensor& pairs, int64_t first_rows, int64_t second_rows) {
  const Scope scope(pairs.device());
  const auto span = scope.context().span("gcnrt::build");
  return std::make_shared<Pairs>(scope.context(), raw_edges(pairs), first_rows, second_rows);
}

// `sides` are those that a gradient will need. Sorted now, they keep the GPU busy while the host gets to it.
at::Tensor score_pairs(Pairs& pairs, const at::Tensor& a, const at::Tensor& b, const std::vector<int>& sides) {
  const at::ScalarType type = a.scalar_type();
  const at::Tensor first = matrix("a", a, pairs.rows(Pairs::kFirst), type, pairs.device());
  const at::Tensor second = matrix("b", b, pairs.rows(Pairs::kSecond), type, pairs.device());
  require(a.size(1) == b.size(1), "a is ", a.size(1), " wide, but b is ", b.size(1));
  const RowShape shape = checked_shape(type, 1, a.size(1));
  const Scope scope(a.device());
  const at::Tensor result = empty_tensor({pairs.count()}, wide_scalar_type(type), a.device());
  if (pairs.count() == 0 || shape.width == 0) return result.zero_();
  const int* const ends = pairs.ends(scope.context());
  EdgeDot dot;
  dot.dtype = shape.dtype;
  dot.width = shape.width;
  dot.edges = {ends, ends + pairs.count(), pairs.count()};
  dot.at_sources = first.const_data_ptr();
  dot.at_targets = second.const_data_ptr();
  dot.result = result.mutable_data_ptr();
  if (!scope.context().on_gpu()) {
    edge_dot_cpu(scope.context(), dot);
  } else if constexpr (kWithCuda) {
    edge_dot_cuda(scope.context(), dot);
    for (const int side : sides) pairs.grouped(scope.context(), Pairs::Side(side));
  }
  return result;
}

// For each row of one side: the sum over its pairs of the pair's weight times the row of `others` at its other end.
at::Tensor sum_partners(Pairs& pairs, int side, const at::Tensor& others, const at::Tensor& weights) {
  const int rows = pairs.rows(side == Pairs::kFirst ? Pairs::kSecond : Pairs::kFirst);
  const at::Tensor x = matrix("the features", others, rows, others.scalar_type(), pairs.device());
  check_device("the gradient", weights, x.device());
  require(weights.numel() == pairs.count(), "the gradient must have one value for each pair");
  const Scope scope(x.device());
  const at::Tensor factors = dense_as(weights, wide_scalar_type(x.scalar_type()));
  const auto grouped = pairs.grouped(scope.context(), Pairs::Side(side));
  SegmentReduction reduction;
  reduction.rows = grouped->partners.data();
  reduction.weights = factors.const_data_ptr();
  reduction.weight_count = pairs.count();
  return reduce(scope.context(), grouped->segments, x, reduction);
}

const Bindings segments_bindings([](py::module_& module) {
  py::class_<Membership, std::shared_ptr<Membership>>(module, "Membership")
      .def_property_readonly("count", &Membership::count);
  module.def("membership_of", membership_of, WithoutGil());
  module.def("pool", pool, WithoutGil());
  module.def("pool_backward", pool_backward, WithoutGil());
  py::class_<Pairs, std::shared_ptr<Pairs>>(module, "Pairs");
  module.def("pairs_of", pairs_of, WithoutGil());
  module.def("score_pairs", score_pairs, WithoutGil());
  module.def("sum_partners", sum_partners, WithoutGil());
});

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, pool_op, Synchronises::kNo,
                  "pool(Tensor x, Tensor batch, SymInt size, str reducer) -> Tensor");
}

TORCH_LIBRARY_FRAGMENT(gcnrt_compiler, library) {
  define_operator(library, group_op, Synchronises::kNo, "group(Tensor batch, SymInt size, bool has_spare) -> Tensor");
  define_operator(library, pool_groups_op, Synchronises::kNo,
                  "pool_groups(Tensor x, Tensor batch, SymInt size, str reducer, Tensor groups) -> Tensor");
}

}  // namespace gcnrt
