// Matrices of 8-bit elements with shared scales. NVRTC compiles this too, so it needs only <cstdint>.
#pragma once

#include "common/portable.h"

namespace gcnrt::mx {

enum class Element { kE4M3, kE5M2, kInt8, kBFloat16, kFloat16, kFloat32 };  // The last three have no scales.
enum class Scaling { kTensor, kRow, kGroup32, kGroup128, kBlock128 };       // Groups lie along a row.
enum class ScaleType { kFloat32, kE8M0 };

struct Format {
  static constexpr int kWhole = 31;  // A shift that leaves nothing of an index.

  Element element = Element::kFloat32;
  Scaling scaling = Scaling::kTensor;
  ScaleType scale_type = ScaleType::kFloat32;

  GCNRT_HD constexpr bool is_scaled() const { return element <= Element::kInt8; }
  GCNRT_HD constexpr int element_bytes() const { return is_scaled() ? 1 : element == Element::kFloat32 ? 4 : 2; }

  // 2^row_shift rows by 2^column_shift columns share a scale.
  GCNRT_HD constexpr int row_shift() const {
    return scaling == Scaling::kTensor ? kWhole : scaling == Scaling::kBlock128 ? 7 : 0;
  }
  GCNRT_HD constexpr int column_shift() const {
    return scaling <= Scaling::kRow ? kWhole : scaling == Scaling::kGroup32 ? 5 : 7;
  }
  GCNRT_HD constexpr bool varies_along_rows() const { return column_shift() != kWhole; }

  GCNRT_HD constexpr int scale_rows(int rows) const { return spans(rows, row_shift()); }
  GCNRT_HD constexpr int scale_columns(int columns) const { return spans(columns, column_shift()); }

 private:
  GCNRT_HD static constexpr int spans(int extent, int shift) {
    return shift == kWhole ? 1 : ((extent - 1) >> shift) + 1;
  }
};

// Row-major. Rows of 8-bit elements start on 16-byte boundaries, and reach up to the next one.
struct Matrix {
  char* data = nullptr;
  void* scales = nullptr;  // Contiguous: [scale_rows, scale_columns].
  int rows = 0, columns = 0;
  int64_t row_bytes = 0;  // From one row to the next.

  GCNRT_HD char* row(int index) const { return data + index * row_bytes; }

  GCNRT_HD int64_t scale_index(Format format, int row, int column) const {
    return int64_t{row >> format.row_shift()} * format.scale_columns(columns) + (column >> format.column_shift());
  }
};

}  // namespace gcnrt::mx
