// Passes over whole feature matrices, which some kernels need before or after them.
#pragma once

#include "common/context.h"
#include "common/operands.h"

namespace gcnrt {

// Copies x into rows of `stride` elements of type `to`, which is x's type or its Wide type. The padding is zero.
Bytes copy_rows(const Context& context, const Operands& operands, DType to, int64_t stride);

// Writes what the epilogue adds to an empty row, as Wide values: where a kernel that accumulates starts from.
void seed_sums(const Context& context, const Operands& operands, void* sums);

// Rounds Wide sums into y.
void round_sums(const Context& context, const Operands& operands, const void* sums);

// Fills features with ordinary values, for a timed trial.
void fill_sample(const Context& context, DType dtype, void* features, int64_t count);

}  // namespace gcnrt
