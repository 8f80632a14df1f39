// Runs generated passes on the CPU, through the same templates as the hand-written ones. test_source.py appends them.
#include <math.h>

#include "kernels/edge_pass/run_cpu.h"
#include "kernels/edge_program/pass.h"

using namespace gcnrt;

template <class T>
using LaneOf = CpuLane<T>;

struct Call {
  const Heads* tensors;
  const int64_t* types;
  const int *indptr, *neighbours, *edges;
  const SplitRow* split_rows;
  const Group* groups;
  int items, slots, type_count, heads, width;
};

template <class Pass>
void run(const Call& call) {
  Context context;
  context.allocate = [](int, size_t bytes) { return std::shared_ptr<void>(malloc(bytes), free); };
  Traversal traversal{call.indptr, call.neighbours, call.edges, call.groups, call.items};
  traversal.split_rows = call.split_rows, traversal.slots = call.slots;
  const Pass pass{*reinterpret_cast<const Pass::Tensors*>(call.tensors), {call.types, call.type_count}, call.indptr};
  run_rows(context, pass, traversal, {DType::kFloat32, call.heads, call.width});
}
