// A generated pass that NVRTC has compiled, on one GPU.
#pragma once

#include <span>

#include "kernels/edge_program/pass.h"

namespace gcnrt {

class LoadedProgram {
 public:
  // A row has `row_threads` threads, and each keeps `state_bytes` for a part of a split row.
  LoadedProgram(const Context& context, const void* cubin, int row_threads, int state_bytes);

  // `tensors` are the operands, and then the results.
  void run(const Context& context, std::span<Heads> tensors, EdgeTypes types, Traversal traversal, int threads) const;

 private:
  int row_threads_, state_bytes_;
  void *over_rows_, *join_;
};

}  // namespace gcnrt
