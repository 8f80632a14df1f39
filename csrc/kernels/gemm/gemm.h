// GEMMs on the tensor cores. Operands may start at any element and have any stride between their lines.
#pragma once

#include "common/context.h"
#include "common/operands.h"
#include "kernels/gemm/schedule.h"

namespace gcnrt::dense {

// Strides are in elements. `Layout` says which of them must be 1.
struct Operand {
  const void* data;
  int64_t stride, depth_stride;
};

// out = epilogue(left right^T). No size is zero.
struct Gemm {
  Form form;
  Layout layout;
  int rows, columns, depth;
  Operand left, right;
  void* out;  // Aligned to 16 bytes. A tall GEMM's columns are adjacent.
  int64_t out_row_stride, out_column_stride;
  Epilogue epilogue;  // Aligned to 16 bytes, with a bias in the elements' type and no self-loop.
};

// The same bits on every run of one schedule. `portable` asks for mma.sync even on Hopper.
void multiply_cuda(const Context& context, const Gemm& gemm, const Schedule& schedule, bool portable);

// By how many bytes the staged lines of each eighth of a window start late; see lines.h.
struct Delays {
  uint32_t nibbles;

  GCNRT_HD int of_eighth(int eighth) const { return nibbles >> 4 * eighth & 0xf; }
  GCNRT_HD bool keep_words_whole() const { return (nibbles & 0x33333333) == 0; }
};

// What the main loop is given.
struct Job {
  Gemm gemm;
  Schedule schedule;
  Stages stages;
  int log_classes;
  Delays delays[2];               // Left and right.
  const std::byte* packed_right;  // For a tall GEMM: [steps, packed_columns, packed_column_bytes].
  int packed_columns;
  float* partial;  // Null, or [slices, rows, partial_columns], which is then written instead of the result.
  int partial_columns;
};

void run_main_loop_sm90a(const Context& context, const Job& job);
void run_stationary_sm90a(const Context& context, const Gemm& gemm, const Schedule& schedule);

}  // namespace gcnrt::dense
