#include "kernels/spmm_tc/kernel.cuh"
#include "kernels/spmm_tc/mma_engine.cuh"

namespace gcnrt {

void spmm_tc_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  const Settings& settings, bool allow_tf32) {
  with_terms(tiles, operands, allow_tf32, [&]<class T, int kTerms, bool kWeighted>() {
    launch_tiles<MmaWindow<T, kTerms, kWeighted>>(context, tiles, plan, operands, settings.tma);
  });
}

}  // namespace gcnrt
