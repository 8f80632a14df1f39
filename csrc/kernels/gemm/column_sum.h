// The sum of a tall float32 matrix's rows, which is a bias's gradient. torch's own takes twice as long on these shapes.
#pragma once

#include "common/context.h"

namespace gcnrt {

// `matrix` is contiguous and aligned, with at least one column. One launch, and the same bits on every run.
void column_sum_cuda(const Context& context, const float* matrix, int64_t rows, int width, float* sums);

}  // namespace gcnrt
