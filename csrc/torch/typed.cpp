#include "torch/typed.h"

#include <algorithm>
#include <span>

#include "common/errors.h"
#include "common/gpu.h"
#include "graph/topology.h"
#include "kernels/family/request.h"
#include "kernels/typed/typed.h"
#include "torch/recorder.h"

namespace gcnrt {
namespace {

// Which rows of a GEMM's operands belong to which type.
class TypeGrouping {
 public:
  TypeGrouping(const Context& context, const at::Tensor& x, const TypedOrder& order) {
    if constexpr (kWithCuda) bad_flag_ = order.checked && context.on_gpu() ? gpu::bad_index_flag() : nullptr;
    if (order.offsets) offsets_ = integers(context, "offsets", *order.offsets, x);
    if (order.index) index_ = integers(context, "index", *order.index, x);
    require(types() >= 0, "offsets is empty, but must have one more value than there are types");
  }

  bool is_typed() const { return offsets_.has_value(); }
  int types() const { return offsets_ ? offsets_->size(0) - 1 : 1; }
  int64_t positions(const at::Tensor& unindexed) const { return index_ ? index_->size(0) : unindexed.size(0); }
  Segments segments(int64_t positions) const {
    return {offsets_ ? offsets_->const_data_ptr<int>() : nullptr, types(), int(positions), 1, bad_flag_};
  }

  TypedRows rows(const at::Tensor& matrix, int64_t width, bool indexed) const {
    return {matrix.const_data_ptr(), matrix.stride(0), int(matrix.size(0)), int(width),
            indexed && index_ ? index_->const_data_ptr<int>() : nullptr};
  }

  // A GPU would have to be waited for, so there the kernel reads the offsets, and sets the flag.
  void check_covers(const at::Tensor& x) const {
    const int64_t rows = positions(x);
    require(x.size(0) == rows, "x has ", x.size(0), " rows, but there are types for ", rows);
    require(types() > 0 || rows == 0, "there are ", rows, " rows, but no types");
    if (bad_flag_) return;
    const auto values = [](const at::Tensor& vector) {
      return std::span(vector.const_data_ptr<int>(), vector.size(0));
    };
    if (offsets_) {
      const auto offsets = values(*offsets_);
      require(offsets.front() == 0 && offsets.back() == rows && std::ranges::is_sorted(offsets),
              "offsets must rise from 0 to the number of rows, ", rows);
    }
    if (!index_) return;
    std::vector<bool> is_named(rows);
    for (const int row : values(*index_)) {
      require(row >= 0 && row < rows && !is_named[row], "order must name each of ", rows, " rows once, but has ", row);
      is_named[row] = true;
    }
  }

 private:
  static at::Tensor integers(const Context& context, const char* name, const at::Tensor& tensor, const at::Tensor& x) {
    check_device(name, tensor, x.device(), "x");
    require(tensor.dim() == 1 && tensor.scalar_type() == at::kInt && tensor.size(0) <= kMostEdges, name,
            " must be a vector of at most ", kMostEdges, " int32 values");
    const at::Tensor dense = tensor.contiguous();
    if (context.recording) keep_if_recording(context, std::make_shared<c10::Storage>(dense.storage()));
    return dense;
  }

  OptionalTensor offsets_, index_;
  int* bad_flag_ = nullptr;
};

struct WeightShape {
  int64_t types, heads, in, out;

