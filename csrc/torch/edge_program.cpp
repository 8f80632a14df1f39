// Runs a generated pass on tensors. gcnrt/ops/programs compiles it, and defines the operator edge_program.
#include "kernels/edge_program/loaded.h"
#include "runtime/edge_passes.h"
#include "torch/bindings.h"
#include "torch/heads.h"
#include "torch/recorder.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

// An operand or a result: [rows, heads, width], without the heads if there is one, and without rows if it is shared.
struct ProgramSlot {
  std::string place;  // "source", "target", "edge", "type" or "shared".
  at::ScalarType type;
  int heads, width;

  c10::SmallVector<int64_t, 3> sizes(int64_t rows) const {
    c10::SmallVector<int64_t, 3> all;
    if (place != "shared") all.push_back(rows);
    if (heads > 1) all.push_back(heads);
    return all.push_back(width), all;
  }
};

// How a pass is laid out. Each edge loads `gathered` rows of the pass's shape from elsewhere than its own row.
struct ProgramLayout {
  std::vector<ProgramSlot> operands, results;
  bool by_source;
  at::ScalarType type;
  int heads, width, gathered;
  int pack, lanes, state_bytes;
};

// Its own memory, if a lane can load `pack` columns of it at once.
Heads view_slot(at::Tensor& tensor, const ProgramSlot& slot, int pack) {
  const auto view = [&] {
    const int64_t rows = slot.place != "shared" && tensor.size(0) > 1 ? tensor.stride(0) : 0;
    return std::pair(rows, slot.heads > 1 ? tensor.stride(-2) : 0);
  };
  const auto [rows, heads] = view();
  const int64_t size = tensor.element_size(),
                alignment = std::min<int64_t>(slot.width > 1 ? pack * size : 1, kPackBytes);
  const bool usable = is_readable(tensor) && is_adjacent(tensor, -1) &&
                      std::max(rows, slot.heads * heads) <= INT32_MAX / 8 &&
                      (reinterpret_cast<int64_t>(tensor.const_data_ptr()) | (rows | heads) * size) % alignment == 0;
  if (!usable) tensor = dense_as(tensor, slot.type);
  return {tensor.const_data_ptr(), int(view().first), int(view().second)};
}

class ProgramKernel {
 public:
  ProgramKernel(const ProgramLayout& layout, const std::string& cubin, c10::Device device)
      : layout_(layout),
        shape_(checked_shape(layout.type, layout.heads, layout.width)),
        device_(device),
        loaded_(Scope(device).context(), cubin.data(), layout.heads * layout.lanes, layout.state_bytes) {}

  std::vector<at::Tensor> run(const at::Tensor& edge_index, int64_t sources, int64_t targets,
                              const OptionalTensor& types, std::vector<at::Tensor> operands, std::string_view kernel,
                              int64_t group_size, int64_t threads_per_block) const {
    check_device("edge_index", edge_index, device_, "the program");
    const Graph graph = plain_graph(edge_index, sources, targets);
    const Choice choice = make_choice(kernel, group_size, threads_per_block, false, false);
    const int edges = rows_at(graph, Place::kEdge);
    const auto rows_of = [&](const ProgramSlot& slot) -> int64_t {
      return slot.place == "source" ? sources : slot.place == "target" ? targets : edges;
    };
    require(operands.size() == layout_.operands.size(), "the program takes ", layout_.operands.size(),
            " operands, but is given ", operands.size());

    std::vector<Heads> tensors;
    int64_t tensor_bytes = 0, type_count = -1;
    bool by_edge = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ProgramSlot& slot = layout_.operands[i];
      at::Tensor& operand = operands[i];
      check_device("an operand", operand, device_);
      if (slot.place == "type" && type_count < 0 && operand.dim() > 0) type_count = operand.size(0);
      const auto sizes = slot.sizes(slot.place == "type" ? type_count : rows_of(slot));
      require(operand.sizes() == at::IntArrayRef(sizes) && operand.scalar_type() == slot.type, "operand ", i, " is ",
              operand.scalar_type(), operand.sizes(), ", but the program and the graph need ", slot.type,
              at::IntArrayRef(sizes));
      tensors.push_back(view_slot(operand, slot, layout_.pack));
      tensor_bytes += operand.nbytes();
      by_edge |= slot.place == "edge" || slot.place == "type";
    }
    require(type_count < 0 || (types && types->sizes() == at::IntArrayRef{edges} && types->device() == device_),
            "the program needs a type for each of the graph's ", edges, " edges, on its device");
    const at::Tensor ids = type_count < 0 ? at::Tensor() : dense_as(*types, at::kLong);
    const EdgeTypes edge_types{ids.defined() ? ids.const_data_ptr<int64_t>() : nullptr,
                               int(std::min(type_count, kMostNodes))};

    std::vector<at::Tensor> results;
    const bool skips_edges = !graph.structure()->topology.measured();
    for (const ProgramSlot& slot : layout_.results) {
      at::Tensor& result = results.emplace_back(empty_tensor(slot.sizes(rows_of(slot)), slot.type, device_));
      if (edges == 0 || (skips_edges && slot.place == "edge")) result.zero_();
      tensors.push_back({result.mutable_data_ptr()});
      tensor_bytes += result.nbytes();
      by_edge |= slot.place == "edge";
    }
    if (edges == 0) return results;

    const Scope scope(device_);
    keep_if_recording(scope.context(), graph.structure());
    const bool packed = layout_.lanes < layout_.width && layout_.width >= pack_columns(shape_.dtype);
    run_edge_pass(scope.context(),
                  {*graph.structure(), layout_.by_source ? kBackward : kForward, by_edge, tensor_bytes},
                  edge_pass_request(Primitive::kEdgeReduction, shape_, packed, layout_.gathered, choice),
                  [&](const Context& within, const Traversal& traversal, const Settings& settings) {
                    loaded_.run(within, tensors, edge_types, traversal, settings.threads_per_block);
                  });
    return results;
  }

 private:
  ProgramLayout layout_;
  RowShape shape_;
  c10::Device device_;
  LoadedProgram loaded_;
};

const Bindings edge_program_bindings([](py::module_& module) {
  using Slots = std::vector<ProgramSlot>;
  py::class_<ProgramSlot>(module, "ProgramSlot").def(py::init<std::string, at::ScalarType, int, int>());
  py::class_<ProgramLayout>(module, "ProgramLayout")
      .def(py::init<Slots, Slots, bool, at::ScalarType, int, int, int, int, int, int>());
  py::class_<ProgramKernel>(module, "ProgramKernel")
      .def(py::init<const ProgramLayout&, const std::string&, c10::Device>())
      .def("run", &ProgramKernel::run, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
