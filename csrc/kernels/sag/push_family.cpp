#include "common/arrays.h"
#include "kernels/family/call.h"
#include "kernels/family/shapes.h"
#include "kernels/registry.h"
#include "kernels/sag/sag.h"

namespace gcnrt {
namespace {

constexpr int kRunEdges = 8;
constexpr double kCpuFactor = 4;

constexpr Term kPushLaunches{"PushLaunches", kFixed, 2.96};
constexpr Term kPushRun{"PushRun", kTail, 0.181};
constexpr Term kPushBytes{"PushBytes", kFixed, 0.748};
constexpr Term kPushEdges{"PushEdges", kFixed, 1.4};
constexpr Term kPushScalars{"PushScalars", kFixed, 1.07};
constexpr Term kPushStreamedBytes{"PushStreamedBytes", kFixed, 1.43};
constexpr Term kPushMisses{"PushMisses", kFixed, 0.448};

std::vector<Settings> candidates(const Problem& problem, Search) {
  Settings settings;
  settings.group_size = group_size_or(problem, kRunEdges);
  settings.threads_per_block = block_sizes(problem, Search::kQuick).front();
  settings.row_group = plain_shape(problem.request, problem.request.packed);
  return {settings};
}

double estimate_us(const Problem& problem, const Settings& settings, Charges* charges) {
  const auto& [graph, request, device] = problem;
  if (!device.is_gpu) return cpu_sum_ns(problem, settings) * kCpuFactor / 1000;
  Bill bill(problem, settings, charges);
  if (request.x_bytes() == 2) bill.add_copy(graph.rows, 3);
  const double atomics = graph.sorted ? graph.edges / double(settings.group_size) + graph.rows : graph.edges;
  const double columns = request.width;
  bill.add(kPushLaunches, 1);
  bill.add(kPushRun, settings.group_size);
  bill.add_cycles(kPushBytes,
                  (graph.edges * bill.row_bytes + 2 * atomics * columns * sizeof(float)) / Bill::kSectorBytes);
  bill.add_cycles(kPushEdges, graph.edges);
  bill.add_cycles(kPushScalars, atomics * columns * (request.width % 4 != 0));
  bill.add_bytes(kPushStreamedBytes, bill.cold * bill.streamed_bytes());
  bill.add_bytes(kPushMisses, (graph.edges + 2 * (atomics - graph.rows) * !graph.sorted) * bill.row_bytes *
                                  bill.misses(device.l2_bytes / 2.0, bill.row_bytes, graph.edges));
  return bill.end_phase();
}

void launch(const KernelCall& call) {
  const Context& context = call.context;
  const Factors& factors = call.weighting.factors();
  with_wide_sums(context, call.operands, [&](void* sums, int64_t bytes) {
    clear_bytes(context, sums, bytes);
    const Push push{call.topology.edges(context, call.direction), factors.weights.data(),
                    factors.column_scale(call.direction), factors.row_scale(call.direction), sums};
    if (!context.on_gpu()) return sag_push_cpu(context, push, call.operands);
    if constexpr (kWithCuda) sag_push_cuda(context, push, call.operands, call.settings);
  });
}

}  // namespace

constinit const Family kSagPush{
    .name = "sag_push",
    .standing = Standing::kInterim,
    .repeatable = false,
    .candidates = candidates,
    .estimate_us = estimate_us,
    .plan = std::nullopt,
    .launch = launch,
    .what_it_does = [](const Problem&, const Settings&) { return text("scatters edge by edge and needs no CSR"); },
};

}  // namespace gcnrt
