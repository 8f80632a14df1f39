// A generated network that NVRTC has compiled, on one GPU.
#pragma once

#include <vector>

#include "kernels/edge_network/job.h"

namespace gcnrt::network {

// See gcnrt/ops/programs/networks/blocking.py.
struct Blocking {
  int threads, steps, step_bytes, shared_bytes, stash_bytes;  // The last is for each thread.
};

// A result that is a sum over each node's edges, or else over all.
struct Sum {
  int width;
  bool is_onto_nodes;
};

class LoadedNetwork {
 public:
  LoadedNetwork(const Context& context, const void* cubin, Blocking blocking, std::vector<Sum> sums);

  // `tensors` are the operands, and then the results. There is at least one edge.
  void run(const Context& context, std::vector<Heads> tensors, SortedEdges edges) const;

 private:
  Blocking blocking_;
  std::vector<Sum> sums_;
  void *pack_, *over_tiles_, *join_;
};

}  // namespace gcnrt::network
