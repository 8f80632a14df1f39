// Errors that reach Python as ValueError, IndexError and RuntimeError.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace gcnrt {

using ValueError = std::invalid_argument;
using IndexError = std::out_of_range;
using RuntimeError = std::runtime_error;

// An allocation failed. Optional preparation catches this and is skipped.
struct OutOfMemory : RuntimeError {
  using RuntimeError::RuntimeError;
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class Error = ValueError, class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) throw Error(text(message...));
}

}  // namespace gcnrt
