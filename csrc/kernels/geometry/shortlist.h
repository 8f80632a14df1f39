// The least of the keys that one thread is offered.
#pragma once

#include "common/portable.h"

namespace gcnrt::geometry {

inline constexpr int kShortList = 64;  // Up to this many keys stay on the thread's stack, and in order.

// A longer list is a heap, with its greatest key first.
template <class Key>
class Shortlist {
 public:
  GCNRT_HD Shortlist(Key* keys, int room) : keys_(keys), room_(room) {}

  GCNRT_HD bool is_full() const { return size_ == room_; }
  GCNRT_HD Key greatest() const { return keys_[is_heap() ? 0 : size_ - 1]; }

  // If the list is full, the key must be below the greatest, which it replaces.
  GCNRT_HD void add(Key key) {
    if (is_heap() && is_full()) return sink(key, size_);
    int place = is_full() ? size_ - 1 : size_++;
    if (is_heap()) {
      for (; place > 0 && keys_[(place - 1) / 2] < key; place = (place - 1) / 2) keys_[place] = keys_[(place - 1) / 2];
    } else {
      for (; place > 0 && key < keys_[place - 1]; --place) keys_[place] = keys_[place - 1];
    }
    keys_[place] = key;
  }

  // Calls take(rank, key) for each. It ends the list.
  template <class Take>
  GCNRT_HD void drain(const Take& take) {
    for (int rank = size_ - 1; rank >= 0; --rank) {
      take(rank, keys_[is_heap() ? 0 : rank]);
      if (is_heap()) sink(keys_[rank], rank);
    }
  }

 private:
  GCNRT_HD bool is_heap() const { return room_ > kShortList; }

  // Puts a key in place of the first, in a heap of this size.
  GCNRT_HD void sink(Key key, int size) {
    int64_t place = 0;
    for (int64_t child = 1; child < size; place = child, child = 2 * child + 1) {
      child += child + 1 < size && keys_[child] < keys_[child + 1];
      if (!(key < keys_[child])) break;
      keys_[place] = keys_[child];
    }
    keys_[place] = key;
  }

  Key* keys_;
  int room_, size_ = 0;
};

}  // namespace gcnrt::geometry
