// Passes over whole feature matrices, which some kernels need before or after them.
#pragma once

#include "common/context.h"
#include "common/operands.h"

namespace gcnrt {

// Copies x into rows of `stride` elements of type `to`, which is x's type or its Wide type. The padding is zero.
Bytes copy_rows(const Context& context, const Operands& operands, DType to, int64_t stride);

// Writes y from Wide sums that have their row's scale, and may be y itself. The self-loop and the bias come last,
// because a sum that started from them would round every edge at their size.
void finish_sums(const Context& context, const Operands& operands, const void* sums);

// Applies an epilogue that has no row scale and no self-loop to a contiguous, aligned y.
void finish_in_place(const Context& context, DType dtype, const Epilogue& epilogue, void* y, int64_t rows,
                     int64_t width);

// The way back through an epilogue's dropout and activation. Its arrays are contiguous, aligned and of one shape.
struct GradientPass {
  Epilogue epilogue;
  const void* y;  // Null without an activation.
  void* gradient;
};

void finish_backward(const Context& context, DType dtype, const GradientPass& pass, const void* grad_y, int64_t count);

// Fills features with ordinary values, for autotuning.
void fill_sample(const Context& context, DType dtype, void* features, int64_t count);

}  // namespace gcnrt
