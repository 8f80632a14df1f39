#include "common/for_each.h"

namespace gcnrt {

Buffer<int> selected(const Context& context, const Buffer<int>& offsets) {
  const Buffer<int> items(context, last_of(context, offsets));
  const int* const place = offsets.data();
  int* const list = items.data();
  for_each(context, offsets.size() - 1, [=] GCNRT_HD(int64_t item) {
    if (place[item + 1] != place[item]) list[place[item]] = item;
  });
  return items;
}

}  // namespace gcnrt
