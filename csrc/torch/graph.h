// The native half of gcnrt.Graph: a Structure and the weights on it.
#pragma once

#include "runtime/structure.h"
#include "torch/bridge.h"

namespace gcnrt {

// Checks and copies a [2, E] tensor.
std::shared_ptr<Structure> build_structure(const at::Tensor& edge_index, int64_t sources, int64_t targets);

RawEdges raw_edges(const at::Tensor& edge_index);

Norm parse_norm(std::string_view name);

class Graph {
 public:
  // The tensors must not change afterwards. With kGcn and kGcnLoops there can be none.
  Graph(std::shared_ptr<Structure> structure, Norm norm, OptionalTensor edge_weight, OptionalTensor loop_weight);

  const std::shared_ptr<Structure>& structure() const { return structure_; }
  c10::Device device() const { return device_at(structure_->topology.device()); }
  bool is_plain() const { return norm_ == Norm::kNone && !loop_weight_; }

  std::shared_ptr<const Weighting> weighting(const Context& context, at::ScalarType type) const;

 private:
  std::shared_ptr<Structure> structure_;
  Norm norm_;
  OptionalTensor edge_weight_, loop_weight_;
  mutable Memo memo_;
};

}  // namespace gcnrt
