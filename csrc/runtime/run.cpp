#include "runtime/run.h"

#include "kernels/family/family.h"

namespace gcnrt {

Call call_for(const Matrix& matrix, const Request& request, const void* x, void* y) {
  Operands operands;
  operands.dtype = request.dtype;
  operands.reducer = request.reducer;
  operands.rows = matrix.topology().rows(matrix.direction);
  operands.x_rows = matrix.topology().columns(matrix.direction);
  operands.x_stride = operands.width = request.width;
  operands.x = x;
  operands.x_packed = request.packed;
  operands.y = y;
  return {matrix, operands, nullptr, request.allow_tf32};
}

void run(const Context& context, const Call& call, const Settings& settings) {
  constexpr int kSectorBytes = 32;
  const Matrix& matrix = call.matrix;
  Operands operands = call.operands;
  operands.epilogue.row_scale = matrix.weighting.factors().row_scale(matrix.direction);
  operands.epilogue.self_weight = matrix.weighting.factors().self_weight.data();
  Bytes padded;
  if (context.on_gpu() && settings.row_group.packed && !operands.x_packed) {
    const int sector = kSectorBytes / element_bytes(operands.dtype), pack = sector / 2;
    const int64_t stride = operands.width <= pack ? pack : round_up(operands.width, sector);
    padded = copy_rows(context, operands, operands.dtype, stride);
    operands.x = padded.data();
    operands.x_stride = stride;
    operands.x_packed = true;
  }
  settings.kernel->launch({context, matrix.topology(), matrix.weighting, matrix.direction, matrix.side(), operands,
                           settings, call.tie_weights, call.low_precision, call.allow_tf32});
}

}  // namespace gcnrt
