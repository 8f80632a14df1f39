#include "graph/checksum.h"

#include <cstring>

#include "common/parallel.h"

namespace gcnrt {
namespace {

uint64_t checksum_cpu(const Context& context, Region region) {
  uint64_t total = checksum_tail(region);
  parallel_ranges(context, region.bytes / kPackBytes, [&](int64_t begin, int64_t end) {
    uint64_t sum = 0;
    for (int64_t position = begin; position < end; ++position) {
      WordPair words;
      std::memcpy(&words, region.data + position * kPackBytes, kPackBytes);
      sum += checksum_term(words, position);
    }
    atomic_add(&total, sum);
  });
  return finished_checksum(total);
}

}  // namespace

uint64_t Checksum::read() const {
  if constexpr (kWithCuda) {
    if (mailbox) return read_checksum_cuda(*this);
  }
  return value;
}

std::vector<Checksum> queue_checksums(const Context& context, std::span<const Region> regions) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return queue_checksums_cuda(context, regions);
  }
  std::vector<Checksum> checksums(regions.size());
  for (size_t at = 0; at < regions.size(); ++at) checksums[at].value = checksum_cpu(context, regions[at]);
  return checksums;
}

}  // namespace gcnrt
