// Items grouped by a key, as nodes are by their graph and pairs by one end. Unlike a graph they are not measured, and
// have no plans.
#pragma once

#include "common/memo.h"
#include "graph/survey.h"

namespace gcnrt {

// Keys are 32-bit, and -1 stands for one that was out of range. Such items lie after the last segment.
struct Grouping {
  Buffer<int> keys;     // Ascending.
  Buffer<int> items;    // The item at each position, in the caller's order within a segment. Empty if the same.
  Buffer<int> offsets;  // Where each segment starts, and then where the last ends.

  int count() const { return offsets.size() - 1; }
};

// Writes the keys, the items and the offsets end to end.
void join_grouping(const Context& context, const Grouping& segments, int* to);

// Which of `count` segments each row of a matrix belongs to.
class Membership {
 public:
  // Reads the first row of `ids`. The GPU is not waited for: a bad id is skipped there, and a later call raises.
  Membership(const Context& context, const RawEdges& ids, int64_t count, bool known_sorted);

  int device() const { return device_; }
  int rows() const { return keys_.size(); }
  int count() const { return segments_.count(); }
  const int* keys(const Context& context) { return guard_.admit(context), keys_.data(); }
  const Grouping& segments(const Context& context) { return guard_.admit(context), segments_; }

 private:
  int device_;
  Buffer<int> keys_;
  Grouping segments_;
  StreamGuard guard_;
};

// Pairs of a row of one matrix and a row of another.
class Pairs {
 public:
  // Which ends are grouped. With kBoth the two matrices are one, and item `count() + p` is the second end of pair p.
  enum Side { kFirst, kSecond, kBoth };

  struct Grouped {
    Grouping segments;
    Buffer<int> partners;  // The other end, at each position.
  };

  // Copies and checks the pairs, with one synchronisation unless a CUDA graph is being recorded.
  Pairs(const Context& context, const RawEdges& raw, int64_t first_rows, int64_t second_rows);

  int device() const { return device_; }
  int count() const { return ends_.size() / 2; }
  int rows(Side side) const { return rows_[side == kSecond]; }
  const int* ends(const Context& context) { return guard_.admit(context), ends_.data(); }
  std::shared_ptr<const Grouped> grouped(const Context& context, Side side);

 private:
  int device_, rows_[2];
  Buffer<int> ends_;  // All first ends, then all second ones.
  StreamGuard guard_;
  Memo memo_;
};

}  // namespace gcnrt
