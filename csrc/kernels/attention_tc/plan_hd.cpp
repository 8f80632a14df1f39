#include "common/errors.h"
#include "common/for_each.h"
#include "graph/gather.h"
#include "kernels/attention_tc/plan.h"

namespace gcnrt {
namespace {

// Without its own loops, and with one at the end of each of the first `loops` rows.
Csr with_added_loops(const Context& context, const Csr& csr, int loops) {
  const int *const indptr = csr.indptr.data(), *const indices = csr.indices.data();
  const int rows = csr.rows(), edges = csr.indices.size();
  const auto offsets = offsets_of<int>(
      context, edges, [=] GCNRT_HD(int64_t edge) { return indices[edge] != segment_of(indptr, rows, edge); });
  const int* const kept_before = offsets.data();
  const Csr result{
      tabulate<int>(context, rows + int64_t{1},
                    [=] GCNRT_HD(int64_t row) { return kept_before[indptr[row]] + lesser<int>(row, loops); }),
      {context, last_of(context, offsets) + loops}};
  int *const ends = result.indptr.data() + 1, *const neighbours = result.indices.data();
  for_each(context, edges, [=] GCNRT_HD(int64_t edge) {
    if (kept_before[edge + 1] == kept_before[edge]) return;
    neighbours[kept_before[edge] + lesser(segment_of(indptr, rows, edge), loops)] = indices[edge];
  });
  for_each(context, loops, [=] GCNRT_HD(int64_t row) { neighbours[ends[row] - 1] = row; });
  return result;
}

// A row's parts are those of its window's pieces, and then those of its groups. One with a single group has none.
void number_parts(const Context& context, AttentionTiles& plan) {
  const int count = plan.schedule.unfinished_rows.size(), group_size = plan.remainder.group_size;
  const int *const rows = plan.schedule.unfinished_rows.data(), *const indptr = plan.tiles.remainder.indptr.data();
  const Carry::Span* const spans = plan.schedule.spans.data();
  const auto parts_of = [=] GCNRT_HD(int row) {
    const int parts = spans[row].count + Cut(indptr[row + 1] - indptr[row], group_size).parts;
    return parts == 1 ? 0 : parts;
  };
  const auto offsets = offsets_of<int64_t>(context, count, [=] GCNRT_HD(int64_t i) { return parts_of(rows[i]); });
  const int64_t slots = last_of(context, offsets);
  require(slots <= INT32_MAX, "attention on tiles would split this graph's rows into ", slots, " parts, over 2^31");
  plan.remainder.slots = slots;
  plan.first_parts = {context, count > 0 ? plan.tiles.remainder.rows() : 0};
  plan.split_rows = {zeros<SplitRow>(context, slots)};
  const int64_t* const starts = offsets.data();
  int* const first_parts = plan.first_parts.data();
  SplitRow* const by_slot = plan.split_rows.by_slot.data();
  for_each(context, count, [=] GCNRT_HD(int64_t i) {
    first_parts[rows[i]] = starts[i];
    if (starts[i + 1] > starts[i]) by_slot[starts[i]] = {rows[i], int(starts[i + 1] - starts[i])};
  });
  Group* const groups = plan.remainder.list.data();
  for_each(context, plan.remainder.list.size(), [=] GCNRT_HD(int64_t i) {
    const int row = groups[i].row, before = groups[i].begin - indptr[row];
    const int part = before == 0 ? 0 : before / Cut(indptr[row + 1] - indptr[row], group_size).part_size;
    groups[i].slot = parts_of(row) == 0 ? Group::kNone : first_parts[row] + spans[row].count + part;
  });
}

}  // namespace

AttentionTiles plan_attention_tiles(const Context& context, const Csr& csr, const AttentionTileSpec& spec) {
  AttentionTiles plan{};
  plan.tiles = build_tiles(context, spec.loops > 0 ? with_added_loops(context, csr, spec.loops) : csr, spec.tiles);
  plan.tiles.remainder_positions = {};  // Nothing is read for an edge.
  plan.schedule = plan_tiles(context, plan.tiles, spec.most_blocks);
  const Buffer<int>& rows = plan.schedule.unfinished_rows;
  plan.remainder = build_groups(context, {plan.tiles.remainder.indptr.data(), rows.data(), int(rows.size()),
                                          spec.group_size, spec.by_length, std::nullopt});
  number_parts(context, plan);
  return plan;
}

}  // namespace gcnrt
