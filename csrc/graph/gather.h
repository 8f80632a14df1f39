// Small index computations on either device.
#pragma once

#include "common/context.h"

namespace gcnrt {

// 0, 1, 2, ...
Buffer<int> count_up(const Context& context, int count);

// values[places[i]] for each i.
Buffer<int> gather(const Context& context, const int* values, const Buffer<int>& places);

// The permutation that undoes `order`.
Buffer<int> invert(const Context& context, const Buffer<int>& order);

}  // namespace gcnrt
