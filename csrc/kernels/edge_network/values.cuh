// A slice's values, which lie in registers as the tensor cores leave a product and take the next left operand.
//
// In each span of 16 columns, a lane has four adjacent ones of both its edges.
#pragma once

#include "kernels/edge_network/slice.cuh"

namespace gcnrt::network {

inline constexpr int kSpanValues = 8, kSectorBytes = 32;

__device__ constexpr int spans_of(int width) { return padded(width) / kSpanColumns; }
__device__ constexpr int values_of(int width) { return spans_of(width) * kSpanValues; }
// Which of the lane's two edges its value `i` belongs to.
__device__ constexpr int edge_of(int i) { return i / 2 % 2; }
// A lane's value at one of its four columns in a span.
__device__ constexpr int value_at(int span, int edge, int column) {
  return span * kSpanValues + column / 2 * 4 + edge * 2 + column % 2;
}

__device__ inline int first_column(int span) { return span * kSpanColumns + threadIdx.x % kQuadLanes * 4; }

// The padding may hold anything.
template <int kWidth>
__device__ __forceinline__ bool is_column(int i) {
  const int span = i / kSpanValues;
  return (span + 1) * kSpanColumns <= kWidth || first_column(span) + i / 4 % 2 * 2 + i % 2 < kWidth;
}

// The columns that one load or store takes. The host sees to their alignment.
__device__ constexpr int pack_of(int width) { return width % 4 == 0 ? 4 : width % 2 == 0 ? 2 : 1; }

template <class T>
__device__ __forceinline__ float element_of(const uint32_t* words, int at) {
  if constexpr (sizeof(T) == 4) {
    return __uint_as_float(words[at]);
  } else {
    return widen(T{uint16_t(words[at / 2] >> at % 2 * 16)});
  }
}

// Where a lane's columns of a row start. Each span is then an offset in the instruction.
template <class T>
__device__ __forceinline__ T* own_part(T* row) {
  return ptx::hidden(row + first_column(0));
}

// A shared vector is read once for both edges.
template <class T, int kWidth, bool kIsShared>
__device__ __forceinline__ void load_span(float (&values)[values_of(kWidth)], const Heads& tensor,
                                          const Pair<int>& rows, int span) {
  constexpr int kPack = pack_of(kWidth);
#pragma unroll
  for (int first = 0; first < 4; first += kPack) {
    const int column = is_column<kWidth>(value_at(span, 0, first)) ? span * kSpanColumns + first : -first_column(0);
    uint32_t words[4];
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      if (e == 0 || !kIsShared)
        ptx::read_words<kPack * sizeof(T), (kIsShared || kPack < 4)>(words,
                                                                     own_part(tensor.at<T>(rows[e], 0)) + column);
#pragma unroll
      for (int at = 0; at < kPack; ++at) values[value_at(span, e, first + at)] = element_of<T>(words, at);
    }
  }
}

template <class T>
__device__ __forceinline__ void load_numbers(Pair<float>& values, const Heads& tensor, const Pair<int>& rows) {
#pragma unroll
  for (int e = 0; e < 2; ++e) values[e] = widen(*tensor.at<T>(rows[e], 0));
}

template <int kRowBytes, class T>
__device__ __forceinline__ void prefetch(const Heads& tensor, const Pair<int>& rows) {
#pragma unroll
  for (int first = 0; first < kRowBytes; first += kQuadLanes * kSectorBytes) {
    const int at = min(first + int(threadIdx.x % kQuadLanes) * kSectorBytes, kRowBytes - 1) / sizeof(T);
#pragma unroll
    for (int e = 0; e < 2; ++e) ptx::prefetch_to_l2(tensor.at<T>(rows[e], 0) + at);
  }
}

template <class T>
__device__ __forceinline__ uint32_t word_of(const float* values, int at) {
  if constexpr (sizeof(T) == 4) return __float_as_uint(values[at]);
  const float low = values[2 * at], high = values[2 * at + 1];
  return std::is_same_v<T, Half> ? ptx::round_half_pair(low, high) : ptx::round_pair(low, high);
}

