// Compressed balanced sparse rows: every row keeps exactly k of its `width` columns.
#pragma once

#include "common/context.h"
#include "common/scalar.h"

namespace gcnrt::maxk {

inline constexpr int kByteColumns = 1 << 8, kMostWidth = 1 << 16;

constexpr int index_bytes(int width) { return width <= kByteColumns ? 1 : 2; }

// Both arrays are contiguous [rows, k], and start on a 16-byte boundary. A row's indices are distinct, in any order.
// No kernel trusts them: one that is out of range counts as the last column, and a repeated one may be lost.
struct Cbsr {
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int k = 0, width = 0;
  void* values = nullptr;
  void* indices = nullptr;  // Unsigned, of index_bytes(width).

  int64_t entries() const { return rows * k; }
};

// A Cbsr with its types known.
template <class T, class Index>
struct Kept {
  T* values;
  Index* indices;
  int64_t rows;
  int k, width;

  GCNRT_HD int column(int64_t entry) const { return lesser<int>(indices[entry], width - 1); }
};

// Calls function(Kept<T, Index>).
template <class Function>
void with_kept(const Cbsr& cbsr, const Function& function) {
  with_scalar(cbsr.dtype, [&]<class T>(T) {
    const auto call = [&]<class Index>(Index) {
      function(Kept<T, Index>{static_cast<T*>(cbsr.values), static_cast<Index*>(cbsr.indices), cbsr.rows, cbsr.k,
                              cbsr.width});
    };
    index_bytes(cbsr.width) == 1 ? call(uint8_t{}) : call(uint16_t{});
  });
}

// In all three, `dense` is contiguous [rows, width] of the same type.

// Writes the k largest of each row and their columns, in the order of the columns.
void select(const Context& context, const void* dense, const Cbsr& cbsr);

// Writes the kept values at their columns, and zero elsewhere.
void expand(const Context& context, const Cbsr& cbsr, void* dense);

// Writes, as the values, what `dense` holds at the kept columns.
void sample(const Context& context, const void* dense, const Cbsr& cbsr);

void select_cuda(const Context& context, const void* dense, const Cbsr& cbsr);
void expand_cuda(const Context& context, const Cbsr& cbsr, void* dense);
void sample_cuda(const Context& context, const void* dense, const Cbsr& cbsr);

}  // namespace gcnrt::maxk
