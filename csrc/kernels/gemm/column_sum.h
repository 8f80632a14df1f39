// The sum of a tall float32 matrix's rows, which is a bias's gradient. torch's own takes twice as long on these shapes.
#pragma once

#include "common/rows.h"

namespace gcnrt {

// `matrix` is contiguous and aligned, with at least one column. One launch, and the same bits on every run.
// If there is a `first` pass, the matrix goes through it, and its result is what is summed.
void column_sum_cuda(const Context& context, const float* matrix, int64_t rows, int width, const GradientPass* first,
                     float* sums);

}  // namespace gcnrt
