// A Decision in words.
#include <algorithm>
#include <cmath>
#include <iomanip>

#include "analyzer/analyzer.h"
#include "analyzer/edge_passes.h"
#include "analyzer/workload.h"
#include "common/errors.h"

namespace gcnrt {
namespace {

std::string rounded(double value) { return text(std::fixed, std::setprecision(value < 100 ? 1 : 0), value); }

std::string percent(double share) { return text(std::lround(100 * share), "%"); }

std::string row_lengths(const GraphStats& graph) {
  if (!graph.measured) return "degrees that could not be measured while a CUDA graph was recorded";
  return text("a mean degree of ", rounded(double(graph.edges) / std::max<int64_t>(graph.rows, 1)),
              " and a largest of ", graph.degrees.largest);
}

std::string what_it_does(const Decision& decision) {
  const GraphStats& graph = decision.problem.graph;
  const Settings& settings = decision.chosen().settings;
  const char* const order = settings.by_community ? ", community by community" : "";
  const Primitive primitive = decision.problem.request.primitive;
  const char* const verb = primitive == Primitive::kAggregate ? "sums" : edge_pass_verb(primitive);
  switch (settings.kernel) {
    case Kernel::kEdges:
      return "takes the edges in their given order, a few threads to each";
    case Kernel::kEdgesByTarget:
      return "takes the edges target by target, a few threads to each, so that the target's row stays in cache";
    case Kernel::kSpmm:
      return text(verb, " each row whole, given ", row_lengths(graph),
                  is_local(graph) ? ", with neighbours close by" : "");
    case Kernel::kSag:
      return text(verb, " rows in groups of at most ", settings.group_size, " neighbours", order, ", given ",
                  row_lengths(graph));
    case Kernel::kSpmmTc: {
      const TileCounts counts = tile_counts(graph.locality(settings.by_community).census, settings);
      return text("takes about ", percent(counts.edges / std::max<int64_t>(graph.edges, 1)), " of the edges as tiles",
                  order, ", where a loaded row serves ", rounded(counts.edges / std::max(counts.columns, 1.0)),
                  " of them");
    }
    case Kernel::kSagPush:
      return "scatters edge by edge and needs no CSR";
    default:
      return text("calls the library's CSR algorithm ", settings.algorithm);
  }
}

std::string time_of(const Candidate& candidate) {
  return text(candidate.measured_us ? "measured " : "estimated ",
              rounded(candidate.measured_us.value_or(candidate.estimated_us)), " us");
}

std::string why(const Decision& decision) {
  const Candidate& chosen = decision.chosen();
  if (decision.problem.request.choice.kernel != Kernel::kAuto) return text("it was asked for (", time_of(chosen), ")");
  if (decision.candidates.size() == 1) return text("no other kernel takes these options (", time_of(chosen), ")");
  const Candidate& rival = decision.candidates[1];
  const char* const name = kernel_name(rival.settings.kernel);
  if (decision.basis == Basis::kSeenOnce) {
    return text("this graph has not been used enough to repay the ", rounded(rival.preparation_us), " us of preparing ",
                name, ", which takes over when it has");
  }
  const bool wins = rival.measured_us.value_or(rival.estimated_us) >= chosen.measured_us.value_or(chosen.estimated_us);
  return text(
      wins || decision.basis == Basis::kTrials ? "it is the best" : "it is the best until timed trials say otherwise",
      " (", time_of(chosen), ", against ", time_of(rival), " for ", name, ")");
}

}  // namespace

std::string reason(const Decision& decision) {
  const int asked = decision.problem.request.choice.group_size;
  const Candidate& chosen = decision.chosen();
  const bool raised = asked != 0 && chosen.settings.group_size > asked;
  return text(kernel_name(chosen.settings.kernel), " ", what_it_does(decision), "; ", why(decision),
              raised ? text("; groups of ", asked, " would need too much memory for partial sums") : "",
              chosen.repeatable ? "." : "; it adds with atomics, so the last bits may vary between runs.");
}

std::string describe(const Settings& settings, const Device& device) {
  std::string words;
  const auto add = [&](bool applies, const auto&... parts) {
    if (applies) words += text(words.empty() ? "" : ", ", parts...);
  };
  const RowGroupShape& row_group = settings.row_group;
  const bool has_row_group = device.is_gpu && settings.kernel < Kernel::kCusparse;
  add(settings.kernel == Kernel::kCusparse, "algorithm ", settings.algorithm);
  add(settings.kernel == Kernel::kSpmmTc, "columns of ", settings.min_column_edges, "+ edges");
  add(settings.kernel == Kernel::kSpmmTc && device.is_gpu, settings.bulk_copy ? "bulk copies" : "cp.async");
  add(settings.by_community, "by community");
  add(settings.group_size != 0, "groups of ", settings.group_size);
  add(has_row_group, settings.threads_per_block, " threads");
  add(settings.rounds > 1, settings.rounds, " rounds");
  add(has_row_group, row_group.subwarps, " x ", row_group.lanes, " lanes");
  add(has_row_group, row_group.in_flight, " x ", row_group.vectors,
      row_group.packed ? " vector loads" : " scalar loads");
  return words;
}

}  // namespace gcnrt
