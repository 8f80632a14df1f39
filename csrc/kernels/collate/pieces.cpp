#include "kernels/collate/pieces.h"

#include "common/cpu_tasks.h"

namespace gcnrt {

std::vector<uint64_t> hash_pieces(const Context& context, const std::vector<MemoryPiece>& pieces) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return hash_pieces_cuda(context, pieces);
  }
  constexpr int kLookAhead = 2;  // Pieces lie anywhere, so the hardware cannot foresee where the next one starts.
  const int64_t count = pieces.size();
  int64_t bytes = 0;
  for (const MemoryPiece& piece : pieces) bytes += piece.rows * piece.row_bytes;
  std::vector<uint64_t> hashes(count);
  const int threads = useful_threads(context, bytes / kPackBytes, 0);
  run_even_ranges(context, threads, count, [&](int64_t first, int64_t last) {
    for (int64_t at = first; at < last; ++at) {
      if (at + kLookAhead < last) __builtin_prefetch(pieces[at + kLookAhead].data);
      hashes[at] = hash_share(pieces[at], 0, 1);
    }
  });
  return hashes;
}

}  // namespace gcnrt
