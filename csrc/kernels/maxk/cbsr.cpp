// Between dense rows and CBSR on the CPU, and the way to the GPU's forms.
#include "kernels/maxk/cbsr.h"

#include <algorithm>
#include <vector>

#include "common/cpu_tasks.h"
#include "kernels/maxk/order_key.h"

namespace gcnrt::maxk {
namespace {

template <class Body>
void for_row_ranges(const Context& context, const Cbsr& cbsr, const Body& body) {
  run_even_ranges(context, useful_threads(context, cbsr.rows, cbsr.width), cbsr.rows, body);
}

// The same search as the GPU's: counting is vectorised and has no branch to mispredict, unlike a partition.
template <class T, class Index>
void select_row(const T* x, std::vector<OrderKey<T>>& keys, int k, T* values, Index* indices) {
  using Key = OrderKey<T>;
  std::transform(x, x + keys.size(), keys.begin(), order_key<T>);
  const auto count_from = [&](Key least) {
    int count = 0;
    for (const Key key : keys) count += key >= least;
    return count;
  };
  Key low = keys[0], high = keys[0];
  for (const Key key : keys) low = std::min(low, key), high = std::max(high, key);
  while (low < high) {
    const Key middle = high - (high - low) / 2;
    const int count = count_from(middle);
    if (count >= k) low = middle;
    if (count <= k) high = count == k ? middle : middle - 1;
  }
  int ties_left = k - count_from(low + 1);
  for (int column = 0, kept = 0; kept < k; ++column) {
    values[kept] = x[column];
    indices[kept] = column;
    kept += keys[column] == low ? ties_left-- > 0 : keys[column] > low;
  }
}

}  // namespace

void select(const Context& context, const void* dense, const Cbsr& cbsr) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return select_cuda(context, dense, cbsr);
  }
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    for_row_ranges(context, cbsr, [&](int64_t first, int64_t last) {
      std::vector<OrderKey<T>> keys(kept.width);
      for (int64_t row = first; row < last; ++row) {
        select_row(static_cast<const T*>(dense) + row * kept.width, keys, kept.k, kept.values + row * kept.k,
                   kept.indices + row * kept.k);
      }
    });
  });
}

void expand(const Context& context, const Cbsr& cbsr, void* dense) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return expand_cuda(context, cbsr, dense);
  }
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    for_row_ranges(context, cbsr, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        T* const to = static_cast<T*>(dense) + row * kept.width;
        std::fill_n(to, kept.width, T{});
        for (int64_t entry = row * kept.k; entry < (row + 1) * kept.k; ++entry)
          to[kept.column(entry)] = kept.values[entry];
      }
    });
  });
}

void sample(const Context& context, const void* dense, const Cbsr& cbsr) {
  if constexpr (kWithCuda) {
    if (context.on_gpu()) return sample_cuda(context, dense, cbsr);
  }
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    for_row_ranges(context, cbsr, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        const T* const from = static_cast<const T*>(dense) + row * kept.width;
        for (int64_t entry = row * kept.k; entry < (row + 1) * kept.k; ++entry)
          kept.values[entry] = from[kept.column(entry)];
      }
    });
  });
}

}  // namespace gcnrt::maxk
