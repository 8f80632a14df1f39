// A tensor's stamp: a hash of its values, shape, type and device. Equal stamps mean equal tensors.
#pragma once

#include "torch/bridge.h"

namespace gcnrt {

// Of a dense tensor with any strides. On a GPU it waits for the work queued so far on the current stream.
uint64_t stamp_of(const at::Tensor& tensor);

}  // namespace gcnrt
