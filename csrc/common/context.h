// Where a call runs, and memory there. The binding fills this in, so that nothing below it knows of torch.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "common/portable.h"

namespace gcnrt {

struct Context {
  static constexpr int kCpu = -1;

  int device = kCpu;        // A CUDA device's index, which is also the current device.
  void* stream = nullptr;   // A cudaStream_t.
  uint64_t recording = 0;   // Nonzero while the stream records a CUDA graph: that recording's id.
  int threads = 1;          // The CPU threads that a kernel may use.
  bool autotuning = false;  // What is prepared for a candidate is dropped unless the winner uses it.
  bool tune_now = false;    // The call is about to be recorded and replayed many times, which amortises autotuning.
  double (*clock_us)() = nullptr;  // Tests give the autotuner this in place of the CPU's clock.
  std::shared_ptr<void> (*allocate)(int device, size_t bytes) = nullptr;
  std::shared_ptr<void> (*begin_span)(std::string name) = nullptr;  // Null unless a profiler is listening.

  bool on_gpu() const { return kWithCuda && device != kCpu; }

  // Names the time until the result is destroyed, for a profiler.
  [[nodiscard]] std::shared_ptr<void> span(const char* name) const { return begin_span ? begin_span(name) : nullptr; }
};

// A shared, uninitialised array on one device. Like a tensor, it is freed in its stream's order.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Context& context, int64_t size) : Buffer(context.allocate(context.device, size * sizeof(T)), size) {}
  Buffer(std::shared_ptr<void> memory, int64_t size) : memory_(std::move(memory)), size_(size) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * sizeof(T); }
  const std::shared_ptr<void>& memory() const { return memory_; }
  Buffer slice(int64_t first, int64_t size) const { return {std::shared_ptr<void>(memory_, data() + first), size}; }

 private:
  std::shared_ptr<void> memory_;
  int64_t size_ = 0;
};

using Bytes = Buffer<std::byte>;

}  // namespace gcnrt
