// The autotuner on a fake clock, for tests. In place of a kernel, Python says how long a call takes.
#include <pybind11/functional.h>

#include "runtime/decide.h"
#include "runtime/gemm.h"
#include "torch/bindings.h"

namespace gcnrt {
namespace {

thread_local double fake_now_us = 0;
constexpr Context kOnFakeClock{.clock_us = [] { return fake_now_us; }};

// No time stands for a call that does not fit in memory.
template <class What>
using FakeRun = std::function<std::optional<double>(What)>;

void advance_fake_clock(std::optional<double> us) {
  require<OutOfMemory>(us.has_value(), "the fake call does not fit in memory");
  fake_now_us += *us;
}

const Bindings autotuner_bindings([](py::module_& module) {
  module.def("fake_autotuning", [](const Problem& problem, const FakeRun<Settings>& run) {
    return autotuned(kOnFakeClock, problem,
                     [&](const Context&, const Settings& each) { advance_fake_clock(run(each)); })
        .candidates;
  });
  // The plan that runs, or none for cuBLAS.
  module.def("fake_gemm_call", [](const dense::Problem& problem, const Device& device, const dense::Profile& profile,
                                  const FakeRun<std::optional<dense::Plan>>& run) {
    const dense::Choice choice =
        dense::decide(kOnFakeClock, problem, device, profile, [&](const auto& plan) { advance_fake_clock(run(plan)); });
    return choice.uses_library ? std::nullopt : std::optional(choice.best->plan);
  });
});

}  // namespace
}  // namespace gcnrt
