#include "kernels/collate/pieces.h"

#include "common/cpu_tasks.h"

namespace gcnrt {

std::vector<uint64_t> hash_pieces(const Context& context, const std::vector<MemoryPiece>& pieces,
                                  const std::function<void()>& meanwhile) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return meanwhile(), hash_pieces_cuda(context, pieces);
  }
  constexpr int kLookAhead = 2;  // Pieces lie anywhere, so the hardware cannot foresee where the next one starts.
  const int64_t count = pieces.size();
  int64_t bytes = 0;
  for (const MemoryPiece& piece : pieces) bytes += piece.rows * piece.row_bytes;
  std::vector<uint64_t> hashes(count);
  const int tasks = balanced_tasks(useful_threads(context, bytes / kPackBytes, 0));
#pragma omp parallel num_threads(context.threads) if (tasks > 1)
  {
#pragma omp master
    meanwhile();
#pragma omp for schedule(dynamic) nowait
    for (int task = 0; task < tasks; ++task) {
      for (int64_t at = count * task / tasks, last = count * (task + 1) / tasks; at < last; ++at) {
        if (at + kLookAhead < last) __builtin_prefetch(pieces[at + kLookAhead].data);
        hashes[at] = hash_share(pieces[at], 0, 1);
      }
    }
  }
  return hashes;
}

}  // namespace gcnrt
