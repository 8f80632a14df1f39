// A softmax's denominator, taken in one pass: the sum of exp(logit - peak), where the peak is the largest logit so far.
#pragma once

#include "kernels/edge_pass/edge_pass.h"

namespace gcnrt {

// What was summed before must be multiplied by `old`, and the newcomer by `fresh`.
template <class W>
struct Rescaling {
  W old, fresh;
};

// Infinite logits tie with each other, and so share their row. A NaN stays one.
template <class W>
GCNRT_HD W capped(W logit) {
  return logit > kLargest<W> ? kLargest<W> : logit;
}

// A peak starts at -kLargest, so a logit of minus infinity weighs nothing even if it is alone.
template <class W>
GCNRT_HD Rescaling<W> raise_peak(W& peak, W logit) {
  const W lead = logit - peak, factor = exp_of(-std::abs(lead));
  const bool leads = lead > 0;
  peak = leads ? logit : peak;
  return {leads ? factor : 1, leads ? 1 : factor};
}

template <class W>
GCNRT_HD W inverse_or_zero(W total) {
  return total == 0 ? 0 : 1 / total;
}

}  // namespace gcnrt
