#include "kernels/spmm_tc/kernel.cuh"

namespace gcnrt {
namespace {

template <class T, int kTerms>
void launch_wide(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                 bool tma) {
  const auto run =
      tiles.values ? launch_tiles<WindowSpmm<T, kTerms, true>> : launch_tiles<WindowSpmm<T, kTerms, false>>;
  run(context, tiles, plan, operands, tma);
}

}  // namespace

void spmm_tc_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands,
                  const Settings& settings, bool allow_tf32) {
  // Each term has eight bits: enough of them for the type of x.
  const auto run = operands.dtype == DType::kBFloat16  ? launch_wide<BFloat16, 1>
                   : operands.dtype == DType::kFloat16 ? launch_wide<Half, 2>
                   : allow_tf32                        ? launch_wide<float, 2>
                                                       : launch_wide<float, 3>;
  run(context, tiles, plan, operands, settings.tma);
}

}  // namespace gcnrt
