// Lets a process fork while other threads use the extension. A child has no thread to release their locks.
#pragma once

namespace gcnrt {

// While one lives, Python's fork waits in every other thread. So the child inherits no held lock and no half-made plan.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace gcnrt
