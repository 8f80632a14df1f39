#include "common/device.h"

#include "common/errors.h"
#include "common/gpu.h"

namespace gcnrt {

Device describe_device(const Context& context) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return gpu::describe(context.device);
  }
  // The thread count is left out: it scales every CPU kernel alike, and must not change the choice or the rounding.
  return {};
}

std::string needs_capability(int least, const Device& device) {
  const auto dotted = [](int capability) { return text(capability / 10, ".", capability % 10); };
  return text("needs compute capability ", dotted(least), ", and this GPU runs code for ", dotted(device.capability));
}

}  // namespace gcnrt
