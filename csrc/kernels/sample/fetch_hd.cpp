#include "common/for_each.h"
#include "kernels/sample/fetch.h"

namespace gcnrt {
namespace {

// Enough loads to fill the bus, from so few threads that the kernels of a training step run beside them.
constexpr int64_t kThreads = 8192;
constexpr int kLoadsInFlight = 4;

struct alignas(kPackBytes) Pack {
  uint64_t low, high;
};

template <class Word>
void fetch_words(const Context& context, const Fetch& fetch) {
  const Word* const table = static_cast<const Word*>(fetch.table);
  const Word* const cache = static_cast<const Word*>(fetch.cache);
  const int* const slots = fetch.slots;
  Word* const rows = static_cast<Word*>(fetch.rows);
  const int64_t* const ids = fetch.ids;
  const int64_t width = fetch.row_bytes / sizeof(Word), words = fetch.count * width;
  for_each(context, lesser(kThreads, words), [=] GCNRT_HD(int64_t thread) {
    for (int64_t first = thread; first < words; first += kThreads * kLoadsInFlight) {
      Word loaded[kLoadsInFlight] = {};
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int64_t word = first + i * kThreads;
        if (word >= words) continue;
        const int64_t id = ids[word / width], slot = slots ? slots[id] : -1;
        const Word* const row = slot < 0 ? table + id * width : cache + slot * width;
        loaded[i] = row[word % width];
      }
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * kThreads < words) rows[first + i * kThreads] = loaded[i];
      }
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
