// A run of one row's columns, held in registers, and the ways to reduce such runs. For *_simd.cpp files.
#pragma once

#include <limits>

#include "common/cpu_vectors.h"

// Unrolls fully, which is what lets a tile's vectors live in registers.
#define GCNRT_EACH_VECTOR(index, Tile) _Pragma("GCC unroll 16") for (int index = 0; index < Tile::kVectors; ++index)

namespace gcnrt::GCNRT_ISA {

// The columns that a tile covers. When they do not fill its vectors, the last vector steps back to overlap the one
// before. Some columns are then computed twice, alike, and no width needs a mask or reads beyond its row.
struct Panel {
  int64_t first;        // The first vector's column.
  int64_t last_offset;  // From there to the last vector's.
};

// kSpansRow promises that one panel covers the row, which spares short rows a loop.
template <class T, int kLanesOfVector, int kVectorCount, bool kSpansRow = false>
struct Tile {
  using Scalar = T;
  using Single = Tile<T, kLanesOfVector, 1>;
  static constexpr int kLanes = kLanesOfVector, kVectors = kVectorCount, kColumns = kLanes * kVectors;
  using Lanes = Vector<Wide<T>, kLanes>;

  Lanes vectors[kVectors];

  static GCNRT_INLINE Tile filled(Wide<T> value) {
    Tile tile;
    GCNRT_EACH_VECTOR(v, Tile) tile.vectors[v] = Lanes{} + value;
    return tile;
  }

  static GCNRT_INLINE int64_t column(Panel panel, int vector) {
    return panel.first + (vector > 0 && vector == kVectors - 1 ? panel.last_offset : vector * kLanes);
  }

  template <class Element>
  static GCNRT_INLINE Lanes read(const Element* row, Panel panel, int vector) {
    return load<kLanes>(row + column(panel, vector));
  }

  template <class Element>
  GCNRT_INLINE void write(Element* row, Panel panel) const {
    GCNRT_EACH_VECTOR(v, Tile) store<kLanes>(row + column(panel, v), vectors[v]);
  }

  template <class Element>
  GCNRT_INLINE void add(Wide<T> weight, const Element* row, Panel panel) {
    GCNRT_EACH_VECTOR(v, Tile) vectors[v] += weight * read(row, panel, v);
  }

  GCNRT_INLINE void scale(Wide<T> factor) { GCNRT_EACH_VECTOR(v, Tile) vectors[v] *= factor; }

  static GCNRT_INLINE void prefetch(const T* row, Panel panel) {
    const char* bytes = reinterpret_cast<const char*>(row + panel.first);
    for (size_t offset = 0; offset < kColumns * sizeof(T); offset += kCacheLineBytes)
      __builtin_prefetch(bytes + offset);
  }

  // Calls body(panel) on panels that cover a row. The last steps back as a last vector does. Needs width >= kLanes.
  template <class Body>
  static GCNRT_INLINE void for_each_panel(int width, Body&& body) {
    if constexpr (kSpansRow) return body(Panel{0, width - kLanes});
    const int64_t columns = lesser(width, kColumns), last = width - columns;
    for (int64_t first = 0;; first = lesser(first + kColumns, last)) {
      body(Panel{first, columns - kLanes});
      if (first == last) break;
    }
  }
};

struct Sum {
  static constexpr int kMostVectors = 8;  // Half of AVX2's registers.
  static constexpr float kIdentity = 0;

  template <class Lanes>
  static GCNRT_INLINE Lanes combine(Lanes total, Lanes term) {
    return total + term;
  }
};

// A sum whose terms are zero where the edge did not attain the extreme.
struct TiedSum : Sum {
  static constexpr int kMostVectors = 1;
};

// Also the minimum, which is minus the maximum of the negated terms.
struct Maximum {
  static constexpr int kMostVectors = 4;
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();

  template <class Lanes>
  static GCNRT_INLINE Lanes combine(Lanes total, Lanes term) {
    const Lanes larger = term > total ? term : total;  // A NaN in `total` stays.
    if constexpr (std::is_floating_point_v<Lanes>) {
      return term != term ? term : larger;
    } else {
      const auto is_nan = term != term;  // All ones, which is itself a NaN.
      return Lanes(decltype(is_nan)(larger) | is_nan);
    }
  }
};

}  // namespace gcnrt::GCNRT_ISA
