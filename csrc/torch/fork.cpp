#include "torch/fork.h"

#include <omp.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

#include "torch/bindings.h"

namespace gcnrt {
namespace {

// Counters, because a lock with waiters would itself be broken in the child.
std::atomic<int> guarded_threads = 0, forking_threads = 0;
thread_local int guard_depth = 0;

// The threads that are waited for may need the GIL.
void wait_until_zero(const std::atomic<int>& counter) {
  if (counter == 0) return;
  std::optional<py::gil_scoped_release> released;
  if (PyGILState_Check()) released.emplace();
  while (counter != 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void before_fork() {
  ++forking_threads;
  // Raising the depth lets later fork hooks call us. A thread that forks inside a guard may hold what others wait for.
  if (guard_depth++ == 0) wait_until_zero(guarded_threads);
  // The child would wait for ever for this thread's OpenMP team. Each process starts another when it needs one.
  omp_pause_resource_all(omp_pause_soft);
}

void after_fork_in_parent() {
  --guard_depth;
  --forking_threads;
}

void after_fork_in_child() {
  guarded_threads = --guard_depth > 0;
  forking_threads = 0;
}

// Python's hooks run before it takes its own locks, so unlike those of pthread_atfork they may release the GIL.
const Bindings fork_hooks([](py::module_&) {
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(before_fork),
      py::arg("after_in_parent") = py::cpp_function(after_fork_in_parent),
      py::arg("after_in_child") = py::cpp_function(after_fork_in_child));
});

}  // namespace

ForkGuard::ForkGuard() {
  if (guard_depth++ > 0) return;
  // Each side counts itself in before it looks for the other, so at least one of them sees the other.
  for (++guarded_threads; forking_threads != 0; ++guarded_threads) {
    --guarded_threads;
    wait_until_zero(forking_threads);
  }
}

ForkGuard::~ForkGuard() {
  if (--guard_depth == 0) --guarded_threads;
}

}  // namespace gcnrt
