// A processor, as the analyzer sees it.
#pragma once

#include <string>

#include "common/context.h"

namespace gcnrt {

// CUDA takes this much shared memory for each block.
inline constexpr int kReservedSharedBytes = 1 << 10;

// Compute capabilities. Turing is the oldest that is supported, and its tensor cores are not used: they lack bfloat16,
// TF32 and the asynchronous copies that feed them.
inline constexpr int kTuring = 75, kAmpere = 80;

struct Device {
  bool is_gpu = false;
  int capability = 0;  // 90 for compute capability 9.0. See gpu::running_capability.
  int processors = 1;  // Multiprocessors, or CPU threads.
  int threads_per_processor = 1;
  double cycles_per_us = 3000;
  double memory_bytes_per_us = 20e3;
  int64_t l2_bytes = 16 << 20;   // The last level of cache.
  int shared_bytes = 100 << 10;  // Of a multiprocessor. No GPU with tensor cores for bfloat16 has less.
};

Device describe_device(const Context& context);

// Why a kernel cannot run on an older GPU, to follow the kernel's name.
std::string needs_capability(int least, const Device& device);

}  // namespace gcnrt
