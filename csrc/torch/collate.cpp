// Collation and padding on tensors. The loaders make all that these take, and vouch for it.
#include "kernels/collate/collate.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include "graph/ready.h"
#include "kernels/collate/pad.h"
#include "torch/bindings.h"
#include "torch/epilogue.h"
#include "torch/graph.h"
#include "torch/operators.h"

namespace gcnrt {
namespace {

// One array of a collection: [..., the length of all graphs, ...], with a strip for each index before that dimension.
struct Field {
  at::Tensor values;  // With no elements, it stands for zeros.
  int64_t dimension;
  int length;
  bool has_total;
  std::vector<int> increments;  // Of each strip.
};

int widest_unit(int64_t bytes) { return std::min<int64_t>(bytes & -bytes, kPackBytes); }

// [tallies + 1, graphs + 1]: `chosen` as in Picks, and then the ids. `counts` is [all graphs, tallies].
at::Tensor table_of(const at::Tensor& counts, const std::vector<int64_t>& ids, bool is_pinned) {
  const int64_t graphs = ids.size(), tallies = counts.size(1), *const sizes = counts.const_data_ptr<int64_t>();
  at::Tensor table = at::empty({tallies + 1, graphs + 1}, counts.options().pinned_memory(is_pinned));
  int64_t* row = table.mutable_data_ptr<int64_t>();
  for (int64_t tally = 0; tally < tallies; ++tally, row += graphs + 1) {
    row[0] = 0;
    for (int64_t at = 0; at < graphs; ++at) row[at + 1] = row[at] + sizes[ids[at] * tallies + tally];
  }
  *std::copy(ids.begin(), ids.end(), row) = 0;
  return table;
}

// `stored` is as in Picks, and `counts` is on the host. There is at least one id.
std::vector<at::Tensor> collate_fields(const std::vector<const Field*>& fields, const at::Tensor& stored,
                                       const at::Tensor& counts, const std::vector<int64_t>& ids) {
  const Scope scope(stored.device());
  const auto span = scope.context().span("gcnrt::collate");
  const at::Tensor on_host = table_of(counts, ids, stored.is_cuda());
  const at::Tensor on_device = on_host.to(stored.device(), at::kLong, /*non_blocking=*/true);
  const int64_t graphs = ids.size(), *const chosen = on_device.const_data_ptr<int64_t>();
  const Picks picks{stored.const_data_ptr<int64_t>(), chosen, chosen + stored.size(0) * (graphs + 1), stored.size(1),
                    graphs};
  std::vector<at::Tensor> results;
  std::vector<Strip> strips;
  for (const Field* const field : fields) {
    const auto& [values, dimension, length, has_total, increments] = *field;
    const int64_t rows = on_host.const_data_ptr<int64_t>()[length * (graphs + 1) + graphs];
    std::vector<int64_t> sizes = values.sizes().vec();
    sizes[dimension] = rows + has_total;
    results.push_back(empty_tensor(sizes, values.scalar_type(), values.device()));
    int64_t row_bytes = values.element_size();
    for (size_t inner = dimension + 1; inner < sizes.size(); ++inner) row_bytes *= sizes[inner];
    const auto* const from = values.numel() ? static_cast<const char*>(values.const_data_ptr()) : nullptr;
    auto* const to = static_cast<char*>(results.back().mutable_data_ptr());
    for (size_t part = 0; part < increments.size() && row_bytes > 0; ++part) {
      const int unit = increments[part] != kNoTally || has_total ? values.element_size() : widest_unit(row_bytes);
      strips.push_back({from ? from + part * values.size(dimension) * row_bytes : nullptr,
                        to + part * sizes[dimension] * row_bytes, row_bytes / unit, rows, unit, length,
                        increments[part], has_total});
    }
  }
  collate(scope.context(), picks, strips);
  return results;
}

// If both are plain and contiguous, and the buffer is longer in one dimension at most.
std::optional<CornerCopy> as_corner_copy(const at::Tensor& tensor, const at::Tensor& buffer) {
  const bool is_plain = is_readable(tensor) && !tensor.is_conj() && !tensor.unsafeGetTensorImpl()->is_python_dispatch();
  if (!is_plain || !tensor.is_contiguous() || !buffer.is_contiguous()) return {};
  int64_t runs = 1, dim = 0;
  for (; dim < tensor.dim() && tensor.size(dim) == buffer.size(dim); ++dim) runs *= tensor.size(dim);
  if (dim == tensor.dim()) {
    runs = 1;
  } else if (tensor.sizes().slice(dim + 1) != buffer.sizes().slice(dim + 1)) {
    return {};
  }
  const void* const from = tensor.const_data_ptr();
  void* const to = buffer.mutable_data_ptr();
  const int64_t bytes = tensor.nbytes() / runs, padded_bytes = buffer.nbytes() / runs;
  const int unit =
      widest_unit(bytes | padded_bytes | reinterpret_cast<intptr_t>(from) | reinterpret_cast<intptr_t>(to));
  return CornerCopy{from, to, runs, bytes / unit, padded_bytes / unit, unit};
}

// Copies each tensor to the leading corner of its buffer, and the numbers to the start of `on_device`.
void load_buffers(const std::vector<at::Tensor>& tensors, const std::vector<at::Tensor>& buffers,
                  const std::vector<int64_t>& numbers, const at::Tensor& on_device) {
  require(tensors.size() == buffers.size(), "each tensor needs a buffer");
  require(on_device.is_contiguous() && int64_t(numbers.size()) <= on_device.numel(), "the numbers need more room");
  const Scope scope(on_device.device());
  const auto span = scope.context().span("gcnrt::pad");
  const at::NoGradGuard no_grad;
  std::vector<CornerCopy> copies;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const at::Tensor &tensor = tensors[index], &buffer = buffers[index];
    check_device("a buffer", buffer, on_device.device(), "the replay");
    check_like("an input", tensor, buffer);
    require(std::ranges::equal(tensor.sizes(), buffer.sizes(), std::less_equal{}), "an input has shape ",
            tensor.sizes(), ", but its buffer has ", buffer.sizes());
    if (tensor.numel() == 0) continue;
    if (const auto copy = as_corner_copy(tensor, buffer)) {
      copies.push_back(*copy);
    } else {
      buffer.as_strided(tensor.sizes(), buffer.strides()).copy_(tensor);
    }
  }
  copy_corners(scope.context(), copies, numbers, on_device.mutable_data_ptr<int64_t>());
}

// int32 [2, E]. `real` holds the sources, the targets and the edges that are no padding. See PaddedEdges.
at::Tensor pad_edges_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, bool flip, bool sources_wrap,
                        bool targets_wrap, const at::Tensor& real, const OptionalTensor& is_bad) {
  const RawEdges raw = raw_edges(edge_index);
  require(sources > 0 && targets > 0 && std::max(sources, targets) <= kMostNodes, "padded edges need 1 to ", kMostNodes,
          " sources and targets");
  check_device("real", real, edge_index.device());
  if (is_bad) check_device("is_bad", *is_bad, edge_index.device());
  require(real.numel() == 3 && real.is_contiguous(), "real must hold 3 counts");
  require(!is_bad || is_bad->numel() == 1, "is_bad must hold 1 flag");
  const Scope scope(edge_index.device());
  const at::Tensor ends = empty_tensor({2, raw.count}, at::kInt, edge_index.device());
  pad_edges(scope.context(), {raw,
                              flip,
                              {sources_wrap, targets_wrap},
                              {sources, targets},
                              real.const_data_ptr<int64_t>(),
                              ends.mutable_data_ptr<int>(),
                              is_bad ? is_bad->mutable_data_ptr<int64_t>() : nullptr});
  return ends;
}

