#include "kernels/spmm_tc/spmm_tc.h"

#include "kernels/spmm_tc/by_edges.h"

namespace gcnrt {

void spmm_tc_cpu(const Context& context, const TileView& tiles, const TilePlan& plan, const Operands& operands) {
#pragma omp parallel for schedule(dynamic) num_threads(context.threads)
  for (int64_t index = 0; index < plan.pieces.size(); ++index) {
    with_scalar(operands.dtype, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, double>) {
        for (int place = 0; place < kWindowRows; ++place) {
          for (int column = 0; column < operands.width; column += kQuad) {
            sum_quad_by_edges<T>(tiles, operands, plan.pieces.data()[index], place, column);
          }
        }
      }
    });
  }
}

}  // namespace gcnrt
