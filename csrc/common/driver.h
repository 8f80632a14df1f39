// Loads and launches what NVRTC has compiled. Modules and kernels are the CUDA driver's handles.
#pragma once

#include "common/context.h"

namespace gcnrt::driver {

struct Blocks {
  int64_t count;
  int threads;
  int tiles = 1;  // The slowest dimension.
  int shared_bytes = 0;
};

// For the life of the process, since a recorded CUDA graph may name its kernels.
void* load_module(const Context& context, const void* cubin);
void* find_kernel(void* module, const char* name);
void allow_shared_memory(void* kernel, int bytes);

// The kernel must call `await_previous_kernel`.
void launch(const Context& context, void* kernel, const Blocks& blocks, void** parameters);

}  // namespace gcnrt::driver
