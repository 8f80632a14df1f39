// How much shared memory a GPU offers.
#pragma once

namespace gcnrt {

// The most bytes that one block may ask for, by compute capability.
constexpr int shared_limit(int capability) {
  if (capability == 75) return 1024 * 64;
  return 1024 * (capability == 90 || capability == 100 ? 227 : capability == 80 || capability == 87 ? 163 : 99);
}

}  // namespace gcnrt
