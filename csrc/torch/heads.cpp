#include "torch/heads.h"

#include <ATen/Context.h>

#include "common/errors.h"
#include "common/rows.h"

namespace gcnrt {

HeldHeads view_heads(const at::Tensor& tensor, at::ScalarType type) {
  const bool adjacent = tensor.dim() == 2 || tensor.size(2) == 1 || tensor.stride(2) == 1;
  const bool usable = tensor.scalar_type() == type && adjacent && is_readable(tensor) &&
                      std::max(tensor.stride(0), tensor.size(1) * tensor.stride(1)) <= INT32_MAX / 8;
  const at::Tensor held = usable ? tensor : dense_as(tensor, type);
  return {
      {held.const_data_ptr(), held.size(0) <= 1 ? 0 : int(held.stride(0)), held.size(1) == 1 ? 0 : int(held.stride(1))},
      held,
      {}};
}

bool is_packed(const Heads& heads, const RowShape& shape) {
  const int64_t strides = (heads.row_stride | heads.head_stride) * element_bytes(shape.dtype);
  return shape.width % pack_columns(shape.dtype) == 0 &&
         (reinterpret_cast<int64_t>(heads.data) | strides) % kPackBytes == 0;
}

HeldHeads packed_heads(const Context& context, const at::Tensor& tensor, at::ScalarType type) {
  const RowShape shape{dtype_of(type), int(tensor.size(1)), int(tensor.size(2))};
  HeldHeads held = view_heads(tensor, type);
  if (!context.on_gpu() || is_packed(held, shape) || tensor.numel() == 0) return held;
  const at::Tensor dense = dense_as(held.tensor, type);
  const int padded = round_up(shape.width, pack_columns(shape.dtype));
  if (padded == shape.width) return {shape.contiguous(dense.const_data_ptr()), dense, {}};
  require(dense.numel() / shape.width <= INT32_MAX, "an operand of shape ", dense.sizes(),
          " has over 2^31 heads, and so needs a width that is a multiple of ", pack_columns(shape.dtype));
  Operands rows;
  rows.dtype = shape.dtype;
  rows.x = dense.const_data_ptr();
  rows.x_rows = dense.numel() / shape.width;
  rows.x_stride = rows.width = shape.width;
  const Bytes copy = copy_rows(context, rows, shape.dtype, padded);
  return {RowShape{shape.dtype, shape.heads, padded}.contiguous(copy.data()), {}, copy};
}

int rows_at(const Graph& graph, Place place) {
  const Topology& topology = graph.structure()->topology;
  return place == Place::kEdge ? topology.edge_count() : topology.rows(place == Place::kTarget ? kForward : kBackward);
}

void check_operand(const char* name, const at::Tensor& tensor, int dimensions, const Graph& graph, Place place,
                   int added) {
  constexpr std::array kPlaces{" sources", " targets", " edges"};
  check_device(name, tensor, graph.device());
  dtype_of(tensor.scalar_type());
  require(tensor.dim() == dimensions, name, " must have ", dimensions, " dimensions, but its shape is ",
          tensor.sizes());
  const int64_t rows = int64_t{rows_at(graph, place)} + added;
  if (tensor.size(0) == rows) return;
  const std::string message =
      text(name, " has ", tensor.size(0), " rows, but the graph has ", rows - added, kPlaces[int(place)],
           added ? text(", and ", added, " added loops follow them") : "", ". Do they belong together?");
  if (place != Place::kEdge && tensor.size(0) < rows) throw IndexError(message);
  throw ValueError(message);
}

RowShape checked_shape(at::ScalarType type, int64_t heads, int64_t width) {
  require(heads >= 0 && width >= 0 && heads <= kMostColumns && width <= kMostColumns && heads * width <= kMostColumns,
          "a row has ", heads, " x ", width, " columns, but the limit is ", kMostColumns);
  return {dtype_of(type), int(heads), int(width)};
}

Request edge_pass_request(Primitive primitive, const RowShape& shape, bool packed, int gathered, const Choice& choice) {
  Request request;
  request.primitive = primitive;
  request.heads = shape.heads;
  request.width = shape.width;
  request.dtype = shape.dtype;
  request.packed = packed;
  request.gathered = gathered;
  request.deterministic = at::globalContext().deterministicAlgorithms();
  request.choice = {primitive == Primitive::kEdgeOp ? nullptr : choice.kernel, choice.group_size,
                    choice.threads_per_block};
  return request;
}

}  // namespace gcnrt
