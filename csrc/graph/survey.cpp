#include "graph/survey.h"

#include <algorithm>
#include <mutex>

#include "common/parallel.h"

namespace gcnrt {
namespace {

void merge(EdgeTally& total, const EdgeTally& part) {
  total.first_bad = std::max(total.first_bad, part.first_bad);
  total.asymmetry += part.asymmetry;
  total.descents[kForward] += part.descents[kForward];
  total.descents[kBackward] += part.descents[kBackward];
  total.loops += part.loops;
  total.repeated_loops += part.repeated_loops;
}

Degrees summarise(const int* degrees, int rows) {
  Degrees summary;
  for (int row = 0; row < rows; ++row) {
    const int64_t degree = degrees[row];
    summary.rows[bin_of(degree)] += 1;
    summary.edges[bin_of(degree)] += degree;
    summary.largest = std::max(summary.largest, degree);
    summary.sum_of_squares += degree * degree;
  }
  return summary;
}

}  // namespace

void survey_cpu(const Context& context, const Survey& survey) {
  Findings& findings = *survey.findings;
  std::mutex mutex;
  parallel_ranges(context, survey.raw.count, [&](int64_t begin, int64_t end) {
    const bool alone = end - begin == survey.raw.count;
    const auto count = [alone](int* at) { return alone ? (*at)++ : __atomic_fetch_add(at, 1, __ATOMIC_RELAXED); };
    EdgeTally tally;
    Histogram distances{};
    for (int64_t edge = begin; edge < end; ++edge) {
      if (const int bin = survey.inspect(edge, tally, count); bin >= 0) ++distances[bin];
    }
    const std::lock_guard lock(mutex);
    merge(findings.tally, tally);
    for (int bin = 0; bin < kBins; ++bin) findings.distances[bin] += distances[bin];
  });
  for (const Direction direction : {kForward, kBackward}) {
    findings.degrees[direction] = summarise(survey.degrees[direction], survey.nodes[direction]);
  }
}

}  // namespace gcnrt
