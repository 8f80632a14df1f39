// A tensor's stamp: a hash of its values, shape, type and device. Equal stamps mean equal tensors.
#pragma once

#include "graph/checksum.h"
#include "torch/bridge.h"

namespace gcnrt {

// Of what a tensor held at one point of its stream. A GPU may not have got there yet.
struct Stamp {
  uint64_t form;  // Of all but the values.
  size_t bytes;
  Checksum values;

  // Waits for the GPU.
  uint64_t read() const;
};

using Stamps = std::vector<std::shared_ptr<Stamp>>;

// Of dense tensors with any strides on the context's device, with one launch and no wait.
Stamps queue_stamps(const Context& context, std::vector<at::Tensor> tensors);

// On any devices.
Stamps queue_stamps(const std::vector<at::Tensor>& tensors);

}  // namespace gcnrt
