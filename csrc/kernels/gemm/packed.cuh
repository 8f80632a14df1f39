// The right operand as the tensor cores read it. One step is [positions / 8, terms, chunks] core matrices, with no
// swizzle: a core matrix is 128 adjacent bytes, and so is any run of positions, which one TMA copy can then fetch.
#pragma once

#include "kernels/gemm/forms.cuh"

namespace gcnrt::dense {

template <class F>
struct Packed {
  static constexpr int kColumnBytes = packed_column_bytes(F::kForm);
  static constexpr int kOctetBytes = kCoreColumns * kColumnBytes;
  static constexpr int kSpan = narrowest_group(F::kForm);

  __device__ static constexpr int core_offset(int term, int chunk) { return (term * F::kChunks + chunk) * kCoreBytes; }

  // A thread holds the sums of two positions in every eight. Columns are shuffled within a span so that these are 16
  // adjacent bytes of the result.
  __device__ static int column_at(unsigned position) {
    const unsigned within = position % kSpan;
    return position - within + within % kCoreColumns / 2 * kPackElements<F> + within / kCoreColumns * 2 + within % 2;
  }

  // Writes one chunk of every term. `read` gives the elements of column_at(position).
  template <class Read>
  __device__ static void write(std::byte* step, unsigned position, int chunk, const Read& read) {
    Words<F::kTerms> words[4];
#pragma unroll
    for (int word = 0; word < 4; ++word) words[word] = F::words(read, chunk, word);
    std::byte* line = step + position / kCoreColumns * kOctetBytes + position % kCoreColumns * kPackBytes;
#pragma unroll
    for (int term = 0; term < F::kTerms; ++term) {
      *reinterpret_cast<uint4*>(line + core_offset(term, chunk)) = {words[0].of_term[term], words[1].of_term[term],
                                                                    words[2].of_term[term], words[3].of_term[term]};
    }
  }
};

}  // namespace gcnrt::dense