void clear_padding_op(const at::Tensor& matrix, const at::Tensor& real_rows) {
  check_device("real_rows", real_rows, matrix.device());
  require(matrix.dim() > 0 && matrix.is_contiguous() && real_rows.numel() == 1,
          "clear_padding takes contiguous rows and one count");
  if (matrix.numel() == 0) return;
  const Scope scope(matrix.device());
  clear_padding(scope.context(), static_cast<std::byte*>(matrix.mutable_data_ptr()), matrix.size(0),
                matrix.nbytes() / matrix.size(0), real_rows.const_data_ptr<int64_t>());
}

// `by_node` [5, nodes + 1] holds each direction's offsets, then its degrees, and the loops. `by_edge` [6, edges] holds
// the sources, the targets, each direction's neighbours, and then its order.
std::shared_ptr<Structure> adopt_batch(const at::Tensor& by_node, const at::Tensor& by_edge, std::array<bool, 2> sorted,
                                       bool symmetric, bool may_repeat_loops, int64_t most_degree, int reach) {
  const Scope scope(by_node.device());
  const int nodes = by_node.size(1) - 1, edges = by_edge.size(1);
  const Buffer<int> of_nodes(share_memory(by_node, at::kInt).memory(), by_node.numel());
  const Buffer<int> of_edges(share_memory(by_edge, at::kInt).memory(), by_edge.numel());
  const auto node_row = [&](int64_t row) { return of_nodes.slice(row * (nodes + 1), nodes + 1); };
  const auto edge_row = [&](int64_t row) { return of_edges.slice(row * edges, edges); };
  const auto ready = std::make_shared<ReadyEdges>();
  ready->ends = of_edges.slice(0, 2 * int64_t{edges});
  ready->count = edges;
  for (const Direction side : {kForward, kBackward}) {
    ready->sides[side] = {
        nodes, sorted[side], most_degree, node_row(side), edge_row(2 + side), edge_row(4 + side), node_row(2 + side)};
  }
  ready->loops = node_row(4).slice(0, nodes);
  ready->may_repeat_loops = may_repeat_loops;
  ready->symmetric = symmetric;
  ready->reach = reach;
  return std::make_shared<Structure>(scope.context(), ready);
}

const Bindings collate_bindings([](py::module_& module) {
  py::class_<Field>(module, "Field")
      .def(py::init([](const at::Tensor& values, int64_t dimension, int length, bool has_total,
                       const std::vector<int>& increments) {
        return Field{dense_as(values, values.scalar_type()), dimension, length, has_total, increments};
      }));
  module.def("collate", collate_fields, WithoutGil());
  module.def("load_buffers", load_buffers, WithoutGil());
  module.def("adopt_batch", adopt_batch, WithoutGil());
});

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt_replay, library) {
  define_operator(library, pad_edges_op, Synchronises::kNo,
                  "pad_edges(Tensor edge_index, int sources, int targets, bool flip, bool sources_wrap, "
                  "bool targets_wrap, Tensor real, Tensor(a!)? is_bad) -> Tensor");
  define_operator(library, clear_padding_op, Synchronises::kNo,
                  "clear_padding(Tensor(a!) matrix, Tensor real_rows) -> ()");
  define_operator(library, column_sum, Synchronises::kNo, "column_sum(Tensor matrix) -> Tensor");
}

}  // namespace gcnrt
