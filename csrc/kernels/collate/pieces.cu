#include "common/for_each.h"
#include "kernels/collate/pieces.h"

namespace gcnrt {

std::vector<uint64_t> hash_pieces_cuda(const Context& context, const std::vector<MemoryPiece>& pieces) {
  constexpr int kLanes = 128;
  const Buffer<MemoryPiece> uploaded = upload(context, pieces);
  const Buffer<uint64_t> hashes = zeros<uint64_t>(context, pieces.size());
  const MemoryPiece* const table = uploaded.data();
  auto* const sums = reinterpret_cast<unsigned long long*>(hashes.data());
  for_each(context, uploaded.size() * kLanes, [=] GCNRT_HD(int64_t thread) {
    const unsigned long long share = hash_share(table[thread / kLanes], thread % kLanes, kLanes);
    if (share != 0) atomic_add(sums + thread / kLanes, share);
  });
  return download(context, hashes);
}

}  // namespace gcnrt
