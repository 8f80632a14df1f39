#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/sag/groups.h"

namespace gcnrt {
namespace {

// A row's number of groups and of slots, in one word so that one scan serves both.
constexpr int kSlotShift = 32;
constexpr int64_t kGroupMask = (int64_t{1} << kSlotShift) - 1;

// A warp takes as long as its longest group. Sorting within short windows evens that out, and keeps the locality.
Buffer<Group> sort_by_length(const Context& context, const Buffer<Group>& unsorted) {
  constexpr int kWindow = 256;
  const Buffer<Group> sorted(context, unsorted.size());
  const Group* const from = unsorted.data();
  Group* const to = sorted.data();
  const int64_t count = unsorted.size();
  for_each(context, count, [=] GCNRT_HD(int64_t index) {
    const int64_t first = index / kWindow * kWindow, last = lesser(first + kWindow, count);
    const int length = from[index].end - from[index].begin;
    int ahead = 0;
    for (int64_t other = first; other < last; ++other) {
      const int other_length = from[other].end - from[other].begin;
      ahead += other_length > length || (other_length == length && other < index);
    }
    to[first + ahead] = from[index];
  });
  return sorted;
}

}  // namespace

Groups build_groups(const Context& context, const GroupSpec& spec) {
  const int *const indptr = spec.indptr, *const rows = spec.rows;
  const int row_count = spec.row_count, group_size = spec.group_size;
  const auto offsets = offsets_of<int64_t>(context, row_count, [=] GCNRT_HD(int64_t visit) {
    const int row = rows ? rows[visit] : visit;
    const int64_t parts = Cut(indptr[row + 1] - indptr[row], group_size).parts;
    return parts == 1 ? parts : parts << kSlotShift | parts;
  });
  const int64_t totals = spec.at_most ? 0 : last_of(context, offsets);
  const GroupCounts counts = spec.at_most.value_or(GroupCounts{totals & kGroupMask, totals >> kSlotShift});
  require(counts.groups <= INT32_MAX, "group_size ", group_size, " makes over 2^31 groups of this graph; raise it");

  const int64_t* const starts = offsets.data();
  const auto list = tabulate<Group>(context, counts.groups, [=] GCNRT_HD(int64_t index) {
    if (index >= (starts[row_count] & kGroupMask)) return Group{Group::kNone, 0, 0, Group::kNone};
    int visit = 0;  // The last row that starts at or before this group.
    for (int after = row_count; after - visit > 1;) {
      const int middle = visit + (after - visit) / 2;
      ((starts[middle] & kGroupMask) <= index ? visit : after) = middle;
    }
    const int row = rows ? rows[visit] : visit, part = index - (starts[visit] & kGroupMask);
    const Cut cut(indptr[row + 1] - indptr[row], group_size);
    const int begin = indptr[row] + part * cut.part_size;
    return Group{row, begin, begin + lesser(cut.part_size, indptr[row + 1] - begin),
                 cut.parts == 1 ? Group::kNone : int(starts[visit] >> kSlotShift) + part};
  });
  return {spec.by_length ? sort_by_length(context, list) : list, static_cast<int>(counts.slots), group_size};
}

}  // namespace gcnrt
