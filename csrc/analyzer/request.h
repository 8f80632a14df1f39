// What one layer asks of the analyzer.
#pragma once

#include <compare>
#include <string_view>

#include "common/operands.h"
#include "common/settings.h"

namespace gcnrt {

inline constexpr int kMostColumns = 1 << 20;

// What the user has fixed. kAuto and zero leave it to the analyzer.
struct Choice {
  Kernel kernel = Kernel::kAuto;
  int group_size = 0;
  int threads_per_block = 0;
  bool portable = false;  // Use nothing that only Hopper has.
  bool exact = false;     // Keep float32 accuracy even if torch allows TF32.

  auto operator<=>(const Choice&) const = default;
};

struct Request {
  int width = 1;
  DType dtype = DType::kFloat32;
  Reducer reducer = Reducer::kSum;
  bool packed = true;     // See Operands::x_packed.
  bool weighted = false;  // The edges have weights of their own, beyond a scale for each node.
  bool deterministic = false;
  bool allow_tf32 = false;
  Choice choice;

  auto operator<=>(const Request&) const = default;
};

const char* kernel_name(Kernel kernel);

// Raises ValueError for a name or a number that can never be right.
Choice make_choice(std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable, bool exact);

}  // namespace gcnrt
