#include "common/for_each.h"
#include "kernels/edge_pass/split_rows.h"

namespace gcnrt {

SplitRows find_split_rows(const Context& context, const int* indptr, const Groups& groups) {
  if (groups.slots == 0) return {};
  const auto by_slot = zeros<SplitRow>(context, groups.slots);
  SplitRow* const rows = by_slot.data();
  const int group_size = groups.group_size;
  const Group* const list = groups.list.data();
  for_each(context, groups.list.size(), [=] GCNRT_HD(int64_t index) {
    const Group group = list[index];
    if (group.slot == Group::kNone || group.begin != indptr[group.row]) return;
    rows[group.slot] = {group.row, Cut(indptr[group.row + 1] - group.begin, group_size).parts};
  });
  return {by_slot};
}

}  // namespace gcnrt
