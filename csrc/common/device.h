// A processor, as the analyzer sees it.
#pragma once

#include "common/context.h"

namespace gcnrt {

// CUDA takes this much shared memory for each block.
inline constexpr int kReservedSharedBytes = 1 << 10;

struct Device {
  bool is_gpu = false;
  int capability = 0;  // 90 for compute capability 9.0.
  int processors = 1;  // Multiprocessors, or CPU threads.
  int threads_per_processor = 1;
  double cycles_per_us = 3000;
  double memory_bytes_per_us = 20e3;
  int64_t l2_bytes = 16 << 20;   // The last level of cache.
  int shared_bytes = 100 << 10;  // Of a multiprocessor. No GPU with tensor cores for bfloat16 has less.
};

Device describe_device(const Context& context);

}  // namespace gcnrt
