// The plan of spmm_smem. A block takes a range of neighbour groups, and keeps the sources that they gather most often
// in its shared memory. Those are resident, and the others are remote.
#pragma once

#include "graph/weighting.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

// A neighbour's code is its number if it is remote, and otherwise names its place in shared memory.
inline constexpr int kNoNeighbour = -1;
GCNRT_HD constexpr int code_of_place(int place) { return -2 - place; }
GCNRT_HD constexpr int place_of_code(int code) { return -2 - code; }

// Its groups, longest first. A whole warp takes each one before `first_short`, and a sub-warp each one after.
struct alignas(16) Range {
  int first, first_short, end;
  int residents;
};

struct Ranges {
  Groups groups;
  Buffer<int> middles;  // Where each group's remote neighbours end.
  Buffer<Range> list;
  int capacity;
  Buffer<int> residents;  // [ranges, capacity]
  Buffer<int> codes;      // In place of the CSR's indices. A group's remote neighbours come first.
  Buffer<int> positions;  // Of each code's edge, in the CSR.
  int64_t id;

  Selection selection() const { return {id, positions.data(), int(positions.size())}; }
};

struct RangeSpec {
  int column_count;
  Buffer<int> order;  // Of the rows; empty for 0, 1, 2, ...
  int group_size;
  int count, capacity;
};

// The ranges are of equal work. Synchronises.
Ranges build_ranges(const Context& context, const Csr& csr, const RangeSpec& spec);

// The neighbours that the codes stand for.
Buffer<int> decode_neighbours(const Context& context, const Ranges& ranges);

}  // namespace gcnrt
