// Huge pages for large arrays that are about to be written for the first time.
#pragma once

#include <cstdint>

namespace gcnrt {

// Faulting in a fresh result 4 KiB at a time can take longer than computing it. This is advice: it may do nothing.
void prefer_huge_pages(void* memory, int64_t bytes);

}  // namespace gcnrt
