// Hashes many short, unaligned pieces of memory: the tensors of one batch's graphs.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

#include "graph/checksum.h"

namespace gcnrt {

// Rows of bytes on the context's device.
struct MemoryPiece {
  const std::byte* data;
  const int64_t* order;  // Which rows, or null for the first ones.
  int64_t rows, row_stride, row_bytes;
  uint64_t seed;  // Stands for all else that is known of the piece, and for its place among the others.
};

// The hash of a piece is the sum of this over the lanes, which share its rows if they are short and else their bytes.
GCNRT_HD inline uint64_t hash_share(const MemoryPiece& piece, int lane, int lanes) {
  const int64_t pairs = piece.row_bytes / kPackBytes, rest = piece.row_bytes % kPackBytes;
  const bool by_rows = piece.rows > pairs;
  uint64_t sum = 0;
  for (int64_t row = by_rows ? lane : 0; row < piece.rows; row += by_rows ? lanes : 1) {
    const std::byte* const data = piece.data + (piece.order ? piece.order[row] : row) * piece.row_stride;
    const uint64_t position = piece.seed + row * (pairs + 1);
    for (int64_t pair = by_rows ? 0 : lane; pair < pairs; pair += by_rows ? 1 : lanes) {
#ifndef __CUDA_ARCH__
      constexpr int kPrefetchBytes = 2048;  // A piece ends before the hardware's own prefetching is up to speed.
      __builtin_prefetch(data + pair * kPackBytes + kPrefetchBytes);
#endif
      uint64_t words[2];
      memcpy(words, data + pair * kPackBytes, kPackBytes);
      sum += checksum_term({words[0], words[1]}, position + pair);
    }
    if (rest > 0 && (by_rows || lane == 0)) {
      uint64_t word;
      if (rest == sizeof(word)) {  // The usual row of an edge list, which is worth a single load.
        memcpy(&word, data + pairs * kPackBytes, sizeof(word));
      } else {
        word = checksum_tail({data + pairs * kPackBytes, rest});
      }
      sum += checksum_term({word, 0}, position + pairs);
    }
  }
  return sum;
}

// The calling thread runs `meanwhile`, which must not throw, while the CPU's other threads hash. A GPU is waited for.
std::vector<uint64_t> hash_pieces(const Context& context, const std::vector<MemoryPiece>& pieces,
                                  const std::function<void()>& meanwhile);
std::vector<uint64_t> hash_pieces_cuda(const Context& context, const std::vector<MemoryPiece>& pieces);

}  // namespace gcnrt
