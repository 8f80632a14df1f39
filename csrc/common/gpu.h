// The CUDA runtime, for code that includes no CUDA header. Call these only under `if constexpr (kWithCuda)`.
#pragma once

#include <functional>

#include "common/context.h"
#include "common/device.h"

namespace gcnrt::gpu {

const Device& describe(int device);

// What a GPU of this compute capability counts as: itself, or a Turing if Turing's code is what it loads. Only the
// newest architecture of a build is kept as PTX, so a later GPU does that exactly when the build has no other.
int running_capability(int capability);

// Whether this GPU runs code that was compiled with Hopper's instructions. A build for 8.0 alone has none: the driver
// then translates its PTX, in which a kernel neither waits for the one before it nor uses TMA.
bool runs_hopper_code(int device);

// The id of the CUDA graph that `stream` is recording, or 0.
uint64_t recording_id(void* stream);

// Work queued on `waiter` from now on starts after all that is now queued on `signaller`. Does nothing unless both
// streams take part in the same recording, or in none. Never throws.
void order_streams(int device, void* waiter, void* signaller) noexcept;

// Device time of one of `repeats` calls made back to back, in microseconds. Synchronises.
double time_us(const Context& context, int repeats, const std::function<void()>& launch);

// Counters that are zero between kernels: whoever counts must wrap them back to zero. Each stream has its own.
unsigned* zeroed_counters(const Context& context, int64_t count);

// Host memory that a recorded kernel sets when it skips a bad index, and the host's view and reset of it.
int* bad_index_flag();
bool take_bad_index_flag();

}  // namespace gcnrt::gpu
