// Runs a generated pass or network on tensors. gcnrt/ops/programs compiles it, and defines the operators.
#include <algorithm>
#include <bit>

#include "kernels/edge_network/loaded.h"
#include "kernels/edge_program/loaded.h"
#include "runtime/edge_passes.h"
#include "torch/bindings.h"
#include "torch/program_call.h"
#include "torch/recorder.h"
#include "torch/registry.h"

namespace gcnrt {
namespace {

// How a pass is laid out. Each edge loads `gathered` rows of the pass's shape from elsewhere than its own row.
struct ProgramLayout {
  std::vector<ProgramSlot> operands, results;
  bool by_source;
  at::ScalarType type;
  int heads, width, gathered;
  int pack, lanes, state_bytes;
};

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
    ProgramCall call(std::move(operands), {sources, targets, rows_at(graph, Place::kEdge)}, device_);
    call.take_operands(layout_.operands, types, layout_.pack);
    call.make_results(layout_.results, !graph.structure()->topology.measured());
    if (call.counts.edges == 0) return call.results;

    const Scope scope(device_);
    keep_if_recording(scope.context(), graph.structure());
    const bool packed = layout_.lanes < layout_.width && layout_.width >= pack_columns(shape_.dtype);
    run_edge_pass(scope.context(),
                  {*graph.structure(), layout_.by_source ? kBackward : kForward, call.by_edge, call.bytes},
                  edge_pass_request(Primitive::kEdgeReduction, shape_, packed, layout_.gathered, choice),
                  [&](const Context& within, const Traversal& traversal, const Settings& settings) {
                    loaded_.run(within, call.tensors, call.types, traversal, settings.threads_per_block);
                  });
    return call.results;
  }

 private:
  ProgramLayout layout_;
  RowShape shape_;
  c10::Device device_;
  LoadedProgram loaded_;
};

class NetworkKernel {
 public:
  NetworkKernel(std::vector<ProgramSlot> operands, std::vector<ProgramSlot> results, bool by_source,
                std::array<int, 5> blocking, const std::string& cubin, c10::Device device)
      : operands_(std::move(operands)),
        results_(std::move(results)),
        direction_(by_source ? kBackward : kForward),
        device_(device),
        loaded_(Scope(device).context(), cubin.data(), std::bit_cast<network::Blocking>(blocking), sums_of(results_)) {}

  // Without a graph, `sources` is the number of rows.
  std::vector<at::Tensor> run(const OptionalTensor& edge_index, int64_t sources, int64_t targets,
                              const OptionalTensor& types, std::vector<at::Tensor> operands) const {
    if (edge_index) check_device("edge_index", *edge_index, device_, "the program");
    const auto structure = edge_index ? find_structure(*edge_index, sources, targets) : nullptr;
    const int64_t count = structure ? structure->topology.edge_count() : sources;
    require(count >= 0 && count <= kMostEdges, "the program has ", count, " rows, but the limit is ", kMostEdges);
    ProgramCall call(std::move(operands), {sources, targets, count}, device_);
    call.take_operands(operands_, types, std::nullopt);
    call.make_results(results_, false);
    if (count == 0) return call.results;
    require<IndexError>(sources > 0 && targets > 0 && (!call.type_ids.defined() || call.types.count > 0),
                        "the program has edges, but no rows for them to read");

    const Scope scope(device_);
    const Context& context = scope.context();
    network::SortedEdges edges{.count = int(count), .types = call.types};
    if (structure) {
      keep_if_recording(context, structure);
      Topology& topology = structure->topology;
      const EdgeList list = topology.edges(context, kForward);
      edges.sources = list.sources, edges.targets = list.targets, edges.nodes = topology.rows(direction_);
      if (std::ranges::any_of(sums_of(results_), &network::Sum::is_onto_nodes)) {
        edges.order = topology.edge_order(context, direction_).data();
        edges.indptr = topology.csr(context, direction_)->indptr.data();
      }
    }
    loaded_.run(context, call.tensors, edges);
    return call.results;
  }

 private:
  static std::vector<network::Sum> sums_of(const std::vector<ProgramSlot>& results) {
    std::vector<network::Sum> sums;
    for (const ProgramSlot& slot : results) {
      if (slot.place != "edge") sums.push_back({slot.width, slot.place != "shared"});
    }
    return sums;
  }

  std::vector<ProgramSlot> operands_, results_;
  Direction direction_;
  c10::Device device_;
  network::LoadedNetwork loaded_;
};

const Bindings edge_program_bindings([](py::module_& module) {
  using Slots = std::vector<ProgramSlot>;
  py::class_<ProgramSlot>(module, "ProgramSlot").def(py::init<std::string, at::ScalarType, int, int>());
  py::class_<ProgramLayout>(module, "ProgramLayout")
      .def(py::init<Slots, Slots, bool, at::ScalarType, int, int, int, int, int, int>());
  py::class_<ProgramKernel>(module, "ProgramKernel")
      .def(py::init<const ProgramLayout&, const std::string&, c10::Device>())
      .def("run", &ProgramKernel::run, WithoutGil());
  py::class_<NetworkKernel>(module, "NetworkKernel")
      .def(py::init<Slots, Slots, bool, std::array<int, 5>, const std::string&, c10::Device>())
      .def("run", &NetworkKernel::run, WithoutGil());
});

}  // namespace
}  // namespace gcnrt
