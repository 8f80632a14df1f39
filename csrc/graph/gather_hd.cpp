#include "common/for_each.h"
#include "graph/gather.h"

namespace gcnrt {

Buffer<int> count_up(const Context& context, int count) {
  return tabulate<int>(context, count, [] GCNRT_HD(int64_t i) { return i; });
}

Buffer<int> gather(const Context& context, const int* values, const Buffer<int>& places) {
  const int* const place = places.data();
  return tabulate<int>(context, places.size(), [=] GCNRT_HD(int64_t i) { return values[place[i]]; });
}

Buffer<int> invert(const Context& context, const Buffer<int>& order) {
  const Buffer<int> inverse(context, order.size());
  const int* const from = order.data();
  int* const to = inverse.data();
  for_each(context, order.size(), [=] GCNRT_HD(int64_t i) { to[from[i]] = i; });
  return inverse;
}

}  // namespace gcnrt
