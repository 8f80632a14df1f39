#include <algorithm>

#include "common/for_each.h"
#include "kernels/attention/projection.h"

namespace gcnrt {
namespace {

template <class W>
void fill_factors(const Context& context, Dropout dropout, int edges, int heads, W* factors) {
  for_each(context, int64_t{edges} * heads,
           [=] GCNRT_HD(int64_t index) { factors[index] = dropout.factor<W>(index / heads, index % heads); });
}

template <class T>
void sum_parameters(const Context& context, ParameterSums job) {
  using W = Wide<T>;
  const int columns = job.shape.heads * job.shape.width;
  for_each(context, int64_t{job.chunks} * columns, [=] GCNRT_HD(int64_t thread) {
    constexpr int kAtOnce = 4;
    const int chunk = thread / columns, column = thread % columns;
    const int head = column / job.shape.width, i = column % job.shape.width;
    W to_query = 0, to_key = 0, bias = 0;
    for (int64_t first = chunk; first < job.rows; first += kAtOnce * int64_t{job.chunks}) {
      W features[kAtOnce], grad_query[kAtOnce], grad_key[kAtOnce], grad_y[kAtOnce];
      for (int u = 0; u < kAtOnce; ++u) {
        const int64_t row = first + u * int64_t{job.chunks};
        const bool wanted = row < job.rows;
        features[u] = wanted ? widen(*job.features.at<T>(row, head, i)) : 0;
        grad_y[u] = wanted ? widen(*job.grad_y.at<T>(row, head, i)) : 0;
        grad_query[u] = wanted ? *job.grad_query.at<W>(row, head) : 0;
        grad_key[u] = wanted ? *job.grad_key.at<W>(row, head) : 0;
      }
      W queries = 0, keys = 0, results = 0;
      for (int u = 0; u < kAtOnce; ++u) {
        queries += grad_query[u] * features[u], keys += grad_key[u] * features[u], results += grad_y[u];
      }
      to_query += queries, to_key += keys, bias += results;
    }
    W* const to = static_cast<W*>(job.sums) + 3 * int64_t{chunk} * columns + column;
    to[0] = to_query, to[columns] = to_key, to[2 * columns] = bias;
  });
}

}  // namespace

void dropout_factors(const Context& context, const Dropout& dropout, DType dtype, int edges, int heads, void* factors) {
  with_wide_scalar(dtype, [&]<class W>(W) { fill_factors(context, dropout, edges, heads, static_cast<W*>(factors)); });
}

int parameter_chunks(const Context& context, const RowShape& shape, int rows) {
  constexpr int kGpuThreads = 1 << 18, kLeastRows = 8, kCpuRows = 32;
  if (!context.on_gpu()) return std::max(1, rows / kCpuRows);  // A chunk's rows stay in cache for all its columns.
  return std::max(1, std::min(rows / kLeastRows, kGpuThreads / (shape.heads * shape.width)));
}

void sum_parameter_gradients(const Context& context, const ParameterSums& sums) {
  with_scalar(sums.shape.dtype, [&]<class T>(T) { sum_parameters<T>(context, sums); });
}

}  // namespace gcnrt
