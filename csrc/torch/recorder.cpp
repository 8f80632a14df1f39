#include "torch/recorder.h"

#include <atomic>
#include <mutex>

namespace gcnrt {
namespace {

std::atomic<bool> warming_up = false;
std::mutex mutex;
std::set<Keeper*> open_keepers;

}  // namespace

void set_warming_up(bool on) { warming_up = on; }

bool is_warming_up() { return warming_up; }

Keeper::Keeper() {
  const std::lock_guard lock(mutex);
  open_keepers.insert(this);
}

void Keeper::close() {
  const std::lock_guard lock(mutex);
  open_keepers.erase(this);
}

void keep_if_recording(const Context& context, std::shared_ptr<const void> item) {
  if (!context.recording) return;
  const std::lock_guard lock(mutex);
  for (Keeper* const keeper : open_keepers) keeper->kept_.insert(item);
}

}  // namespace gcnrt
