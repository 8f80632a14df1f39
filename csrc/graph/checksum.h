// A hash of memory, to tell whether a tensor still holds what a cached graph was built from.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "common/context.h"

namespace gcnrt {

// Bytes on the context's device, aligned to kPackBytes.
struct Region {
  const std::byte* data;
  int64_t bytes;
};

// A word of pinned host memory, which is zero until a kernel has written a checksum to it.
struct Mailbox {
  uint64_t* word;
  std::atomic<bool> is_taken = false;
};

// A checksum that a GPU may still be computing. Any thread may read it.
struct Checksum {
  // It takes no lock and leaves the word alone, because it also runs in forked children, which have neither.
  struct Release {
    void operator()(Mailbox* mailbox) const { mailbox->is_taken = false; }
  };

  uint64_t value = 0;  // Unless there is a mailbox.
  std::unique_ptr<Mailbox, Release> mailbox;
  int device = Context::kCpu;
  void* stream = nullptr;

  // Waits for this checksum alone, and not for the work queued after it.
  uint64_t read() const;
};

// One for each region, the same on every device. On a GPU this queues a launch, and does not wait.
std::vector<Checksum> queue_checksums(const Context& context, std::span<const Region> regions);

std::vector<Checksum> queue_checksums_cuda(const Context& context, std::span<const Region> regions);
uint64_t read_checksum_cuda(const Checksum& checksum);

struct alignas(kPackBytes) WordPair {
  uint64_t first, second;
};

// The two halves of the 128-bit product, exclusive-ored.
GCNRT_HD inline uint64_t folded_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return a * b ^ __umul64hi(a, b);
#else
  const __uint128_t product = __uint128_t{a} * b;
  return uint64_t(product) ^ uint64_t(product >> 64);
#endif
}

// A checksum is the sum of these terms, so threads may add them in any order. Two products for 16 bytes leave the
// kernel bound by memory.
GCNRT_HD inline uint64_t checksum_term(WordPair words, uint64_t position) {
  constexpr uint64_t kFirst = scramble(1) | 1, kSecond = scramble(2) | 1, kThird = scramble(3) | 1;
  const uint64_t first_key = (position + 1) * kFirst, second_key = (position + 1) * kSecond;
  return folded_product(folded_product(words.first ^ first_key, words.second ^ second_key), kThird);
}

// The term of the bytes after the last whole pair.
GCNRT_HD inline uint64_t checksum_tail(Region region) {
  const int64_t pairs = region.bytes / kPackBytes;
  WordPair words{};
  for (int at = 0; at < region.bytes % kPackBytes; ++at) {
    const uint64_t bits = uint64_t(region.data[pairs * kPackBytes + at]) << at % 8 * 8;
    words.first |= at < 8 ? bits : 0;
    words.second |= at < 8 ? 0 : bits;
  }
  return checksum_term(words, pairs);
}

// Never zero, so that one store both delivers a checksum and says that it has arrived.
GCNRT_HD inline uint64_t finished_checksum(uint64_t sum) { return sum | 1; }

}  // namespace gcnrt
