// spmm: each row is summed whole, straight from the CSR, with no plan. It suits short, even, local rows.
#pragma once

#include "common/context.h"
#include "common/operands.h"
#include "common/settings.h"

namespace gcnrt {

void spmm_cpu(const Context& context, const SparseRows& matrix, const Operands& operands);
void spmm_cuda(const Context& context, const SparseRows& matrix, const Operands& operands, const Settings& settings);

}  // namespace gcnrt
