#include "common/arrays.h"
#include "common/for_each.h"
#include "kernels/sample/fetch.h"

namespace gcnrt {
namespace {

// Enough loads to fill the bus, from so few threads that the kernels of a training step run beside them.
constexpr int64_t kThreads = 16384;
constexpr int kLoadsInFlight = 4;
constexpr int64_t kFewestToSort = 1 << 15;  // Fewer rows arrive before a sort would end.

struct alignas(kPackBytes) Pack {
  uint64_t low, high;
};

// The places of the ids, in the order of their rows. Reading host memory at random is bound by the translation of
// addresses, which neighbours share. Cached rows come last, so that the bus is full until they do.
Buffer<int> reading_order(const Context& context, const Fetch& fetch) {
  constexpr int kKeyBits = 15;
  const int dropped = std::max(ceil_log2(fetch.table_rows) - kKeyBits, 0);
  const Buffer<int> keys = tabulate<int>(context, fetch.count, [=] GCNRT_HD(int64_t place) {
    const int64_t id = fetch.ids[place];
    return fetch.slots && fetch.slots[id] >= 0 ? 1 << kKeyBits : int(id >> dropped);
  });
  const Buffer<int> places = tabulate<int>(context, fetch.count, [] GCNRT_HD(int64_t place) { return int(place); });
  return sort_pairs(context, keys.data(), places.data(), fetch.count, kKeyBits + 1).values;
}

template <class Word>
void fetch_words(const Context& context, const Fetch& fetch) {
  const Word* const table = static_cast<const Word*>(fetch.table);
  const Word* const cache = static_cast<const Word*>(fetch.cache);
  const int* const slots = fetch.slots;
  Word* const rows = static_cast<Word*>(fetch.rows);
  const int64_t* const ids = fetch.ids;
  const int64_t width = fetch.row_bytes / sizeof(Word), words = fetch.count * width;
  const bool is_sorted = fetch.count >= kFewestToSort && fetch.count <= INT32_MAX;
  const Buffer<int> sorted = is_sorted ? reading_order(context, fetch) : Buffer<int>();
  const int* const order = sorted.data();
  for_each(context, lesser(kThreads, words), [=] GCNRT_HD(int64_t thread) {
    for (int64_t first = thread; first < words; first += kThreads * kLoadsInFlight) {
      const Word* from[kLoadsInFlight];
      Word* to[kLoadsInFlight];
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int64_t word = first + i * kThreads < words ? first + i * kThreads : first, turn = word / width;
        const int64_t place = order ? order[turn] : turn, id = ids[place], slot = slots ? slots[id] : -1;
        from[i] = (slot < 0 ? table + id * width : cache + slot * width) + word % width;
        to[i] = rows + place * width + word % width;
      }
      Word loaded[kLoadsInFlight];
      for (int i = 0; i < kLoadsInFlight; ++i) loaded[i] = *from[i];
      for (int i = 0; i < kLoadsInFlight; ++i) *to[i] = loaded[i];
    }
  });
}

}  // namespace

void fetch_rows(const Context& context, const Fetch& fetch) {
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(fetch.table) | fetch.row_bytes;
  if (offsets % sizeof(Pack) == 0) return fetch_words<Pack>(context, fetch);
  if (offsets % sizeof(uint32_t) == 0) return fetch_words<uint32_t>(context, fetch);
  fetch_words<uint8_t>(context, fetch);
}

}  // namespace gcnrt
