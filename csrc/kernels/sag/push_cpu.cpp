#include "kernels/sag/push_cpu.h"

#include <algorithm>
#include <array>

#include "common/cpu_tasks.h"

namespace gcnrt {

void sag_push_cpu(const Context& context, const Push& push, const Operands& operands) {
  const auto push_to_targets = GCNRT_CHOOSE_SIMD(push_to_targets);
  const int threads = useful_threads(context, push.edges.count, operands.width);
  if (threads == 1) return push_to_targets(push, operands, 0, operands.rows);

  // The quantiles of a sample of targets give each thread a like share of the edges.
  constexpr int kSamples = 512;
  std::array<int, kSamples> sample;
  for (int i = 0; i < kSamples; ++i) sample[i] = std::max(push.edges.targets[scramble(i) % push.edges.count], 0);
  std::sort(sample.begin(), sample.end());
  const auto first_target = [&](int task) {
    return task == 0 ? 0 : task == threads ? operands.rows : sample[kSamples * task / threads];
  };
  run_tasks(context, threads,
            [&](int task) { push_to_targets(push, operands, first_target(task), first_target(task + 1)); });
}

}  // namespace gcnrt
