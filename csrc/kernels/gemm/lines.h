// How operands of any alignment are cut up for copies that need 16 bytes of it.
//
// An operand is lines of adjacent elements: its rows in a tall GEMM, and its places along the depth in a deep one.
// Every `classes`-th line starts equally late in a 16-byte pack. So each class, read from the start of that pack, is an
// aligned matrix. A window is staged class by class, and its lines start as late in shared memory as they did before.
#pragma once

#include "kernels/gemm/gemm.h"

namespace gcnrt::dense {

enum Side { kLeft, kRight };

inline constexpr int kMostClasses = kPackBytes / 2;

GCNRT_HD inline const Operand& operand_of(const Gemm& gemm, Side side) {
  return side == kLeft ? gemm.left : gemm.right;
}

GCNRT_HD inline int64_t line_stride_bytes(const Gemm& gemm, Side side) {
  const Operand& operand = operand_of(gemm, side);
  return (gemm.layout == Layout::kTall ? operand.stride : operand.depth_stride) * element_bytes(gemm.form);
}

// A deep GEMM's operands share their classes, so that both are staged in the same order of the depth.
inline int log_classes_of(const Gemm& gemm) {
  int64_t strides = line_stride_bytes(gemm, kLeft);
  if (gemm.layout == Layout::kDeep) strides |= line_stride_bytes(gemm, kRight);
  int log_classes = 0;
  while ((strides << log_classes) % kPackBytes != 0) ++log_classes;
  return log_classes;
}

inline Delays delays_of(const Gemm& gemm, Side side) {
  const uint64_t first = reinterpret_cast<uint64_t>(operand_of(gemm, side).data);
  const int classes = 1 << log_classes_of(gemm);
  Delays delays{0};
  for (int eighth = 0; eighth < kMostClasses; ++eighth)
    delays.nibbles |= (first + eighth * classes / kMostClasses * line_stride_bytes(gemm, side)) % kPackBytes
                      << 4 * eighth;
  return delays;
}

struct LineClass {
  uint64_t address;       // Aligned.
  int64_t stride, bytes;  // The second is a line's length, with its delay.
  int lines;              // It may be 0.
};

GCNRT_HD inline LineClass line_class(const Job& job, Side side, int index) {
  const Gemm& gemm = job.gemm;
  const bool tall = gemm.layout == Layout::kTall;
  const int size = side == kLeft ? gemm.rows : gemm.columns;
  const int64_t stride = line_stride_bytes(gemm, side);
  const uint64_t start = reinterpret_cast<uint64_t>(operand_of(gemm, side).data) + index * stride;
  const int delay = start % kPackBytes, lines = tall ? size : gemm.depth;
  return {start - delay, stride << job.log_classes,
          delay + int64_t{tall ? gemm.depth : size} * element_bytes(gemm.form),
          ((lines - 1 - index) >> job.log_classes) + 1};
}

// One class's part of a window. What lies outside the operand is staged as zeros.
struct Box {
  int lines, pitch;

  GCNRT_HD int bytes() const { return lines * pitch; }
};

GCNRT_HD inline Box box_of(const Job& job, Side side) {
  const Form form = job.gemm.form;
  if (job.gemm.layout == Layout::kTall) return {job.schedule.coarse.rows >> job.log_classes, kTallPitch};
  return {step_depth(form) >> job.log_classes,
          deep_pitch(form, side == kLeft ? kMostTileRows : job.schedule.coarse.columns)};
}

// Where a window starts in its operand. Both are multiples of 16, so every window has the same delays.
struct Corner {
  int line, element;
};

}  // namespace gcnrt::dense
