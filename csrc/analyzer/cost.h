// The cost model. A kernel puts loads on a few resources, and takes about as long as the busiest of them.
#pragma once

#include "analyzer/analyzer.h"

namespace gcnrt {

double estimate_us(const Problem& problem, const Settings& settings);

// Building the kernel's plan from the bare edge list.
double preparation_us(const Problem& problem, const Settings& settings);

// Finding communities, counting tiles and timing candidates, if one aggregation takes `aggregation_us`.
double tuning_us(const Problem& problem, double aggregation_us);

}  // namespace gcnrt
