// The list of kernels: what each cannot do, and the settings worth costing for it.
#pragma once

#include <span>

#include "analyzer/analyzer.h"

namespace gcnrt {

struct Family {
  Kernel kernel;
  const char* (*obstacle)(const Problem&);  // Why it cannot serve, or null.
  std::vector<Settings> (*propose)(const Problem&, Search);
};

std::span<const Family> families();

bool is_repeatable(const Settings& settings, const Device& device);

}  // namespace gcnrt
