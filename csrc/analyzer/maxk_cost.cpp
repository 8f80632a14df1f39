// The time of each form. On the GPU it is about that of the busiest of three: the pipe that a multiprocessor's L1 and
// shared memory share, L2, and memory.
#include <algorithm>
#include <cmath>

#include "analyzer/maxk.h"
#include "kernels/family/workload.h"

namespace gcnrt::maxk {
namespace {

// A cost in cycles of one multiprocessor. `benchmarks/maxk.py forms` sets these, from an H200.
struct Cycles {
  double fixed, each;

  constexpr double operator()(double count) const { return fixed + each * count; }
};

constexpr Cycles kAddEdge{2.9, 0.115}, kPushEdge{1.5, 0.13}, kWindowEdge{1.7, 0.14};  // By entries.
constexpr Cycles kSumRow{30, 0.35}, kPrefetchRow{35, 0.35};                           // By columns.
constexpr Cycles kPullEdge{1.5, 1};                                                   // By cache lines.
constexpr Cycles kRecordRead{0, 0.7}, kScatteredRead{5, 0.7}, kAtomicAdd{1.5, 2.4};   // By sectors, in L2.
constexpr double kPullRowCycles = 65, kRecordEdges = 8;  // Sorting and starting a record cost as much as these edges.
constexpr double kLaunchUs = 2.5, kOverlap = 3;          // The resources' times are added as a vector in this norm.
constexpr double kSectorBytes = 32;

// Nanoseconds on one CPU thread, on the scale of kernels/family/bill.cpp.
constexpr double kCpuEdgeNs = 3, kCpuAddNs = 0.65, kCpuGatherNs = 0.55, kCpuRowByteNs = 0.27, kCpuFarByteNs = 0.17;

struct Sizes {
  double k, width, element, wide, index;

  explicit Sizes(const SparseRequest& request)
      : k(request.k),
        width(request.dense.width),
        element(element_bytes(request.dense.dtype)),
        wide(element_bytes(wide_type(request.dense.dtype))),
        index(index_bytes(request.dense.width)) {}

  double dense_row() const { return width * element; }
  double sparse_row() const { return k * (element + index); }
  // The bytes of a dense row's blocks that hold a kept column.
  double touched(double block) const { return dense_row() * (1 - std::pow(1 - k / width, block / element)); }
};

// How often a source adds to memory: once for each window that it has an edge into.
double runs_of(const GraphStats& graph, const FormSettings& settings) {
  const Census& census = graph.locality(settings.by_community).census;
  const double windows = double(Census::kKinds) / settings.window_rows;
  double runs = 0;
  for (int edges = 1; edges <= Census::kKinds; ++edges)
    runs += census.columns[edges - 1] * windows * (1 - std::pow(1 - 1 / windows, edges));
  return runs;
}

struct Loads {
  double pipe_cycles, l2_cycles, memory_bytes;
};

Loads loads_of(const SparseProblem& problem, const FormSettings& settings) {
  const Sizes sizes(problem.request);
  const GraphStats& graph = problem.graph_for(settings.form);
  const double edges = graph.edges, rows = graph.rows, columns = graph.columns;
  const auto far_bytes = [&](double bytes) {
    return bytes * far_share(graph, problem.device, settings.by_community, bytes);
  };
  const auto sectors = [](double bytes) { return std::ceil(bytes / kSectorBytes); };
  if (settings.form == Form::kSpgemm) {
    const Request& request = problem.request.dense;
    const int record = kSubwarpLanes * entries_per_lane(request.dtype, request.width, problem.request.k);
    const double records = ceil_div(problem.request.k, record),
                 bytes = records * record * (sizes.element + sizes.index);
    return {((edges + kRecordEdges * rows) * records * kAddEdge(record) + rows * kSumRow(sizes.width)) * sizes.wide / 4,
            edges * kRecordRead(sectors(bytes)),
            edges * (8 + far_bytes(bytes)) + rows * sizes.dense_row() + 3 * columns * bytes};
  }
  if (settings.form == Form::kPull) {
    const double tiles = ceil_div(problem.request.k, kWarpLanes);
    return {tiles * (edges * kPullEdge(sizes.touched(128) / 128) + rows * kPullRowCycles),
            is_local(graph) ? 0 : edges * kScatteredRead(sizes.touched(kSectorBytes) / kSectorBytes),
            edges * (8 + far_bytes(sizes.dense_row()) * sizes.touched(64) / sizes.dense_row()) +
                columns * sizes.dense_row() + rows * sizes.sparse_row()};
  }
  const double runs = settings.form == Form::kWindows ? runs_of(graph, settings) : edges;
  const double bytes = sizes.k * (sizes.wide + sizes.index);
  const Cycles edge = settings.form == Form::kWindows ? kWindowEdge : kPushEdge;
  return {edges * edge(sizes.k) + rows * kPrefetchRow(sizes.width), runs * kAtomicAdd(sectors(sizes.k * sizes.wide)),
          edges * (8 + 2 * far_bytes(bytes)) + rows * sizes.dense_row() + 3 * columns * bytes};
}

double gpu_us(const SparseProblem& problem, const FormSettings& settings) {
  const Device& device = problem.device;
  const Loads loads = loads_of(problem, settings);
  const double cycles_per_us = device.processors * device.cycles_per_us;
  double total = 0;
  for (const double us : {loads.pipe_cycles / cycles_per_us, loads.l2_cycles / cycles_per_us,
                          loads.memory_bytes / device.memory_bytes_per_us})
    total += std::pow(us, kOverlap);
  const int launches = settings.form == Form::kSpgemm ? 4 : 2;  // With what their chains of dependent loads take.
  return kLaunchUs * launches + std::pow(total, 1 / kOverlap);
}

double cpu_us(const SparseProblem& problem, const FormSettings& settings) {
  const Sizes sizes(problem.request);
  const bool pulls = settings.form == Form::kPull;
  const GraphStats& graph = problem.graph_for(settings.form);
  const double bytes = pulls ? sizes.touched(64) : sizes.sparse_row();
  const double far = far_share(graph, problem.device, false, pulls ? sizes.dense_row() : bytes);
  const double edge_ns = kCpuEdgeNs + sizes.k * (pulls ? kCpuGatherNs : kCpuAddNs) + far * bytes * kCpuFarByteNs;
  const double result_bytes = problem.request.backward ? sizes.sparse_row() : sizes.dense_row();
  return (1000 + graph.edges * edge_ns + graph.rows * result_bytes * kCpuRowByteNs) / 1000;
}

// The best dense kernel, and a pass over the sources' whole rows before or after it.
double dense_us(const SparseProblem& problem) {
  const GraphStats& graph = problem.graph_for(Form::kDense);
  const Sizes sizes(problem.request);
  const double bytes = problem.by_target.columns * (sizes.dense_row() + sizes.sparse_row());
  const double pass_us =
      problem.device.is_gpu ? kLaunchUs + bytes / problem.device.memory_bytes_per_us : bytes * kCpuRowByteNs / 1000;
  return pass_us + rank(Problem{graph, problem.request.dense, problem.device}, Search::kQuick).front().estimated_us;
}

}  // namespace

double estimate_us(const SparseProblem& problem, const FormSettings& settings) {
  if (settings.form == Form::kDense) return dense_us(problem);
  return problem.device.is_gpu ? gpu_us(problem, settings) : cpu_us(problem, settings);
}

}  // namespace gcnrt::maxk
