#include "kernels/attention_tc/kernel.cuh"

namespace gcnrt {

void attention_tc_float32(const Context& context, const AttentionCall& call, const AttentionTiles& plan, float* parts) {
  launch_attention_tiles<float>(context, call, plan, parts);
}

}  // namespace gcnrt
