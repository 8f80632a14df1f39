#include "common/for_each.h"
#include "graph/gather.h"
#include "kernels/cusparse/spmm.h"

namespace gcnrt {
namespace {

template <class W>
Bytes sum_entries(const Context& context, const Coalesced& matrix, const W* values, const W* row_scale) {
  const int *const positions = matrix.positions.data(), *const starts = matrix.starts.data();
  const int *const indptr = matrix.csr.indptr.data(), rows = matrix.csr.rows();
  const auto sums = tabulate<W>(context, matrix.csr.indices.size(), [=] GCNRT_HD(int64_t entry) {
    double sum = 0;
    for (int i = starts[entry]; i < starts[entry + 1]; ++i) sum += values ? values[positions[i]] : 1;
    return W(row_scale ? sum * row_scale[segment_of(indptr, rows, entry)] : sum);
  });
  return {sums.memory(), sums.bytes()};
}

}  // namespace

Coalesced coalesce(const Context& context, const Csr& csr, int columns) {
  const int *const indptr = csr.indptr.data(), *const indices = csr.indices.data();
  const int rows = csr.rows(), edges = csr.indices.size(), column_bits = ceil_log2(columns);
  const auto keys = tabulate<uint64_t>(context, edges, [=] GCNRT_HD(int64_t position) {
    return uint64_t(segment_of(indptr, rows, position)) << column_bits | indices[position];
  });
  const auto pairs =
      sort_pairs(context, keys.data(), count_up(context, edges).data(), edges, ceil_log2(rows) + column_bits);
  const uint64_t* const sorted = pairs.keys.data();
  const auto heads = offsets_of<int>(
      context, edges + 1, [=] GCNRT_HD(int64_t i) { return i == 0 || i == edges || sorted[i] != sorted[i - 1]; });
  const Buffer<int> starts = selected(context, heads);
  const Buffer<int> firsts = gather(context, pairs.values.data(), starts.slice(0, starts.size() - 1));
  return {{gather(context, heads.data(), csr.indptr), gather(context, indices, firsts)}, pairs.values, starts};
}

Bytes coalesce_values(const Context& context, const Coalesced& matrix, DType dtype, const void* values,
                      const void* row_scale) {
  return with_wide_scalar(dtype, [&]<class W>(W) {
    return sum_entries(context, matrix, static_cast<const W*>(values), static_cast<const W*>(row_scale));
  });
}

}  // namespace gcnrt
