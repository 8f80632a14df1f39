// Writing a tile of the result from registers, wide or quantised.
#pragma once

#include "kernels/mx/kernel/stages.cuh"

namespace gcnrt::mx {

// One lane's share of one row of a tile. Its neighbours in a quad of lanes hold the rest.
template <Variant kVariant>
struct RowPart {
  static constexpr Format kFormat = kVariant.formats.out;
  static constexpr int kSlabs = kVariant.tiling.columns / kSlabColumns, kOwn = kSlabSums / 2;
  static constexpr int kRun = Stages<kVariant>::kRun;

  int row;
  float values[kSlabs][kOwn];

  __device__ void write(const Arguments& arguments) const {
    if constexpr (kFormat.is_scaled()) {
      constexpr int kSpan = !kFormat.varies_along_rows()           ? kSlabs
                            : kFormat.scaling == Scaling::kGroup32 ? 1
                                                                   : lesser(kSlabs, 128 / kSlabColumns);
#pragma unroll
      for (int slab = 0; slab < kSlabs; slab += kSpan) write_span<kSpan>(arguments, slab);
    } else if (row < arguments.out.rows) {
#pragma unroll
      for (int run = 0; run < kSlabs * kOwn; run += kRun) write_wide(arguments.out, run / kOwn, run % kOwn);
    }
  }

 private:
  __device__ static int column_of(int slab, int own) {
    return Stages<kVariant>::column_at(threadIdx.x % 4 * 2) + slab * kSlabColumns + own / kRun * 4 * kRun;
  }

  // The slabs from `first` in which this lane's values share a scale.
  template <int kSpan>
  __device__ void write_span(const Arguments& arguments, int first) const {
    constexpr int kLanes = kFormat.scaling == Scaling::kGroup32 ? 2 : 4;
    const Matrix& out = arguments.out;
    const bool inside = row < out.rows,
               leads = inside && threadIdx.x % kLanes == 0 && column_of(first, 0) < out.columns;
    const int64_t index = out.scale_index(kFormat, min(row, out.rows - 1), min(column_of(first, 0), out.columns - 1));
    float peak = 0;
    if (kVariant.method.measured && !arguments.measuring) {
      peak = float_of(arguments.peaks[index]);
    } else {
#pragma unroll
      for (int i = 0; i < kSpan * kOwn; ++i) peak = raise_peak(peak, values[first + i / kOwn][i % kOwn]);
#pragma unroll
      for (int lanes = 1; lanes < kLanes; lanes *= 2) peak = raise_peak(peak, __shfl_xor_sync(~0u, peak, lanes));
      if (kVariant.method.measured) {
        if (leads) publish_peak(arguments.peaks + index, peak);
        return;
      }
    }
    const float scale = scale_for(kFormat, magnitude_bits(peak)), inverse = 1 / scale;
    if (leads) store_scale(kFormat, out.scales, index, scale);
#pragma unroll
    for (int slab = first; slab < first + kSpan; ++slab) {
      const auto word = [&](int i) { return encode_four<kFormat.element>(values[slab] + 4 * i, inverse); };
      const uint4 codes{word(0), word(1), word(2), word(3)};
      const int column = column_of(slab, 0);
      if (inside && column < out.columns) *reinterpret_cast<uint4*>(out.row(row) + column) = codes;
    }
  }

  __device__ void write_wide(const Matrix& out, int slab, int own) const {
    const int column = column_of(slab, own);
    char* const to = out.row(row) + column * kFormat.element_bytes();
    uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = wide_word(values[slab] + own + i * kRun / 4);
    if constexpr (!kVariant.method.ragged) {
      if (column < out.columns) *reinterpret_cast<uint4*>(to) = {words[0], words[1], words[2], words[3]};
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (column + i >= out.columns) continue;
        if constexpr (kFormat.element == Element::kFloat32) {
          reinterpret_cast<uint32_t*>(to)[i] = words[i];
        } else {
          reinterpret_cast<uint16_t*>(to)[i] = words[i / 2] >> i % 2 * 16;
        }
      }
    }
  }

  __device__ static uint32_t wide_word(const float* from) {
    uint32_t word = bits_of(from[0]);
    if constexpr (kFormat.element == Element::kBFloat16) {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(from[1]), "f"(from[0]));
    } else if constexpr (kFormat.element == Element::kFloat16) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(from[1]), "f"(from[0]));
    }
    return word;
  }
};

}  // namespace gcnrt::mx
