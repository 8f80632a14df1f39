// The loads that each GPU kernel puts on the device.
#pragma once

#include "analyzer/analyzer.h"
#include "analyzer/terms.h"

namespace gcnrt {

// A line of the bill for one aggregation. Its kernels run one after another, as phases.
struct Charge {
  int phase;
  const Term* term;
  double load;
};

// Also itemises the estimate, if given a list to append to.
double gpu_estimate_us(const Problem& problem, const Settings& settings, std::vector<Charge>* charges = nullptr);

}  // namespace gcnrt
