// How an operator that is given only tensors finds their Structure. Under torch.compile a tensor's identity means
// nothing, because buffers are reused, so only ownership or a checksum can vouch for its contents.
#pragma once

#include "torch/graph.h"

namespace gcnrt {

// The Structure's own int32 [2, E] edge list, which keeps it alive. No one may write to it.
at::Tensor lend_edge_index(const std::shared_ptr<Structure>& structure);

// The Structure that lent this tensor, or a recent one with the same checksum, or else a new one.
std::shared_ptr<Structure> find_structure(const at::Tensor& edge_index, int64_t sources, int64_t targets);

// That Structure, without weights.
inline Graph plain_graph(const at::Tensor& edge_index, int64_t sources, int64_t targets) {
  return {find_structure(edge_index, sources, targets), Norm::kNone, std::nullopt, std::nullopt};
}

}  // namespace gcnrt
