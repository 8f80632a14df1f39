#include "common/for_each.h"
#include "kernels/maxk/windows.h"

namespace gcnrt::maxk {
namespace {

constexpr int kPlaceShift = 56;  // A key is (place, window, source), and is sorted by the last two.

SortedPairs<uint64_t> sort_edges(const Context& context, const Csr& csr, const WindowSpec& spec, const int* offsets) {
  const int *const indptr = csr.indptr.data(), *const indices = csr.indices.data(), *const order = spec.order.data();
  const int targets = csr.rows(), edges = csr.indices.size(), rows = spec.rows, source_bits = ceil_log2(spec.sources);
  const Buffer<int> positions(context, edges);
  int* const position = positions.data();
  const auto keys = tabulate<uint64_t>(context, edges, [=] GCNRT_HD(int64_t edge) {
    const int visit = segment_of(offsets, targets, edge);
    position[edge] = indptr[order ? order[visit] : visit] + (edge - offsets[visit]);
    return uint64_t(visit % rows) << kPlaceShift | uint64_t(visit / rows) << source_bits | indices[position[edge]];
  });
  return sort_pairs(context, keys.data(), position, edges, source_bits + ceil_log2(ceil_div(targets, rows)));
}

}  // namespace

Windows build_windows(const Context& context, const Csr& csr, const WindowSpec& spec) {
  const int *const indptr = csr.indptr.data(), *const order = spec.order.data();
  const int targets = csr.rows(), edges = csr.indices.size(), rows = spec.rows;
  const auto by_visit = offsets_of<int>(context, targets, [=] GCNRT_HD(int64_t visit) {
    const int row = order ? order[visit] : visit;
    return indptr[row + 1] - indptr[row];
  });
  const int* const offsets = by_visit.data();
  const SortedPairs<uint64_t> sorted = sort_edges(context, csr, spec, offsets);
  const uint64_t* const keys = sorted.keys.data();
  const uint64_t source_mask = (uint64_t{1} << ceil_log2(spec.sources)) - 1;
  const int padded = round_up(edges, Windows::kBatch);
  return {
      rows,
      targets,
      spec.order,
      tabulate<int>(context, ceil_div(targets, rows) + 1,
                    [=] GCNRT_HD(int64_t window) { return offsets[lesser<int64_t>(window * rows, targets)]; }),
      tabulate<int>(context, padded, [=] GCNRT_HD(int64_t i) { return i < edges ? int(keys[i] & source_mask) : 0; }),
      tabulate<uint8_t>(context, padded, [=] GCNRT_HD(int64_t i) { return i < edges ? keys[i] >> kPlaceShift : 0; }),
      spec.weighted ? sorted.values : Buffer<int>{}};
}

Groups cut_into_pieces(const Context& context, const Windows& windows, int most_edges) {
  return build_groups(
      context, {windows.starts.data(), nullptr, int(windows.starts.size() - 1), most_edges, false, std::nullopt});
}

}  // namespace gcnrt::maxk
