#include "common/cpu_pages.h"
#include "common/cpu_tasks.h"
#include "sag/sag.h"
#include "spmm/pull_cpu.h"

namespace gcnrt {

void sag_cpu(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands) {
  const int64_t count = groups.list.size(), width = operands.width;
  if (count == 0 || operands.rows == 0) return;
  const PullKernels kernels = GCNRT_CHOOSE_SIMD(pull_kernels)(operands);
  Bytes partials;
  if (groups.slots > 0) partials = Bytes(context, groups.slots * width * element_bytes(wide_type(operands.dtype)));
  prefer_huge_pages(partials.data(), partials.bytes());
  prefer_huge_pages(operands.y, operands.rows * width * element_bytes(operands.dtype));

  const Pull pull{matrix, operands, groups.list.data(), groups.group_size, partials.data()};
  const int threads = useful_threads(context, matrix.indptr[operands.rows] + count, width);
  run_even_ranges(context, threads, count, [&](int first, int last) { kernels.reduce(pull, first, last); });
  if (groups.slots == 0) return;
  run_even_ranges(context, useful_threads(context, groups.slots, width), count,
                  [&](int first, int last) { kernels.join(pull, first, last); });
}

}  // namespace gcnrt
