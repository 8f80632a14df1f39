#include <algorithm>

#include "common/for_each.h"
#include "kernels/collate/collate.h"
#include "kernels/collate/pad.h"

namespace gcnrt {
namespace {

constexpr size_t kNumbersPerLaunch = 64;

// A thread writes one number or one unit.
struct CornerLaunch {
  int64_t numbers[kNumbersPerLaunch], number_count, *on_device;
  CornerCopy copies[kStripsPerLaunch];
  int64_t ends[kStripsPerLaunch];  // Of each copy's threads.

  template <class Unit>
  GCNRT_HD static void write(const CornerCopy& copy, int64_t position) {
    const int64_t run = position / copy.units, unit = position - run * copy.units;
    static_cast<Unit*>(copy.to)[run * copy.padded_units + unit] = static_cast<const Unit*>(copy.from)[position];
  }

  GCNRT_HD void operator()(int64_t thread) const {
    if (thread < number_count) {
      on_device[thread] = numbers[thread];
      return;
    }
    int index = 0;
    while (thread >= ends[index]) ++index;
    const CornerCopy copy = copies[index];
    const int64_t position = thread - (index > 0 ? ends[index - 1] : number_count);
    if (copy.unit_bytes == 16) return write<WidestUnit>(copy, position);
    if (copy.unit_bytes == 8) return write<int64_t>(copy, position);
    if (copy.unit_bytes == 4) return write<int32_t>(copy, position);
    if (copy.unit_bytes == 2) return write<uint16_t>(copy, position);
    write<uint8_t>(copy, position);
  }
};

}  // namespace

void copy_corners(const Context& context, std::span<const CornerCopy> copies, std::span<const int64_t> numbers,
                  int64_t* on_device) {
  while (!copies.empty() || !numbers.empty()) {
    const size_t copy_count = std::min<size_t>(copies.size(), kStripsPerLaunch);
    CornerLaunch launch{{}, int64_t(std::min(numbers.size(), kNumbersPerLaunch)), on_device, {}, {}};
    std::copy_n(numbers.begin(), launch.number_count, launch.numbers);
    int64_t threads = launch.number_count;
    for (size_t i = 0; i < copy_count; ++i) {
      launch.copies[i] = copies[i];
      launch.ends[i] = threads += copies[i].runs * copies[i].units;
    }
    for_each(context, threads, launch);
    copies = copies.subspan(copy_count);
    numbers = numbers.subspan(launch.number_count);
    on_device += launch.number_count;
  }
}

void clear_padding(const Context& context, std::byte* matrix, int64_t rows, int64_t row_bytes,
                   const int64_t* real_rows) {
  constexpr int kMostThreads = 1 << 16;
  const int64_t bytes = rows * row_bytes, threads = std::min<int64_t>(ceil_div(bytes, kPackBytes), kMostThreads);
  for_each(context, threads, [=] GCNRT_HD(int64_t thread) {
    const int64_t first = *real_rows < 0 ? 0 : lesser(*real_rows, rows) * row_bytes;
    for (int64_t at = first + thread; at < bytes; at += threads) matrix[at] = std::byte{};
  });
}

void pad_edges(const Context& context, const PaddedEdges& edges) {
  for_each(context, 2 * edges.raw.count, [=] GCNRT_HD(int64_t position) {
    const int side = position >= edges.raw.count;
    const int64_t edge = position - side * edges.raw.count, real_edges = edges.real[2];
    const int64_t nodes = side ? edges.nodes[1] : edges.nodes[0], real_nodes = edges.real[side];
    int64_t id;
    if (edge >= real_edges) {
      const int64_t first = nodes > real_nodes ? real_nodes : 0;
      id = first + (edge - real_edges) * (nodes - first) / (edges.raw.count - real_edges);
    } else {
      id = edges.raw.at(side ^ int(edges.flip), edge);
      if (id < 0 && (side ? edges.wraps[1] : edges.wraps[0])) id += real_nodes;
      if (id < 0 || id >= real_nodes) {
        if (edges.is_bad) *edges.is_bad = 1;
        id = edges.is_bad ? 0 : -1;
      }
    }
    edges.ends[position] = id;
  });
}

}  // namespace gcnrt
