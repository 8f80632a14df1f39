#include "kernels/spmm/pull_cpu.h"

#include <algorithm>

#include "common/cpu_pages.h"
#include "common/cpu_tasks.h"

namespace gcnrt {
namespace {

// Set on graphs with 30 to 500 edges a row, where slabs save up to a third of the time.
constexpr int64_t kLeastEdgesPerRow = 24;    // Fewer do not repay the copy and the further passes over the edges.
constexpr int64_t kCachedBytes = 4 << 20;    // An x of this size stays in the cache as it is,
constexpr int64_t kMostSlabBytes = 8 << 20;  // and a slab beyond this size does not.
constexpr int64_t kIdealSlabBytes = 1 << 20;

// The columns in a slab: all of them if slabs would not help.
int slab_width(const SparseRows& matrix, const Operands& operands) {
  constexpr int64_t kLineBytes = 64, kMostLines = 4;
  const int64_t x_rows = operands.x_rows, bytes = element_bytes(operands.dtype);
  const bool reused = matrix.indptr[operands.rows] >= kLeastEdgesPerRow * std::max<int64_t>(x_rows, operands.rows);
  const bool spills = operands.x_stride != 0 && x_rows * operands.width * bytes > kCachedBytes;
  if (!reused || !spills || x_rows * kLineBytes > kMostSlabBytes || operands.reducer == Reducer::kTied) {
    return operands.width;
  }
  const int64_t lines = std::clamp<int64_t>(kIdealSlabBytes / (x_rows * kLineBytes), 1, kMostLines);
  const int columns = lines * kLineBytes / bytes;
  return operands.width >= 4 * columns ? columns : operands.width;
}

template <class Pointer>
Pointer advance(Pointer pointer, int64_t elements, DType dtype) {
  return pointer ? reinterpret_cast<Pointer>(reinterpret_cast<uintptr_t>(pointer) + elements * element_bytes(dtype))
                 : nullptr;
}

// The part of `whole` that concerns `width` columns from `first` on, reading a copy of them at `slab`.
Operands take_slab(const Context& context, const Operands& whole, int first, int width, void* slab) {
  const DType dtype = whole.dtype;
  const size_t row_bytes = size_t(width) * element_bytes(dtype);
  run_even_ranges(context, useful_threads(context, whole.x_rows, width), whole.x_rows, [&](int64_t begin, int64_t end) {
    constexpr int kRowsAhead = 16;
    for (int64_t row = begin; row < end; ++row) {
      __builtin_prefetch(advance(whole.x, (row + kRowsAhead) * whole.x_stride + first, dtype));
      memcpy(advance(slab, row * width, dtype), advance(whole.x, row * whole.x_stride + first, dtype), row_bytes);
    }
  });
  Operands part = whole;
  part.x = slab;
  part.x_stride = part.width = width;
  part.y = advance(whole.y, first, dtype);
  part.epilogue.bias = advance(whole.epilogue.bias, first, wide_type(dtype));
  part.epilogue.residual = advance(whole.epilogue.residual, first, dtype);
  if (whole.epilogue.keep) part.epilogue.keep = static_cast<const uint8_t*>(whole.epilogue.keep) + first;
  part.carry.sums = advance(whole.carry.sums, first, wide_type(dtype));
  return part;
}

}  // namespace

void for_each_slab(const Context& context, const SparseRows& matrix, const Operands& operands,
                   const std::function<void(Pull, PullKernels)>& run) {
  const auto pull_kernels = GCNRT_CHOOSE_SIMD(pull_kernels);
  const int64_t width = operands.width, columns = slab_width(matrix, operands), bytes = element_bytes(operands.dtype);
  prefer_huge_pages(operands.y, operands.rows * width * bytes);
  if (columns == width) return run({matrix, operands, width}, pull_kernels(operands));

  const Bytes slab(context, operands.x_rows * columns * bytes);
  prefer_huge_pages(slab.data(), slab.bytes());
  for (int64_t first = 0; first < width; first += columns) {
    const Operands part = take_slab(context, operands, first, lesser(columns, width - first), slab.data());
    run({matrix, part, width}, pull_kernels(part));
  }
}

}  // namespace gcnrt
