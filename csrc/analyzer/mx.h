// The search space of scaled GEMMs. Nothing here touches a GPU.
#pragma once

#include <string>
#include <vector>

#include "common/device.h"
#include "kernels/mx/variant.h"

namespace gcnrt::mx {

// [rows, depth] times the transpose of [columns, depth]. None of the three is zero.
struct Gemm {
  Formats formats;
  int rows = 1, columns = 1, depth = 1;
  bool portable = false;  // Use nothing that only Hopper has.
};

Method method_for(const Gemm& gemm);

// What the rules leave, the likeliest first. Never empty, and just one where autotuning could not repay its compiling.
std::vector<Variant> variants_for(const Gemm& gemm, const Device& device);

// The text for NVRTC, which defines kKernelName.
std::string source_of(const Variant& variant);

// A variant's tiling in a few words.
std::string describe(const Variant& variant);

}  // namespace gcnrt::mx
