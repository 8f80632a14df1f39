#include "runtime/autotuner.h"

#include <chrono>

#include "common/gpu.h"

namespace gcnrt {
namespace {

double steady_us() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Of calls in a row.
double mean_us(const Context& context, int repeats, const std::function<void()>& launch) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::time_us(context, repeats, launch);
  }
  const auto clock_us = context.clock_us ? context.clock_us : steady_us;
  const double start_us = clock_us();
  for (int repeat = 0; repeat < repeats; ++repeat) launch();
  return (clock_us() - start_us) / repeats;
}

}  // namespace

double time_us(const Context& context, const std::function<void()>& launch, TimingEffort effort) {
  constexpr double kMostRepeats = 16;
  launch();
  const double once_us = mean_us(context, 1, launch);
  // fmin and fmax pass over the NaN of no budget and no time.
  const int repeats = std::fmin(std::fmax(effort.budget_us / once_us, effort.least_repeats), kMostRepeats);
  return repeats < 2 ? once_us : std::min(once_us, mean_us(context, repeats, launch));
}

Payback payback_on(const GraphStats& graph, const Device& device, double call_us, double measuring_gain) {
  constexpr double kGpuMeasuringUs = 3000, kGpuNodeUs = 0.005, kCpuNodeUs = 15;
  constexpr double kAutotuningUs = 30'000, kGpuCalls = 100, kCpuCalls = 8, kAutotuningGain = 0.1;
  const double measuring_us = device.is_gpu ? kGpuMeasuringUs + graph.rows * kGpuNodeUs : graph.rows * kCpuNodeUs;
  const double autotuning_us = kAutotuningUs + (device.is_gpu ? kGpuCalls : kCpuCalls) * call_us;
  return {measuring_us / measuring_gain, autotuning_us / kAutotuningGain};
}

}  // namespace gcnrt
