// A Decision in words.
#include "analyzer/analyzer.h"
#include "kernels/family/family.h"

namespace gcnrt {
namespace {

std::string time_of(const Candidate& candidate) {
  return text(candidate.measured_us ? "measured " : "estimated ",
              rounded(candidate.measured_us.value_or(candidate.estimated_us)), " us");
}

std::string why(const Decision& decision) {
  const Candidate& chosen = decision.chosen();
  if (decision.problem.request.choice.kernel) return text("it was asked for (", time_of(chosen), ")");
  if (decision.candidates.size() == 1) return text("no other kernel takes these options (", time_of(chosen), ")");
  const Candidate& rival = decision.candidates[1];
  const std::string_view name = rival.settings.kernel->name;
  if (decision.is_interim) {
    return text("this graph has not been used enough to repay the ", rounded(rival.preparation_us), " us of preparing ",
                name, ", which takes over when it has");
  }
  const bool wins = rival.measured_us.value_or(rival.estimated_us) >= chosen.measured_us.value_or(chosen.estimated_us);
  return text(wins || chosen.measured_us ? "it is the best" : "it is the best until autotuning says otherwise", " (",
              time_of(chosen), ", against ", time_of(rival), " for ", name, ")");
}

}  // namespace

std::string reason(const Decision& decision) {
  const int asked = decision.problem.request.choice.group_size;
  const Candidate& chosen = decision.chosen();
  const bool raised = asked != 0 && chosen.settings.group_size > asked;
  const Family& family = *chosen.settings.kernel;
  return text(family.name, " ", family.what_it_does(decision.problem, chosen.settings), "; ", why(decision),
              raised ? text("; groups of ", asked, " would need too much memory for partial sums") : "",
              chosen.repeatable ? "." : "; it adds with atomics, so the last bits may vary between runs.");
}

}  // namespace gcnrt
