// cuSPARSE spreads a NaN or an infinity in node 0 to every row, so it runs only when it is asked for. NVIDIA's release
// notes add that algorithm 3 is not repeatable before CUDA 13.1, and that many columns go wrong before 13.1.1.
#include "common/arrays.h"
#include "kernels/cusparse/spmm.h"
#include "kernels/family/call.h"
#include "kernels/registry.h"

namespace gcnrt {
namespace {

constexpr Term kLibraryLaunch{"LibraryLaunch", kFixed, 6.13};
constexpr Term kLibraryEdges{"LibraryEdges", kFixed, 2.31};
constexpr Term kLibraryRows{"LibraryRows", kFixed, 13.8};
constexpr Term kLibraryBytes{"LibraryBytes", kFixed, 0.592};
constexpr Term kLibraryStreamedBytes{"LibraryStreamedBytes", kFixed, 4.27};
constexpr Term kLibraryMisses{"LibraryMisses", kFixed, 0.64};
constexpr Term kLibraryUnaligned{"LibraryUnaligned", kFixed, 0.897};
constexpr Term kLibraryRepeatable{"LibraryRepeatable", kFixed, 9.61e-06};

const char* fallback_reason(const Problem& problem) {
  if (!problem.device.is_gpu) return "runs only on a GPU, and this graph is on the CPU";
  return problem.request.width > UINT16_MAX ? "takes at most 65535 columns" : nullptr;
}

std::vector<Settings> candidates(const Problem&, Search) {
  const RowGroupShape unpadded{.packed = false};
  return {{.row_group = unpadded, .algorithm = 2}, {.row_group = unpadded, .algorithm = 3}};
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  const auto& [graph, request, device] = problem;
  Bill bill(problem, settings, charges);
  if (request.x_bytes() == 2) {
    bill.add_copy(graph.rows, 3);
    bill.add_copy(graph.columns, 2);
  }
  const int width = request.width;
  const double wide_row =
      (width <= 16 ? round_up(width, 8) : round_up(width, 32)) * element_bytes(wide_type(request.dtype));
  bill.add(kLibraryLaunch, 1);
  bill.add_cycles(kLibraryEdges, graph.edges);
  bill.add_cycles(kLibraryRows, graph.rows);
  bill.add_cycles(kLibraryBytes, graph.edges * wide_row / Bill::kSectorBytes);
  bill.add_bytes(kLibraryStreamedBytes, graph.rows * wide_row);
  bill.add_bytes(kLibraryMisses, graph.edges * wide_row * bill.misses(device.l2_bytes / 2.0, wide_row, graph.edges));
  bill.add_cycles(kLibraryUnaligned, (width % 4 != 0) * graph.edges * wide_row / Bill::kSectorBytes);
  bill.add_cycles(kLibraryRepeatable, (settings.algorithm == 3) * graph.edges * wide_row / Bill::kSectorBytes);
  return bill.end_phase();
}

struct CoalescedValues {
  Bytes bytes;
};

void multiply(const KernelCall& call, const void* x, void* sums) {
  const Context& context = call.context;
  Topology& topology = call.topology;
  Memo& memo = call.weighting.memo();
  const Factors& factors = call.weighting.factors();
  const int columns = topology.columns(call.side), width = call.operands.width, algorithm = call.settings.algorithm;
  const auto coalesced = topology.memo().get<Coalesced>(
      context, {call.side}, [&] { return coalesce(context, *topology.csr(context, call.side), columns); });
  const auto values = memo.get<CoalescedValues>(context, {call.direction}, [&] {
    return CoalescedValues{
        coalesce_values(context, *coalesced, factors.dtype, call.values().data(), factors.row_scale(call.direction))};
  });
  if constexpr (kWithCuda) {
    const Memo::Key key{call.direction, width, algorithm, reinterpret_cast<int64_t>(context.stream)};
    const auto prepare = [&] {
      return CusparseSpmm(coalesced->csr, values->bytes, columns, width, factors.dtype, algorithm);
    };
    memo.get<CusparseSpmm>(context, key, prepare)->run(context, x, sums);
  }
}

// cuSPARSE takes no float32 values with 16-bit features, so those are widened first.
void launch(const KernelCall& call) {
  const Operands& operands = call.operands;
  with_wide_sums(call.context, operands, [&](void* sums, int64_t bytes) {
    if (call.topology.edge_count() == 0) return clear_bytes(call.context, sums, bytes);
    const bool usable = operands.dtype == wide_type(operands.dtype) && operands.x_stride == operands.width &&
                        reinterpret_cast<uintptr_t>(operands.x) % kPackBytes == 0;
    const Bytes copy = usable ? Bytes{} : copy_rows(call.context, operands, wide_type(operands.dtype), operands.width);
    multiply(call, usable ? operands.x : copy.data(), sums);
  });
}

}  // namespace

constinit const Family kCusparse{
    .name = "cusparse",
    .standing = Standing::kBaseline,
    .repeatable = false,
    .fallback_reason = fallback_reason,
    .candidates = candidates,
    .estimate_us = estimate_us,
    .plan = PlanWork{.sorts = 3, .synchronises = true},
    .launch = launch,
    .what_it_does =
        [](const Problem&, const Settings& settings) {
          return text("calls the library's CSR algorithm ", settings.algorithm);
        },
    .describe = [](const Settings& settings, const Device&) { return text("algorithm ", settings.algorithm); },
};

}  // namespace gcnrt
