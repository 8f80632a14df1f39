// Running an aggregation of narrow rows on a GPU, on the plans that wide rows use.
#pragma once

#include "kernels/mx/gather.h"
#include "runtime/run.h"

namespace gcnrt {

// Whether this choice of kernel can read such rows. For any other they must be widened first.
bool reads_narrow_rows(Kernel kernel, mx::Format format, int width, bool weighted);

// `request` is the one that float32 rows of this width would make.
void sum_narrow_rows(const Context& context, const Call& call, const mx::NarrowRows& rows, Request request);

}  // namespace gcnrt
