// Finds a Structure by its edges' memory or their contents. That is all that an operator has to go by: under
// torch.compile a tensor's identity means nothing, because buffers are reused.
#pragma once

#include "torch/graph.h"

namespace gcnrt {

struct Stamp;

// The Structure's own int32 [2, E] edge list, which keeps it alive. No one may write to it.
at::Tensor lend_edge_index(const std::shared_ptr<Structure>& structure);

// A live Structure of edges with this stamp, or else a new one. Unless it `may_wait` for the stamp, or such edges have
// been recurring, it builds before it looks, so that edges which were never seen cost no further wait.
std::shared_ptr<Structure> shared_structure(const at::Tensor& edge_index, const Stamp& stamp, int64_t sources,
                                            int64_t targets, bool may_wait);

// The Structure that lent this tensor, or else a shared one, which the cache then keeps for the next call.
std::shared_ptr<Structure> find_structure(const at::Tensor& edge_index, int64_t sources, int64_t targets);

// That Structure, without weights.
inline Graph plain_graph(const at::Tensor& edge_index, int64_t sources, int64_t targets) {
  return {find_structure(edge_index, sources, targets), Norm::kNone, std::nullopt, std::nullopt};
}

}  // namespace gcnrt
