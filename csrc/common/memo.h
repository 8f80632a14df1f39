// Things prepared once and used often, safely across threads, streams and CUDA graph recordings.
#pragma once

#include <array>
#include <list>
#include <mutex>
#include <typeinfo>
#include <vector>

#include "common/context.h"

namespace gcnrt {

// Orders other streams after the one that wrote some memory, and that memory's release after them.
// Declare it after what it guards, so that it is destroyed first.
class StreamGuard {
 public:
  explicit StreamGuard(const Context& writer) : device_(writer.device), home_(writer.stream) {}
  StreamGuard(const StreamGuard&) = delete;
  ~StreamGuard();

  void admit(const Context& reader);

 private:
  int device_;
  void* home_;
  std::mutex mutex_;
  std::vector<void*> visitors_;
};

class Memo {
 public:
  using Key = std::array<int64_t, 6>;

  // The T stored under `key`, which `build()` makes if there is none. A build that throws stores nothing.
  template <class T, class Build>
  std::shared_ptr<const T> get(const Context& context, const Key& key, const Build& build) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void> item = find(context, typeid(T), key);
    if (!item) {
      const auto span = context.span("gcnrt::prepare");
      item = std::shared_ptr<const T>(new T(build()));
      entries_.emplace_back(context, typeid(T), key, item);
    }
    return std::static_pointer_cast<const T>(item);
  }

  template <class T>
  std::shared_ptr<const T> peek(const Context& context, const Key& key) {
    const std::lock_guard lock(mutex_);
    return std::static_pointer_cast<const T>(find(context, typeid(T), key));
  }

  // Forgets what only autotuning has used.
  void drop_provisional();

 private:
  struct Entry {
    Entry(const Context& context, const std::type_info& type, const Key& key, std::shared_ptr<const void> item)
        : type(type),
          key(key),
          item(std::move(item)),
          recording(context.recording),
          provisional(context.autotuning),
          guard(context) {}

    const std::type_info& type;
    Key key;
    std::shared_ptr<const void> item;
    uint64_t recording;  // What a recording prepares holds no values until it is replayed, so it serves no one else.
    bool provisional;
    StreamGuard guard;
  };

  std::shared_ptr<const void> find(const Context& context, const std::type_info& type, const Key& key);

  std::recursive_mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace gcnrt
