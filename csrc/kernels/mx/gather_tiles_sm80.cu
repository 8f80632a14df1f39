#include "kernels/mx/codes.cuh"
#include "kernels/mx/gather.h"
#include "kernels/spmm_tc/kernel.cuh"
#include "kernels/spmm_tc/mma_engine.cuh"

namespace gcnrt::mx {
namespace {

// Two terms keep 16 bits of an element times its scale, which is 8 more than the element has.
constexpr int kTerms = 2;

template <Element kElement>
struct Code {
  uint8_t bits;

  GCNRT_HD friend float widen(Code code) { return decode(kElement, code.bits); }
};

template <Element kElement>
__device__ float wide_element(const Pack<Code<kElement>, kQuad>& quad, int index) {
  return widen_one<kElement>(quad.units[0], index);
}

template <class T>
using Spmm = MmaWindow<T, kTerms, false, true>;

}  // namespace

void gather_tiles_cuda(const Context& context, const TileView& tiles, const TilePlan& plan, Element element,
                       const Operands& operands, const Settings& settings) {
  const auto run = element == Element::kInt8   ? launch_tiles<Spmm<Code<Element::kInt8>>>
                   : element == Element::kE4M3 ? launch_tiles<Spmm<Code<Element::kE4M3>>>
                   : element == Element::kE5M2 ? launch_tiles<Spmm<Code<Element::kE5M2>>>
                                               : launch_tiles<Spmm<BFloat16>>;
  run(context, tiles, plan, operands, settings.tma);
}

}  // namespace gcnrt::mx