// Writes `value(column)` to a lane's four columns of a span in one row.
template <class T, int kWidth, class Value>
__device__ __forceinline__ void store_span(T* row, bool wanted, int span, const Value& value) {
  constexpr int kPack = pack_of(kWidth);
#pragma unroll
  for (int first = 0; first < 4; first += kPack) {
    float values[4] = {};
    uint32_t words[4];
#pragma unroll
    for (int at = 0; at < kPack; ++at) values[at] = value(first + at);
#pragma unroll
    for (int at = 0; at < int(sizeof(T)); ++at) words[at] = word_of<T>(values, at);
    ptx::write_words<kPack * sizeof(T)>(own_part(row) + span * kSpanColumns + first, words,
                                        wanted & is_column<kWidth>(value_at(span, 0, first)));
  }
}

template <class T>
__device__ __forceinline__ T* row_of(const Heads& result, int64_t row, int width) {
  return static_cast<T*>(const_cast<void*>(result.data)) + row * width;
}

// Here and below, `value(i)` gives a lane's values.
template <class T, int kWidth, class Value>
__device__ __forceinline__ void store_rows(const Slice& slice, const Heads& result, const Value& value) {
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    T* const row = row_of<T>(result, slice.ids.edge[e], kWidth);
#pragma unroll
    for (int span = 0; span < spans_of(kWidth); ++span)
      store_span<T, kWidth>(row, slice.ids.wanted[e], span, [&](int at) { return value(value_at(span, e, at)); });
  }
}

template <class T, int kWidth>
__device__ void clear_skipped(const Slice& slice, const Heads& result) {
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    const int end = slice.ids.exists[e] && !slice.ids.wanted[e] ? kWidth : 0;
#pragma unroll 1
    for (int column = threadIdx.x % kQuadLanes; column < end; column += kQuadLanes)
      row_of<T>(result, slice.ids.edge[e], kWidth)[column] = T{};
  }
}

// A span of a value that waits outside the registers, so many of a lane's values into the stash.
__device__ __forceinline__ void stash_span(const float* values, const Slice& slice, int offset, int span) {
#pragma unroll
  for (int i = span * kSpanValues; i < (span + 1) * kSpanValues; i += 4)
    ptx::put_away(slice.stash + (offset + i) * kWarpLanes, values + i);
}

__device__ __forceinline__ void fetch_span(float* values, const Slice& slice, int offset, int span) {
#pragma unroll
  for (int i = span * kSpanValues; i < (span + 1) * kSpanValues; i += 4)
    ptx::take_back(values + i, slice.stash + (offset + i) * kWarpLanes);
}

// The sum over each edge's columns.
template <int kWidth, class Value>
__device__ __forceinline__ void sum_columns(Pair<float>& sums, const Value& value) {
  float parts[4] = {};
#pragma unroll
  for (int i = 0; i < values_of(kWidth); ++i) parts[i % 4] += is_column<kWidth>(i) ? value(i) : 0;
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    sums[e] = parts[2 * e] + parts[2 * e + 1];
    sums[e] += __shfl_xor_sync(kWholeWarp, sums[e], 1);
    sums[e] += __shfl_xor_sync(kWholeWarp, sums[e], 2);
  }
}

// A test of each value. So a ReLU's gradient keeps two registers across the GEMMs, where its input would take 64.
template <int kWidth>
struct Bits {
  uint32_t words[ceil_div(values_of(kWidth), 32)] = {};

  __device__ bool operator[](int i) const { return words[i / 32] >> i % 32 & 1; }
  __device__ void set(int i, bool bit) { ptx::set_bits_if(words[i / 32], 1u << i % 32, bit); }

  __device__ void settle() {
#pragma unroll
    for (uint32_t& word : words) ptx::settle(word);
  }
};

}  // namespace gcnrt::network
