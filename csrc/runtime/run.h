// Running an aggregation with given settings. Once the plan exists, this allocates, launches and never synchronises.
#pragma once

#include "runtime/structure.h"

namespace gcnrt {

struct Call {
  Matrix matrix;
  Operands operands;                       // The matrix supplies the epilogue's row scale and self weight.
  const Weighting* tie_weights = nullptr;  // For Reducer::kTied; null for ones. The matrix must then have weights too.
  bool allow_tf32 = false;
};

void run(const Context& context, const Call& call, const Settings& settings);

}  // namespace gcnrt
