#include "kernels/attention/passes.h"
#include "kernels/attention/projection.h"
#include "kernels/attention_tc/by_edges.h"
#include "kernels/edge_pass/run_cpu.h"

namespace gcnrt {
namespace {

// The CPU has no tensor cores. It follows the same plan edge by edge, which is how plans are tested without a GPU.
template <class Pass, class Leave>
void follow_tiles(const Pass& pass, const AttentionTiles& plan, const Leave& leave) {
  const AttentionTileView view = plan.view();
  for (int64_t at = 0; at < plan.schedule.pieces.size() * kWindowRows; ++at) {
    const Piece& piece = view.pieces[at / kWindowRows];
    const int place = at % kWindowRows, row = view.tiles.row_at(piece.window, place, view.rows);
    if (row < 0) continue;
    leave(row, piece.slot == Piece::kFinal ? Group::kNone : view.part_of(piece, row), [&](const auto& lane) {
      return attend_by_edges(pass, lane, view.tiles, piece, place, row, [](bool wanted) { return wanted; });
    });
  }
}

}  // namespace

void attention_cpu(const Context& context, const AttentionCall& call, const Traversal& traversal) {
  const RowShape& shape = call.attention.shape;
  with_scalar(shape.dtype, [&]<class T>(T) {
    with_attention_pass<CpuLane<T>>(call, [&](const auto&, const auto& pass) {
      run_rows(context, pass, traversal, shape, [&](const auto& leave) {
        if (traversal.tiles) follow_tiles(pass, *traversal.tiles, leave);
      });
    });
  });
}

void project_heads_cpu(const Context& context, const ProjectHeads& project) {
  with_scalar(project.shape.dtype, [&]<class T>(T) {
    run_items(context, ProjectHeadsPass<CpuLane<T>>{project}, project.rows, project.shape);
  });
}

}  // namespace gcnrt
