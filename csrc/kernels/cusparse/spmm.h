// The library call, as a candidate and a baseline.
#pragma once

#include "graph/weighting.h"

namespace gcnrt {

// A CSR with sorted rows and no repeated entry, since cuSPARSE promises nothing for those.
struct Coalesced {
  Csr csr;
  Buffer<int> positions;  // The original CSR's, sorted.
  Buffer<int> starts;     // Where each entry's positions start.
};

// Synchronises.
Coalesced coalesce(const Context& context, const Csr& csr, int columns);

// The entries' Wide values: the sums of `values` (null for ones), times the row's scale (likewise).
Bytes coalesce_values(const Context& context, const Coalesced& matrix, DType dtype, const void* values,
                      const void* row_scale);

// A matrix's descriptor, workspace and preprocessing, for one width, type and stream.
class CusparseSpmm {
 public:
  // `dtype` is float32 or float64, and `algorithm` 2 or 3. Only 3 is repeatable.
  CusparseSpmm(const Csr& csr, Bytes values, int columns, int width, DType dtype, int algorithm);

  // sums = matrix * x. Both are contiguous and aligned to 16 bytes.
  void run(const Context& context, const void* x, void* sums) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gcnrt
