// A kernel and all that can be set about it: what the analyzer proposes and a launcher obeys.
#pragma once

namespace gcnrt {

struct Family;  // See kernels/family/family.h.

// How GPU threads share a row. `lanes` threads span a tile of columns, and form a sub-warp. `subwarps` sub-warps take
// the row's edges in turn, and form a row group, which is at most a warp. Both counts are powers of two.
struct RowGroupShape {
  int lanes = 1;
  int subwarps = 1;
  int vectors = 1;    // Loads that a lane makes from one neighbour: of 16 bytes each if packed, else of one element.
  int in_flight = 4;  // Neighbours that a sub-warp asks for before it waits.
  bool packed = true;

  bool operator==(const RowGroupShape&) const = default;
};

// The loads that spmm and sag are compiled for, the likeliest first. Every reducer has the plain ones.
struct CompiledLoads {
  int vectors, in_flight;
};

inline constexpr CompiledLoads kPackedPlain[] = {{1, 4}}, kUnpackedPlain[] = {{4, 2}};
inline constexpr CompiledLoads kPackedSums[] = {{1, 8}, {2, 4}, {2, 2}, {1, 4}, {1, 2}};
inline constexpr CompiledLoads kUnpackedSums[] = {{4, 2}, {1, 4}};

// A thread's bookkeeping, a batch, the sums and an address for each vector. Left to itself, the compiler takes 32 and
// serialises the loads.
constexpr int registers_for_sum(int element_bytes, int columns, int vectors, int in_flight) {
  const int features = columns * in_flight * element_bytes / 4, sums = columns * (element_bytes == 8 ? 2 : 1);
  const int needed = 12 + in_flight + features + sums + 4 * vectors + (element_bytes == 4 ? 0 : 4);
  return needed <= 32 ? 32 : needed >= 80 ? 80 : (needed + 7) / 8 * 8;
}

struct Settings {
  const Family* kernel = nullptr;
  int group_size = 0;         // The most edges that one row group, or one CPU task, sums for a row.
  int threads_per_block = 0;  // Means nothing on the CPU, nor does what follows up to `by_community`.
  RowGroupShape row_group;
  int rounds = 1;             // spmm, attention: rows that a row group takes in turn.
  bool prefetch = false;      // spmm: ask for a row's own features early, since nearby rows will want them.
  bool tma = false;           // spmm_tc: Hopper's TMA in place of cp.async.
  int algorithm = 0;          // Which of its own forms a family runs, such as cusparse's 2 and 3.
  bool by_community = false;  // sag, spmm_tc: visit rows community by community.
  bool by_length = false;     // sag: neighbouring row groups get groups of like length.
  int min_column_edges = 0;   // spmm_tc: a window's sparser columns go to the remainder.

  bool operator==(const Settings&) const = default;
};

}  // namespace gcnrt
