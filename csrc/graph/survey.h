// The one pass that every new graph gets: it checks the indices, narrows them to 32 bits, and counts.
#pragma once

#include "common/context.h"
#include "graph/stats.h"

namespace gcnrt {

// Forward, rows are targets and gather from sources; backward, the reverse.
enum Direction { kForward = 0, kBackward = 1 };

// A caller's [2, count] index tensor, on the context's device.
struct RawEdges {
  const void* data;
  bool is_int64;
  int64_t count;
  int64_t row_stride, edge_stride;  // In elements.

  GCNRT_HD int64_t at(int row, int64_t edge) const {
    const int64_t index = row * row_stride + edge * edge_stride;
    return is_int64 ? static_cast<const int64_t*>(data)[index] : static_cast<const int*>(data)[index];
  }
};

// Sums over edges. All start at zero.
struct EdgeTally {
  uint64_t first_bad = 0;     // The edge count minus the first bad edge's position; the largest wins.
  uint64_t asymmetry = 0;     // Of hash(s, t) - hash(t, s): zero for a symmetric graph, and for others once in 2^64.
  uint64_t descents[2] = {};  // Places where the row falls, in each direction.
  uint64_t loops = 0, repeated_loops = 0;
};

struct Findings {
  EdgeTally tally;
  Histogram distances{};
  Degrees degrees[2];
};

// The survey's inputs and outputs, all on the device. Counts and findings start at zero.
struct Survey {
  RawEdges raw;
  int nodes[2];     // Rows in each direction: targets, then sources.
  int* ends[2];     // Each edge's row in each direction, or -1 in both if it is bad.
  int* degrees[2];  // Each row's edges.
  int* loops;       // Each node's loops; null unless the graph is square.
  Findings* findings;

  // Returns the edge's bin in `distances`, or -1 if it is bad.
  template <class Count>
  GCNRT_HD int inspect(int64_t edge, EdgeTally& tally, const Count& count) const {
    const int64_t source = raw.at(0, edge), target = raw.at(1, edge);
    const bool bad = source < 0 || source >= nodes[kBackward] || target < 0 || target >= nodes[kForward];
    ends[kForward][edge] = bad ? -1 : target;
    ends[kBackward][edge] = bad ? -1 : source;
    if (bad) {
      if (tally.first_bad == 0) tally.first_bad = raw.count - edge;
      return -1;
    }
    count(degrees[kForward] + target);
    count(degrees[kBackward] + source);
    tally.asymmetry += scramble(source, target) - scramble(target, source);
    tally.descents[kForward] += edge > 0 && raw.at(1, edge - 1) > target;
    tally.descents[kBackward] += edge > 0 && raw.at(0, edge - 1) > source;
    if (loops && source == target) {
      tally.loops += 1;
      tally.repeated_loops += count(loops + source) > 0;
    }
    return bin_of(source < target ? target - source : source - target);
  }
};

void survey_cpu(const Context& context, const Survey& survey);
void survey_cuda(const Context& context, const Survey& survey);

}  // namespace gcnrt
