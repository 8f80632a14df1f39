#include "common/cpu_tasks.h"
#include "kernels/spmm/pull_cpu.h"
#include "kernels/spmm/spmm.h"

namespace gcnrt {
namespace {

constexpr int64_t kRowCost = 4;  // Starting and writing a row, in edges.

int64_t cost_before(const int* indptr, int row) { return indptr[row] + kRowCost * row; }

// The first row that has at least `cost` before it.
int row_at_cost(const int* indptr, int rows, int64_t cost) {
  int low = 0;
  for (int high = rows; low < high;) {
    const int middle = low + (high - low) / 2;
    if (cost_before(indptr, middle) < cost) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

void spmm_cpu(const Context& context, const SparseRows& matrix, const Operands& operands) {
  const int rows = operands.rows;
  if (rows == 0) return;
  const int64_t cost = cost_before(matrix.indptr, rows);
  for_each_slab(context, matrix, operands, [&](const Pull& pull, PullKernels kernels) {
    run_even_ranges(
        context, useful_threads(context, cost, pull.operands.width), cost, [&](int64_t first, int64_t last) {
          kernels.reduce(pull, row_at_cost(matrix.indptr, rows, first), row_at_cost(matrix.indptr, rows, last));
        });
  });
}

}  // namespace gcnrt
