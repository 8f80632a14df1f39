#include "common/for_each.h"
#include "kernels/collate/collate.h"
#include "kernels/collate/pad.h"

namespace gcnrt {
namespace {

// A thread writes one unit.
struct PadLaunch {
  RealRows real;
  PaddedArray arrays[kStripsPerLaunch];
  int64_t ends[kStripsPerLaunch];  // Of each array's threads.

  template <class Unit>
  GCNRT_HD void write(const PaddedArray& array, int64_t position) const {
    const int64_t run = position / array.padded_units, unit = position - run * array.padded_units;
    const bool is_real = unit < array.units;
    Unit value{};
    if (is_real) value = static_cast<const Unit*>(array.from)[run * array.units + unit];
    if constexpr (std::is_signed_v<Unit>) {
      if (array.holds_edges && !is_real) {
        value = real.nodes + (unit - array.units) * real.padding_nodes / (array.padded_units - array.units);
      } else if (array.holds_edges && value >= real.nodes) {
        value = -1;
      }
    }
    static_cast<Unit*>(array.to)[position] = value;
  }

  GCNRT_HD void operator()(int64_t thread) const {
    if (thread == 0) {
      real.on_device[0] = real.nodes;
      real.on_device[1] = real.edges;
    }
    int index = 0;
    while (thread >= ends[index]) ++index;
    const PaddedArray array = arrays[index];
    const int64_t position = thread - (index > 0 ? ends[index - 1] : 0);
    if (array.unit_bytes == 16) return write<WidestUnit>(array, position);
    if (array.unit_bytes == 8) return write<int64_t>(array, position);
    if (array.unit_bytes == 4) return write<int32_t>(array, position);
    if (array.unit_bytes == 2) return write<uint16_t>(array, position);
    write<uint8_t>(array, position);
  }
};

}  // namespace

void pad(const Context& context, const RealRows& real, std::span<const PaddedArray> arrays) {
  for (size_t first = 0; first < arrays.size(); first += kStripsPerLaunch) {
    PadLaunch launch{real, {}, {}};
    int64_t threads = 0;
    for (size_t i = 0; i < kStripsPerLaunch && first + i < arrays.size(); ++i) {
      const PaddedArray& array = launch.arrays[i] = arrays[first + i];
      launch.ends[i] = threads += array.runs * array.padded_units;
    }
    for_each(context, threads, launch);
  }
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
        *edges.is_bad = 1;
        id = 0;
      }
    }
    edges.ends[position] = id;
  });
}

}  // namespace gcnrt
