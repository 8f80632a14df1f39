// Reads staged windows. The left operand goes through registers, which frees it from the tensor cores' layouts and
// types.
#pragma once

#include "kernels/gemm/forms.cuh"
#include "kernels/gemm/lines.h"

namespace gcnrt::dense {

// Reads a row that is one staged line.
template <class F>
struct AlongLine {
  using Element = typename F::Element;
  const std::byte* start;

  __device__ Element operator()(int pack, int element) const {
    return reinterpret_cast<const Element*>(start + pack * kPackBytes)[element];
  }

  __device__ uint32_t word(int pack, int word) const {
    return reinterpret_cast<const uint32_t*>(start + pack * kPackBytes)[word];
  }
};

// Reads a row or column that has one element in each staged line. A pack's worth of lines is an eighth of them.
template <class F>
struct AcrossLines {
  using Element = typename F::Element;
  const std::byte* start;  // The element in the first line, but for its delay.
  Delays delays;
  int pitch;

  __device__ Element operator()(int pack, int element) const {
    return *reinterpret_cast<const Element*>(start + delays.of_eighth(pack) +
                                             (pack * kPackElements<F> + element) * pitch);
  }
};

// One of a thread's two rows: which of the tile's it is, and where it starts in the left window.
struct Row {
  int index, offset;
};

// A tall tile is multiplied in the order in which it is staged, so that eight neighbours read from different banks.
template <class F>
__device__ __forceinline__ Row row_at(const Job& job, TileShape shape, int position) {
  if (job.gemm.layout == Layout::kDeep) return {position, position * element_bytes(F::kForm)};
  const int log_lines = __ffs(shape.rows) - 1 - job.log_classes;
  const int line_class = position >> log_lines, line = position - (line_class << log_lines);
  return {(line << job.log_classes) + line_class,
          line_class * box_of(job, kLeft).bytes() + line * kTallPitch +
              job.delays[kLeft].of_eighth(line_class * kMostClasses >> job.log_classes)};
}

// `make_words(lower, chunk)` gives this thread's words of its upper row, or of its lower.
template <class F, class MakeWords>
__device__ __forceinline__ void fill_fragments(Fragments<F>& fragments, const MakeWords& make_words) {
#pragma unroll
  for (int chunk = 0; chunk < F::kChunks; ++chunk) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const Words<F::kTerms> words = make_words(lower, chunk);
#pragma unroll
      for (int term = 0; term < F::kTerms; ++term)
        fragments.words[term][chunk / 2][chunk % 2 * 2 + lower] = words.of_term[term];
    }
  }
}

template <class F>
__device__ __forceinline__ void read_fragments(Fragments<F>& fragments, const Job& job, const std::byte* window,
                                               const Row (&rows)[2]) {
  const Delays delays = job.delays[kLeft];
  const int word = threadIdx.x % 4;
  if (job.gemm.layout == Layout::kDeep) {
    return fill_fragments(fragments, [&](int lower, int chunk) {
      const std::byte* start = window + rows[0].offset + lower * 8 * element_bytes(F::kForm);
      return F::words(AcrossLines<F>{start, delays, deep_pitch(F::kForm, kMostTileRows)}, chunk, word);
    });
  }
  const AlongLine<F> lines[2] = {{window + rows[0].offset}, {window + rows[1].offset}};
  if constexpr (sizeof(typename F::Element) == 2) {
    if (delays.keep_words_whole())
      return fill_fragments(fragments, [&](int lower, int chunk) { return Words<1>{lines[lower].word(chunk, word)}; });
  }
  fill_fragments(fragments, [&](int lower, int chunk) { return F::words(lines[lower], chunk, word); });
}

}  // namespace gcnrt::dense
