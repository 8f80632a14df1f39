#include "common/device.h"

#include "common/gpu.h"

namespace gcnrt {

Device describe_device(const Context& context) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::describe(context.device);
  }
  // The thread count is left out: it scales every CPU kernel alike, and must not change the choice or the rounding.
  return {};
}

}  // namespace gcnrt
