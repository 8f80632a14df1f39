// Running an aggregation with given settings. Once the plan exists, this allocates, launches and never synchronises.
#pragma once

#include "kernels/family/call.h"
#include "runtime/structure.h"

namespace gcnrt {

struct Call {
  Matrix matrix;
  Operands operands;                       // The matrix supplies the epilogue's row scale and self weight.
  const Weighting* tie_weights = nullptr;  // For Reducer::kTied; null for ones. The matrix must then have weights too.
  bool allow_tf32 = false;
  const mx::LowPrecisionRows* low_precision = nullptr;  // How x is stored, if so. It must be packed, and on a GPU.
};

// The call that makes this request, on contiguous rows and without an epilogue.
Call call_for(const Matrix& matrix, const Request& request, const void* x, void* y);

void run(const Context& context, const Call& call, const Settings& settings);

// Runs any primitive's call with given settings, overwriting its results.
using Runner = std::function<void(const Context&, const Settings&)>;

inline Runner runner_of(const Call& call) {
  return [&call](const Context& context, const Settings& settings) { run(context, call, settings); };
}

}  // namespace gcnrt
