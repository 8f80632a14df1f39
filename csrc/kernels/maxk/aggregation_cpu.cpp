#include <algorithm>
#include <vector>

#include "common/cpu_tasks.h"
#include "common/epilogue.h"
#include "kernels/maxk/aggregation.h"

namespace gcnrt::maxk {
namespace {

constexpr int kEdgesAhead = 6;  // How early a neighbour's row is asked for.

// Calls body(first, last) on ranges of rows with about as many edges and rows each.
template <class Body>
void for_balanced_rows(const Context& context, const Job& job, int rows, const Body& body) {
  const int* const indptr = job.matrix.indptr;
  const int64_t visits = int64_t{indptr[rows]} + rows;
  const auto row_at = [&](int64_t visit) {
    return std::partition_point(indptr, indptr + rows,
                                [&](const int& start) { return start + (&start - indptr) < visit; }) -
           indptr;
  };
  run_even_ranges(context, useful_threads(context, visits, 4 * job.sparse.k), visits,
                  [&](int64_t first, int64_t last) { body(row_at(first), row_at(last)); });
}

// Calls add(neighbour, weight) for a row's edges and its implied loop.
template <class W, class Add>
void for_edges(const Job& job, int row, int begin, int end, const Add& add) {
  const SparseRows& matrix = job.matrix;
  const W loop = begin == matrix.indptr[row] ? factor<W>(job.self_weight, row, 0) : 0;
  if (loop != 0) add(row, loop);
  for (int edge = begin; edge < end; ++edge) add(matrix.indices[edge], factor<W>(matrix.values, edge));
}

// sums[source] += weight * the target's scale * the target's row at the source's kept columns.
template <class T, class Index>
void add_outer_product(const Job& job, const Kept<T, Index>& kept, int target, int source, Wide<T> weight, void* sums) {
  const T* const row = static_cast<const T*>(job.dense) + int64_t{target} * kept.width;
  const Wide<T> scale = factor<Wide<T>>(job.row_scale, target);
  for (int64_t entry = int64_t{source} * kept.k; entry < (source + int64_t{1}) * kept.k; ++entry)
    static_cast<Wide<T>*>(sums)[entry] += weight * (scale * widen(row[kept.column(entry)]));
}

}  // namespace

void spgemm_cpu(const Context& context, const Job& job, const Epilogue& epilogue, int targets) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index> kept) {
    using W = Wide<T>;
    const int *const indptr = job.matrix.indptr, *const indices = job.matrix.indices;
    for_balanced_rows(context, job, targets, [&, kept](int first, int last) {
      // Every byte is a column here, so 8-bit indices need no check.
      std::vector<W> sums(std::max(kept.width, kByteColumns));
      int ahead = indptr[first] + kEdgesAhead;
      for (int row = first; row < last; ++row) {
        std::fill_n(sums.begin(), kept.width, 0);
        for_edges<W>(job, row, indptr[row], indptr[row + 1], [&](int64_t source, W weight) {
          if (source != row && ahead < indptr[last]) {
            const int64_t entry = int64_t{indices[ahead++]} * kept.k;
            __builtin_prefetch(kept.indices + entry);
            __builtin_prefetch(kept.values + entry);
            __builtin_prefetch(kept.values + entry + kept.k - 1);
          }
#pragma GCC unroll 4
          for (int64_t entry = source * kept.k; entry < (source + 1) * kept.k; ++entry)
            sums[sizeof(Index) == 1 ? kept.indices[entry] : kept.column(entry)] += weight * widen(kept.values[entry]);
        });
        ahead = indptr[row + 1] + kEdgesAhead;
        const W scale = factor<W>(job.row_scale, row);
        const int64_t place = int64_t{row} * kept.width;
        T* const to = static_cast<T*>(job.dense) + place;
        const auto write = [&](const auto finish) {
          for (int column = 0; column < kept.width; ++column)
            to[column] = finish(sums[column], scale, place + column, column);
        };
        epilogue.is_affine() ? write(Finish<T, true>{epilogue}) : write(Finish<T>{epilogue});
      }
    });
  });
}

void pull_cpu(const Context& context, const Job& job) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index> kept) {
    using W = Wide<T>;
    const int* const indptr = job.matrix.indptr;
    for_balanced_rows(context, job, kept.rows, [&, kept](int first, int last) {
      std::vector<W> sums(kept.k);
      std::vector<int> columns(kept.k);
      for (int64_t row = first; row < last; ++row) {
        for (int i = 0; i < kept.k; ++i) sums[i] = 0, columns[i] = kept.column(row * kept.k + i);
        for_edges<W>(job, row, indptr[row], indptr[row + 1], [&](int64_t target, W weight) {
          const T* const from = static_cast<const T*>(job.dense) + target * kept.width;
          for (int i = 0; i < kept.k; ++i) sums[i] += weight * widen(from[columns[i]]);
        });
        const W scale = factor<W>(job.row_scale, row);
        for (int i = 0; i < kept.k; ++i) kept.values[row * kept.k + i] = narrow<T>(sums[i] * scale);
      }
    });
  });
}

void push_cpu(const Job& job, const Groups& groups, void* sums) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index> kept) {
    for (int64_t index = 0; index < groups.list.size(); ++index) {
      const Group group = groups.list.data()[index];
      if (group.row == Group::kNone) continue;
      for_edges<Wide<T>>(job, group.row, group.begin, group.end, [&](int source, Wide<T> weight) {
        add_outer_product(job, kept, group.row, source, weight, sums);
      });
    }
  });
}

void windows_cpu(const Job& job, const WindowView& windows, void* sums) {
  with_kept(job.sparse, [&]<class T, class Index>(const Kept<T, Index> kept) {
    using W = Wide<T>;
    for (int index = 0; index < windows.piece_count; ++index) {
      const Group piece = windows.pieces[index];
      const int first = piece.row * windows.rows;
      const auto target_at = [&](int place) { return windows.order ? windows.order[first + place] : first + place; };
      const int rows = piece.begin == windows.starts[piece.row] ? lesser(windows.rows, windows.targets - first) : 0;
      for (int place = 0; place < rows; ++place) {
        const W loop = factor<W>(job.self_weight, target_at(place), 0);
        if (loop != 0) add_outer_product(job, kept, target_at(place), target_at(place), loop, sums);
      }
      for (int edge = piece.begin; edge < piece.end; ++edge) {
        const int source = windows.sources[edge];
        const W weight = factor<W>(job.matrix.values, edge) * factor<W>(windows.source_scale, source);
        add_outer_product(job, kept, target_at(windows.places[edge]), source, weight, sums);
      }
    }
  });
}

}  // namespace gcnrt::maxk
