// The cost model. A kernel puts loads on a few resources, and takes about as long as the busiest of them.
#pragma once

#include "analyzer/analyzer.h"

namespace gcnrt {

double estimate_us(const Problem& problem, const Settings& settings);

// Building the kernel's plan from the bare edge list.
double preparation_us(const Problem& problem, const Settings& settings);

// What the host spends on one more allocation and launch.
inline constexpr double kGpuStepUs = 6;

// Finding communities and counting tiles.
double measuring_us(const Problem& problem);

// Timing the candidates, if one aggregation takes `aggregation_us`.
double trials_us(const Problem& problem, double aggregation_us);

}  // namespace gcnrt
