// Call this only under `if constexpr (kWithCuda)`.
#pragma once

namespace gcnrt::gpu {

// Whether the library has machine code for this GPU, or PTX that its driver can translate. It launches nothing.
bool has_image(int device);

}  // namespace gcnrt::gpu
