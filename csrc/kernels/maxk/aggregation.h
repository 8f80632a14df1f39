// A graph times sparse features (SpGEMM), and its gradient at the kept positions (SSpMM). With A for the matrix of
// common/operands.h, its row scale and its self-loops:
//
//     forward    dense = epilogue(A expand(sparse))
//     backward   sparse.values = sample(transpose(A) dense)
#pragma once

#include "common/operands.h"
#include "kernels/maxk/settings.h"
#include "kernels/maxk/windows.h"

namespace gcnrt::maxk {

// With a whole Epilogue this would pass 128 bytes, and nvcc would make slower loops of every kernel that takes it.
struct Job {
  Cbsr sparse;  // A row for each source.
  void* dense;  // Contiguous [targets, width], of the same type.
  SparseRows matrix;
  const void *row_scale, *self_weight;  // As in an Epilogue.
};

// The matrix's rows are targets, and the row scale and self-loops are not the epilogue's. The result is the same on
// every run.
void spgemm_cpu(const Context& context, const Job& job, const Epilogue& epilogue, int targets);
void spgemm_cuda(const Context& context, const Job& job, const Epilogue& epilogue, const Groups& groups,
                 const FormSettings& settings);

// The matrix and its factors are the transpose's, whose rows are sources. The result is the same on every run.
void pull_cpu(const Context& context, const Job& job);
void pull_cuda(const Context& context, const Job& job, const Groups& groups, const FormSettings& settings);

// The outer products traverse the forward matrix, and add to `sums`: Wide [sources, k], in place of the values. On the
// CPU one thread follows the GPU's plan, which is how CI tests it.
void push_cpu(const Job& job, const Groups& groups, void* sums);
void push_cuda(const Context& context, const Job& job, const Groups& groups, const FormSettings& settings, void* sums);

// Of the matrix, this reads only the values, which follow the windows' edges. Where there are none, an edge weighs its
// source's scale.
struct WindowView {
  const Group* pieces;
  int piece_count;
  int rows, targets;
  const int *order, *starts, *sources;
  const uint8_t* places;
  const void* source_scale;
};

void windows_cpu(const Job& job, const WindowView& windows, void* sums);
void windows_cuda(const Context& context, const Job& job, const WindowView& windows, const FormSettings& settings,
                  void* sums);

}  // namespace gcnrt::maxk
