// Queues a layer's kernels behind the checksum of its edges, so that the host need not wait for that before it goes on.
// On an H100 this about halves what the check costs a step of the GCNs in docs/performance.md.
#pragma once

#include <utility>

#include "torch/stamps.h"

namespace gcnrt {

// Whether cached stamps equal present ones. Call it with the GIL, which it releases to wait for the GPU.
bool are_current(const Stamps& cached, const Stamps& present);

// The same, but inside `ahead_of_checks` it may say yes at once, and leave the comparison to that.
bool seem_current(const Stamps& cached, const Stamps& present);

// While one lives, this thread's guesses are noted in `guesses`. If that is null, it makes none.
class Guessing {
 public:
  using Guesses = std::vector<std::pair<Stamps, Stamps>>;

  explicit Guessing(Guesses* guesses);
  Guessing(const Guessing&) = delete;
  ~Guessing();

 private:
  Guesses* outer_;
};

}  // namespace gcnrt
