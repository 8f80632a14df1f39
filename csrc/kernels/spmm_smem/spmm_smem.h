// spmm_smem: sag, with the rows of x that a block gathers most often in its shared memory.
#pragma once

#include "common/operands.h"
#include "common/settings.h"
#include "kernels/spmm_smem/ranges.h"

namespace gcnrt {

// The threads of a multiprocessor, in one block or several.
GCNRT_HD constexpr int smem_threads(int in_flight) { return in_flight == 4 ? 1024 : 768; }

// The matrix's indices are the ranges' codes. x must be packed.
void spmm_smem_cuda(const Context& context, const SparseRows& matrix, const Ranges& ranges, const Operands& operands,
                    const Settings& settings);

}  // namespace gcnrt
