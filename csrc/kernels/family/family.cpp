#include "kernels/family/family.h"

#include <iomanip>

#include "kernels/family/workload.h"

namespace gcnrt {
namespace {

std::string row_lengths(const GraphStats& graph) {
  if (!graph.measured) return "degrees that could not be measured while a CUDA graph was recorded";
  return text("a mean degree of ", rounded(double(graph.edges) / std::max<int64_t>(graph.rows, 1)),
              " and a largest of ", graph.degrees.largest);
}

}  // namespace

std::string describe_shape(const Settings& settings, const Device& device) {
  std::string words;
  const auto add = [&](bool applies, const auto&... parts) {
    if (applies) words += text(words.empty() ? "" : ", ", parts...);
  };
  const RowGroupShape& row_group = settings.row_group;
  add(settings.by_community, "by community");
  add(settings.group_size != 0, "groups of ", settings.group_size);
  add(device.is_gpu, settings.threads_per_block, " threads");
  add(settings.rounds > 1, settings.rounds, " rounds");
  add(device.is_gpu, row_group.subwarps, " x ", row_group.lanes, " lanes");
  add(device.is_gpu, row_group.in_flight, " x ", row_group.vectors,
      row_group.packed ? " vector loads" : " scalar loads");
  return words;
}

std::string kernel_names(Families families) {
  std::string names = "'auto'";
  for (const Family* family : families) names += text(family == families.back() ? " or '" : ", '", family->name, "'");
  return names;
}

std::string rounded(double value) { return text(std::fixed, std::setprecision(value < 100 ? 1 : 0), value); }

std::string on_whole_rows(const char* verb, const GraphStats& graph) {
  return text(verb, " each row whole, given ", row_lengths(graph), is_local(graph) ? ", with neighbours close by" : "");
}

std::string on_groups(const char* verb, const GraphStats& graph, const Settings& settings) {
  return text(verb, " rows in groups of at most ", settings.group_size, " neighbours",
              settings.by_community ? ", community by community" : "", ", given ", row_lengths(graph));
}

}  // namespace gcnrt
