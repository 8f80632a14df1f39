#include "kernels/attention_tc/kernel.cuh"

namespace gcnrt {

void attention_tc_16_bits(const Context& context, const AttentionCall& call, const AttentionTiles& plan, float* parts) {
  const bool is_half = call.attention.shape.dtype == DType::kFloat16;
  (is_half ? launch_attention_tiles<Half> : launch_attention_tiles<BFloat16>)(context, call, plan, parts);
}

}  // namespace gcnrt