  WeightShape(at::IntArrayRef sizes, const TypeGrouping& grouping) {
    require(grouping.is_typed() ? sizes.size() == 3 || sizes.size() == 4 : sizes.size() == 2, "weight has shape ",
            sizes, ", but must have shape [types, in, out] or [types, heads, in, out]");
    types = grouping.is_typed() ? sizes[0] : 1, heads = sizes.size() == 4 ? sizes[1] : 1;
    in = sizes[sizes.size() - 2], out = sizes.back();
    require(types == grouping.types(), "weight has ", types, " types, but the rows have ", grouping.types());
    require(std::max({heads, heads * in, heads * out}) <= kMostColumns, "weight has shape ", sizes,
            ", but the limit is ", kMostColumns, " columns, of all heads together");
  }
};

at::Tensor checked_rows(const char* name, const at::Tensor& rows, const at::Tensor& x, int64_t columns) {
  check_like(name, rows, x);
  require<RuntimeError>(rows.dim() == 2 && rows.size(1) == columns, name, " has shape ", rows.sizes(),
                        ", but the weight needs shape [rows, ", columns, "]");
  require(rows.size(0) <= kMostNodes, name, " has ", rows.size(0), " rows, but the limit is ", kMostNodes);
  return is_adjacent(rows, 1) && is_readable(rows) ? rows : dense_as(rows, rows.scalar_type());
}

std::shared_ptr<void> span_of(const Context& context, const char* kernel, int64_t rows, const WeightShape& shape,
                              const at::Tensor& x, bool is_typed) {
  if (!context.begin_span) return nullptr;
  if (!is_typed) {
    return context.begin_span(text("gcnrt::linear kernel=small rows=", rows, " in=", shape.in, " out=", shape.out,
                                   " element_bytes=", x.element_size()));
  }
  return context.begin_span(text("gcnrt::typed_linear kernel=", kernel, " rows=", rows, " types=", shape.types,
                                 " heads=", shape.heads, " in=", shape.in, " out=", shape.out,
                                 " element_bytes=", x.element_size()));
}

// Calling cuBLAS costs the host four times what a launch of ours does, which outweighs its faster kernels up to this
// many multiplications. From benchmarks/typed.py's nodes and products.
bool is_small(const at::Tensor& rows, int64_t columns) {
  return rows.numel() * columns <= (rows.is_cuda() ? 1 << 27 : 1 << 14) && columns <= kMostColumns &&
         rows.size(1) <= kMostColumns;
}

}  // namespace

OptionalTensor small_gemm(const at::Tensor& x, const at::Tensor& weight, const GemmForm& form) {
  constexpr int kMostSteps = 512;  // The typed GEMM has no split-K.
  if (!is_small(x, weight.size(form.transposed ? 0 : 1)) || x.size(1) > kMostSteps) return std::nullopt;
  return typed_gemm(x, weight, {}, form);
}

OptionalTensor small_outer(const at::Tensor& left, const at::Tensor& right) {
  if (!is_small(left, right.size(1))) return std::nullopt;
  return typed_outer(left, right, {left.size(1), right.size(1)}, {});
}

at::Tensor typed_gemm(const at::Tensor& features, const at::Tensor& weight, const TypedOrder& order,
                      const GemmForm& form) {
  const auto& [permutes, transposed, bias, onto] = form;
  const Scope scope(features.device());
  const Context& context = scope.context();
  const DType dtype = dtype_of(features.scalar_type());
  const TypeGrouping grouping(context, features, order);
  check_like("weight", weight, features);
  WeightShape shape(weight.sizes(), grouping);
  if (transposed) std::swap(shape.in, shape.out);
  const at::Tensor x = checked_rows("x", features, features, shape.heads * shape.in);
  const int64_t rows = grouping.positions(x);
  if (order.checked) grouping.check_covers(x);
  if (bias) {
    check_like("bias", *bias, x);
    require(bias->numel() == shape.types * shape.heads * shape.out && bias->dim() >= 2 && bias->size(0) == shape.types,
            "bias has shape ", bias->sizes(), ", but must have shape [", shape.types, ", ", shape.heads * shape.out,
            "]");
  }
  const std::array sizes{rows, shape.heads * shape.out};
  const at::Tensor y = onto ? *onto : empty_tensor(sizes, x.scalar_type(), x.device());
  require<RuntimeError>(y.sizes() == at::IntArrayRef(sizes), "a product of shape ", at::IntArrayRef(sizes),
                        " cannot be added to a tensor of shape ", y.sizes());
  if (y.numel() == 0 || shape.types == 0) return y;

  const bool usable = is_readable(weight) && (is_adjacent(weight, -1) || is_adjacent(weight, -2));
  const at::Tensor matrices = usable ? weight : dense_as(weight, weight.scalar_type());
  const bool by_column = !is_adjacent(matrices, -1);
  const Bytes added = share_memory(bias, x.scalar_type());
  const TypedGemm gemm{dtype,
                       grouping.segments(rows),
                       int(shape.heads),
                       grouping.rows(x, shape.in, true),
                       grouping.rows(y, shape.out, permutes),
                       {matrices.const_data_ptr(), matrices.stride(0), shape.heads > 1 ? matrices.stride(1) : 0,
                        matrices.stride(by_column ? -1 : -2), by_column != transposed},
                       added.data(),
                       onto.has_value()};
  const auto span = span_of(context, "product", rows, shape, x, grouping.is_typed());
  if (!context.on_gpu()) {
    typed_gemm_cpu(context, gemm);
  } else if constexpr (kWithCuda) {
    typed_gemm_cuda(context, gemm);
  }
  return y;
}

at::Tensor typed_outer(const at::Tensor& left_rows, const at::Tensor& right_rows, at::IntArrayRef sizes,
                       const TypedOrder& order, std::array<bool, 2> indexed) {
  const Scope scope(left_rows.device());
  const Context& context = scope.context();
  const DType dtype = dtype_of(left_rows.scalar_type());
  const TypeGrouping grouping(context, left_rows, order);
  const WeightShape shape(sizes, grouping);
  const at::Tensor left = checked_rows("x", left_rows, left_rows, shape.heads * shape.in);
  const at::Tensor right = checked_rows("the gradient", right_rows, left, shape.heads * shape.out);
  if (order.checked) {
    require(left.size(0) == right.size(0), "x has ", left.size(0), " rows, but the gradient has ", right.size(0));
    grouping.check_covers(left);
  }
  const at::Tensor result = empty_tensor(sizes, left.scalar_type(), left.device());
  if (result.numel() == 0) return result;
  const TypedOuter outer{dtype,
                         grouping.segments(grouping.positions(left)),
                         int(shape.heads),
                         grouping.rows(left, shape.in, indexed[0]),
                         grouping.rows(right, shape.out, indexed[1]),
                         result.mutable_data_ptr()};
  const auto span = span_of(context, "outer", outer.segments.rows, shape, left, grouping.is_typed());
  if (!context.on_gpu()) {
    typed_outer_cpu(context, outer);
  } else if constexpr (kWithCuda) {
    typed_outer_cuda(context, outer);
  }
  return result;
}

}  // namespace gcnrt
