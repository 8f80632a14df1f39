// Attention with dot-product or additive scores, and neither edge terms nor dropout, on tensor cores.
#pragma once

#include "kernels/attention_tc/block_shape.h"
#include "kernels/attention_tc/plan.h"
#include "kernels/family/request.h"

namespace gcnrt {

// The blocks for each head that run at once.
int attention_tile_blocks(const Request& request, const Device& device);

// Each finishes the final pieces' rows, and leaves the others' parts as a pass with one vector to a lane does.
void attention_tc_float32(const Context& context, const AttentionCall& call, const AttentionTiles& plan, float* parts);
void attention_tc_16_bits(const Context& context, const AttentionCall& call, const AttentionTiles& plan, float* parts);

}  // namespace gcnrt
