#include <algorithm>

#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/sample/draws.h"
#include "kernels/sample/walks.h"

namespace gcnrt::sampling {
namespace {

// Weights are integers, which every device adds alike. Those of a whole row fit in 64 bits.
constexpr uint64_t kHeaviest = uint64_t{1} << 32;
constexpr int kMostRejections = 64;  // After these a step reads its whole row, so that any p and q end soon.

struct Walker {
  const int *indptr, *indices;
  uint64_t back, near, far;

  GCNRT_HD uint64_t weight(int previous, int next) const {
    if (next == previous) return back;
    if (near == far) return far;
    const int *const row = indices + indptr[next], degree = indptr[next + 1] - indptr[next];
    const int place = count_below(row, degree, previous);
    return place < degree && row[place] == previous ? near : far;
  }

  // `previous` is negative on the first step.
  GCNRT_HD int step(int previous, int node, const Draws& draws) const {
    const int *const row = indices + indptr[node], degree = indptr[node + 1] - indptr[node];
    if (degree == 0) return node;
    for (int attempt = 0; attempt < kMostRejections; ++attempt) {
      const int next = row[draws.below(degree, 2 * attempt)];
      if (previous < 0 || degree == 1 || draws.bits(2 * attempt + 1) % kHeaviest < weight(previous, next)) return next;
    }
    uint64_t total = 0;
    for (int i = 0; i < degree; ++i) total += weight(previous, row[i]);
    const uint64_t point = draws.bits(2 * kMostRejections) % total;
    int i = 0;
    for (uint64_t passed = weight(previous, row[0]); passed <= point;) passed += weight(previous, row[++i]);
    return row[i];
  }
};

}  // namespace

void random_walks(const Context& context, const Population& population, const Walks& walks) {
  const Relation& relation = population.relations().at(0);
  const double least = std::min({walks.p, 1.0, walks.q});
  const auto weight = [=](double divisor) { return std::max<uint64_t>(kHeaviest * (least / divisor), 1); };
  const Walker walker{relation.indptr, relation.indices, weight(walks.p), weight(1), weight(walks.q)};
  const uint64_t nodes = population.node_count(0);
  const auto verdict = zeros<int>(context, 1);
  int* const first_bad = verdict.data();  // Counted back from 0.
  for_each(context, walks.count, [=] GCNRT_HD(int64_t walk) {
    if (uint64_t(walks.starts[walk]) >= nodes) return atomic_min(first_bad, walk - walks.count);
    int64_t* const path = walks.nodes + walk * (walks.steps + int64_t{1});
    int previous = -1, node = path[0] = walks.starts[walk];
    for (int step = 1; step <= walks.steps; ++step) {
      const int next = path[step] = walker.step(previous, node, Draws(walks.key, walk << 32 | step));
      previous = node, node = next;
    }
  });
  if (const int from_end = last_of(context, verdict)) {
    int64_t start = 0;
    copy_bytes(context, &start, walks.starts + walks.count + from_end, sizeof(start));
    throw IndexError(text("a walk starts at node ", start, ", but there are ", nodes, " nodes"));
  }
}

}  // namespace gcnrt::sampling
