#include "kernels/family/request.h"

#include <algorithm>
#include <array>

#include "common/errors.h"
#include "kernels/registry.h"

namespace gcnrt {
namespace {

// In the order of Primitive.
constexpr std::array kPrimitives{"aggregate",          "edge_op",   "edge_reduction",
                                 "edge_softmax",       "attention", "attention_by_target",
                                 "attention_by_source"};

}  // namespace

const char* primitive_name(Primitive primitive) { return kPrimitives[static_cast<int>(primitive)]; }

Choice make_choice(std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable, bool exact) {
  constexpr int kMostThreads = 1024, kLargestGroup = 1 << 30;
  const auto found = std::ranges::find(kAggregations, kernel, &Family::name);
  const Family* const forced = found == std::end(kAggregations) ? nullptr : *found;
  if (!forced && kernel != "auto")
    throw ValueError(text("kernel is '", kernel, "', but must be ", kernel_names(kAggregations)));
  require(group_size >= 0 && group_size <= kLargestGroup, "group_size is ", group_size, ", but must be from 1 to ",
          kLargestGroup);
  require(threads_per_block >= 0 && threads_per_block <= kMostThreads && threads_per_block % kWarpLanes == 0,
          "threads_per_block is ", threads_per_block, ", but must be a multiple of 32 from 32 to 1024");
  return {forced, int(group_size), int(threads_per_block), portable, exact};
}

}  // namespace gcnrt
