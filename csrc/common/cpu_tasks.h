// Sharing a CPU kernel's work among threads.
#pragma once

#include "common/context.h"

namespace gcnrt {

// The threads that repay waking, for a kernel that reads or writes `visits` rows of `width` elements.
inline int useful_threads(const Context& context, int64_t visits, int width) {
  constexpr int64_t kVisitCost = 16;             // What reaching a row costs, in elements.
  constexpr int64_t kLeastThreadCost = 1 << 16;  // Five to ten microseconds.
  const int64_t affordable = visits * (width + kVisitCost) / kLeastThreadCost;
  return affordable < 2 ? 1 : lesser<int64_t>(affordable, context.threads);
}

// Enough tasks that a slow thread holds up little, and few enough that each has long runs of memory to itself.
inline int balanced_tasks(int threads) {
  constexpr int kTasksPerThread = 8;
  return threads == 1 ? 1 : threads * kTasksPerThread;
}

// Calls task(0) to task(tasks - 1), which must not throw. A single task stays on the calling thread.
// The team is always whole: libgomp ends the threads that a smaller one leaves out, and torch must then remake them.
template <class Task>
void run_tasks(const Context& context, int tasks, const Task& task) {
  if (tasks == 1) return task(0);
#pragma omp parallel for schedule(dynamic) num_threads(context.threads)
  for (int index = 0; index < tasks; ++index) task(index);
}

// Calls body(first, last) on ranges of like length that cover [0, count) once.
template <class Body>
void run_even_ranges(const Context& context, int threads, int64_t count, const Body& body) {
  const int tasks = balanced_tasks(threads);
  run_tasks(context, tasks, [&](int task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

}  // namespace gcnrt
