#include "common/memo.h"

#include <algorithm>

#include "common/gpu.h"

namespace gcnrt {

StreamGuard::~StreamGuard() {
  if constexpr (kWithCuda) {
    for (void* visitor : visitors_) gpu::order_streams(device_, home_, visitor);
  }
}

void StreamGuard::admit(const Context& reader) {
  if (reader.stream == home_) return;
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(visitors_, reader.stream) != visitors_.end()) return;
  if constexpr (kWithCuda) gpu::order_streams(device_, reader.stream, home_);
  visitors_.push_back(reader.stream);
}

std::shared_ptr<const void> Memo::find(const Context& context, const std::type_info& type, const Key& key) {
  entries_.remove_if([&](const Entry& entry) { return entry.recording != 0 && entry.recording != context.recording; });
  for (Entry& entry : entries_) {
    if (entry.key != key || entry.type != type) continue;
    entry.provisional &= context.autotuning;
    entry.guard.admit(context);
    return entry.item;
  }
  return nullptr;
}

void Memo::drop_provisional() {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([](const Entry& entry) { return entry.provisional; });
}

}  // namespace gcnrt
