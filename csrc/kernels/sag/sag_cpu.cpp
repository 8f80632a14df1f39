#include "common/cpu_pages.h"
#include "common/cpu_tasks.h"
#include "kernels/sag/sag.h"
#include "kernels/spmm/pull_cpu.h"

namespace gcnrt {

void sag_cpu(const Context& context, const SparseRows& matrix, const Groups& groups, const Operands& operands) {
  const int64_t count = groups.list.size();
  if (count == 0 || operands.rows == 0) return;
  Bytes partials;
  for_each_slab(context, matrix, operands, [&](Pull pull, PullKernels kernels) {
    const int64_t width = pull.operands.width;
    if (groups.slots > 0 && !partials.data()) {
      partials = Bytes(context, groups.slots * width * element_bytes(wide_type(operands.dtype)));
      prefer_huge_pages(partials.data(), partials.bytes());
    }
    pull.groups = groups.list.data();
    pull.group_size = groups.group_size;
    pull.partials = partials.data();
    run_even_ranges(context, useful_threads(context, matrix.indptr[operands.rows] + count, width), count,
                    [&](int first, int last) { kernels.reduce(pull, first, last); });
    if (groups.slots == 0) return;
    run_even_ranges(context, useful_threads(context, groups.slots, width), count,
                    [&](int first, int last) { kernels.join(pull, first, last); });
  });
}

}  // namespace gcnrt
