// Loops over CPU threads for code that is compiled without OpenMP.
#pragma once

#include <functional>

#include "common/context.h"

namespace gcnrt {

// Calls body(begin, end) on ranges that cover [0, count) once. Short loops stay on the calling thread.
void parallel_ranges(const Context& context, int64_t count, const std::function<void(int64_t, int64_t)>& body);

}  // namespace gcnrt
