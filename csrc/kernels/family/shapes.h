// The launch shapes worth costing for a problem.
#pragma once

#include <vector>

#include "kernels/family/request.h"

namespace gcnrt {

inline constexpr int kRegisterFile = 1 << 16;  // Of a multiprocessor.

int registers_for(const Request& request, const RowGroupShape& shape);

// The columns that one lane holds.
int columns_per_lane(const RowGroupShape& shape, const Request& request);

// The shape that every reducer is compiled for, with one sub-warp as wide as the row.
RowGroupShape plain_shape(const Request& request, bool packed);

// Each of `all` with each value of one field.
template <class Field>
void vary(std::vector<Settings>& all, Field Settings::*field, const std::vector<Field>& values) {
  std::vector<Settings> varied;
  for (Settings settings : all) {
    for (const Field value : values) {
      settings.*field = value;
      varied.push_back(settings);
    }
  }
  all = std::move(varied);
}

// Every row group and block size on a GPU, and one candidate on the CPU.
std::vector<Settings> row_settings(const Problem& problem, Search search);

// Row groups that share a warp wait for each other, so they get groups of like length.
std::vector<Settings> evened_out(std::vector<Settings> all);

// The values of `by_community`.
inline std::vector<bool> orders(const Problem& problem) {
  return problem.graph.by_community.known ? std::vector{false, true} : std::vector{false};
}

inline int group_size_or(const Problem& problem, int otherwise) {
  return problem.request.choice.group_size != 0 ? problem.request.choice.group_size : otherwise;
}

std::vector<RowGroupShape> row_group_shapes(const Problem& problem, Search search);
std::vector<int> block_sizes(const Problem& problem, Search search);
std::vector<int> group_sizes(const Problem& problem, Search search);

// `wanted`, doubled until the partial sums of split rows fit in 256 MiB or in the size of the result.
int affordable_group_size(const Problem& problem, int wanted);

}  // namespace gcnrt
