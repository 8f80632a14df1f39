#include "common/for_each.h"
#include "kernels/spmm_tc/schedule.h"
#include "kernels/spmm_tc/spmm_tc.h"

namespace gcnrt {
namespace {

void list_unfinished_rows(const Context& context, const Tiles& tiles, const Schedule& schedule, TilePlan& plan) {
  if (schedule.unfinished.empty()) return;
  const int rows = tiles.remainder.rows();
  const int missing = std::max((schedule.unfinished.back() + 1) * kWindowRows - rows, 0);
  const Buffer<int> window_list = upload(context, schedule.unfinished);
  const Buffer<Carry::Span> slot_list = upload(context, schedule.slots);
  plan.spans = {context, rows};
  const int *const windows = window_list.data(), *const order = tiles.order.data();
  const Carry::Span* const slots = slot_list.data();
  Carry::Span* const spans = plan.spans.data();
  plan.unfinished_rows = tabulate<int>(context, window_list.size() * kWindowRows - missing, [=] GCNRT_HD(int64_t i) {
    const int window = windows[i / kWindowRows], place = i % kWindowRows, visit = window * kWindowRows + place;
    const int row = order ? order[visit] : visit;
    spans[row] = {slots[window].first * kWindowRows + place, slots[window].count};
    return row;
  });
}

}  // namespace

TilePlan plan_tiles(const Context& context, const Tiles& tiles, int most_blocks) {
  const Schedule schedule = schedule_windows(tiles.windows, most_blocks);
  std::vector<BlockStart> starts{{0, 0}};
  std::vector<Piece> pieces;
  std::vector<int> stages;
  for (const std::vector<Piece>& block : schedule.blocks) {
    for (const Piece& piece : block) {
      pieces.push_back(piece);
      for (int i = 0; i < piece.stages; ++i) stages.push_back(piece.first_stage + i);
    }
    starts.push_back({int(pieces.size()), int(stages.size())});
  }
  TilePlan plan{upload(context, starts), upload(context, pieces), upload(context, stages), {}, {}, schedule.slot_count};
  list_unfinished_rows(context, tiles, schedule, plan);
  return plan;
}

}  // namespace gcnrt
