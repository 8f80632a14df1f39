// The plan of the sag kernel: each row's neighbours, partitioned into groups of bounded size.
#pragma once

#include <optional>

#include "common/context.h"

namespace gcnrt {

struct alignas(16) Group {
  static constexpr int kNone = -1;

  int row;         // kNone for padding.
  int begin, end;  // Positions in the CSR.
  int slot;        // kNone if the group is its whole row. The parts of a split row have consecutive slots.
};

// How a row is cut: into the fewest parts that fit the group size, as equal as can be.
struct Cut {
  int parts, part_size;

  GCNRT_HD Cut(int degree, int group_size)
      : parts(degree <= group_size ? 1 : (degree - 1) / group_size + 1),
        part_size(parts == 1 ? degree : (degree - 1) / parts + 1) {}
};

// Every row has at least one group, so that an empty row is written too.
struct Groups {
  Buffer<Group> list;
  int slots = 0;  // No slot is this large.
  int group_size = 0;
};

struct GroupCounts {
  int64_t groups, slots;
};

struct GroupSpec {
  const int* indptr;
  const int* rows;  // The rows to cover, in the order of their visits; null for 0, 1, 2, ...
  int row_count;
  int group_size;
  bool by_length;
  std::optional<GroupCounts> at_most;  // Given these bounds, the build does not synchronise.
};

Groups build_groups(const Context& context, const GroupSpec& spec);

}  // namespace gcnrt
