#include "common/cpu_pages.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "common/portable.h"

namespace gcnrt {

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePageBytes = 2 << 20;
  if (bytes < 2 * kHugePageBytes) return;
  // Only huge pages that lie wholly inside the array are asked for, so no more memory is used than without them.
  const uintptr_t address = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = round_up(address, kHugePageBytes), last = (address + bytes) / kHugePageBytes * kHugePageBytes;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace gcnrt
