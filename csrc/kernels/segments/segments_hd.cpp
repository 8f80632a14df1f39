#include <algorithm>

#include "common/errors.h"
#include "common/for_each.h"
#include "common/gpu.h"
#include "graph/gather.h"
#include "graph/topology.h"
#include "kernels/segments/segments.h"

namespace gcnrt {
namespace {

// Each item has one id in each of the first `columns` rows of `raw`.
struct Ids {
  RawEdges raw;
  int columns;
  int64_t limits[2];
  const char* name;
};

[[noreturn]] void raise_bad_id(const Context& context, const Ids& ids, int64_t item) {
  int64_t values[2] = {};
  for (int column = 0; column < ids.columns; ++column) {
    const int bytes = ids.raw.is_int64 ? 8 : 4;
    const int64_t offset = (column * ids.raw.row_stride + item * ids.raw.edge_stride) * bytes;
    copy_bytes(context, values + column, static_cast<const char*>(ids.raw.data) + offset, bytes);
    values[column] = RawEdges{values + column, ids.raw.is_int64, 1, 0, 0}.at(0, 0);
  }
  const int column = values[0] >= 0 && values[0] < ids.limits[0];
  const int64_t value = values[column], limit = ids.limits[column];
  const bool is_pair = ids.columns == 2;
  throw IndexError(
      text(ids.name, "[", is_pair ? text(column, ", ") : "", item, "] is ", value, ", but ",
           is_pair ? text(column ? "b" : "a", " has ", limit, " rows") : text("there are ", limit, " graphs"),
           limit > 0 ? text(" (0 to ", limit - 1, ")") : "", value == limit ? ". Are the ids counted from 1?" : ""));
}

// The ids as keys, column after column. An item with a bad id gets -1 in each.
Buffer<int> checked_keys(const Context& context, const Ids& ids, bool waits) {
  const int64_t count = ids.raw.count;
  require(count * ids.columns <= kMostEdges, ids.name, " has ", count, " entries, but the limit is ",
          kMostEdges / ids.columns);
  for (const int64_t limit : ids.limits) {
    require(limit >= 0 && limit <= kMostNodes, ids.name, " can refer to 0 to ", kMostNodes, " rows, not to ", limit);
  }
  const Buffer<int> keys(context, count * ids.columns), verdict = waits ? zeros<int>(context, 1) : Buffer<int>{};
  int *const to = keys.data(), *const first_bad = verdict.data(), *flag = nullptr;
  if constexpr (kWithCuda) flag = waits ? nullptr : gpu::bad_index_flag();
  for_each(context, count, [=] GCNRT_HD(int64_t item) {
    const int64_t first = ids.raw.at(0, item), second = ids.raw.at(ids.columns - 1, item);
    const bool bad = first < 0 || first >= ids.limits[0] || second < 0 || second >= ids.limits[1];
    to[item] = bad ? -1 : first;
    if (ids.columns == 2) to[count + item] = bad ? -1 : second;
    if (bad && first_bad) atomic_min(first_bad, item - count);
    if (bad && flag) *flag = 1;
  });
  if (const int from_end = waits ? last_of(context, verdict) : 0) raise_bad_id(context, ids, count + from_end);
  return keys;
}

Grouping group_by(const Context& context, const Buffer<int>& keys, int count, bool known_sorted) {
  const int size = keys.size();
  Grouping segments{keys, {}, {}};
  if (size > 0 && !known_sorted && (context.on_gpu() || !std::is_sorted(keys.data(), keys.data() + size))) {
    // With one value to spare, -1 sorts after every key.
    const int bits = std::max(ceil_log2(count + int64_t{1}), 1);
    const auto sorted = sort_pairs(context, keys.data(), count_up(context, size).data(), size, bits);
    segments = {sorted.keys, sorted.values, {}};
  }
  const auto* const ascending = reinterpret_cast<const unsigned*>(segments.keys.data());
  segments.offsets = tabulate<int>(context, count + int64_t{1},
                                   [=] GCNRT_HD(int64_t key) { return count_below(ascending, size, unsigned(key)); });
  return segments;
}

Buffer<int> partners_of(const Context& context, const Grouping& segments, const int* ends, int pairs, int first) {
  const int* const items = segments.items.data();
  return tabulate<int>(context, segments.keys.size(), [=] GCNRT_HD(int64_t position) {
    const int64_t end = first + (items ? items[position] : position);
    return ends[end < pairs ? end + pairs : end - pairs];
  });
}

}  // namespace

void join_grouping(const Context& context, const Grouping& segments, int* to) {
  const int *const keys = segments.keys.data(), *const items = segments.items.data();
  const int* const offsets = segments.offsets.data();
  const int64_t size = segments.keys.size();
  for_each(context, 2 * size + segments.offsets.size(), [=] GCNRT_HD(int64_t at) {
    to[at] = at < size ? keys[at] : at >= 2 * size ? offsets[at - 2 * size] : items ? items[at - size] : at - size;
  });
}

Membership::Membership(const Context& context, const RawEdges& ids, int64_t count, bool known_sorted)
    : device_(context.device),
      keys_(checked_keys(context, {ids, 1, {count, count}, "batch"}, !context.on_gpu())),
      segments_(group_by(context, keys_, count, known_sorted)),
      guard_(context) {}

Pairs::Pairs(const Context& context, const RawEdges& raw, int64_t first_rows, int64_t second_rows)
    : device_(context.device),
      rows_{int(first_rows), int(second_rows)},
      ends_(checked_keys(context, {raw, 2, {first_rows, second_rows}, "pairs"}, !context.recording)),
      guard_(context) {}

std::shared_ptr<const Pairs::Grouped> Pairs::grouped(const Context& context, Side side) {
  const int* const all = ends(context);
  return memo_.get<Grouped>(context, {side}, [&] {
    const int first = side == kSecond ? count() : 0;
    const Grouping segments = group_by(context, side == kBoth ? ends_ : ends_.slice(first, count()), rows(side), false);
    return Grouped{segments, partners_of(context, segments, all, count(), first)};
  });
}

}  // namespace gcnrt
