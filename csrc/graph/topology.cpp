#include "graph/topology.h"

#include <algorithm>
#include <cmath>

#include "common/arrays.h"
#include "common/errors.h"
#include "common/gpu.h"
#include "graph/gather.h"
#include "graph/ready.h"

namespace gcnrt {
namespace {

struct EdgeOrder {
  Buffer<int> edges;
};

// What an adopted graph did not bring: each row's edges, by direction, or each node's loops.
struct Counts {
  static constexpr int kLoops = 2;

  Buffer<int> values;
};

int64_t read_index(const Context& context, const RawEdges& raw, int row, int64_t edge) {
  const int bytes = raw.is_int64 ? 8 : 4;
  int64_t storage = 0;
  const int64_t offset = (row * raw.row_stride + edge * raw.edge_stride) * bytes;
  copy_bytes(context, &storage, static_cast<const char*>(raw.data) + offset, bytes);
  return RawEdges{&storage, raw.is_int64, 1, 0, 0}.at(0, 0);
}

[[noreturn]] void raise_bad_index(const Context& context, const RawEdges& raw, int64_t edge, int64_t sources,
                                  int64_t targets) {
  const int64_t source = read_index(context, raw, 0, edge);
  const int row = source >= 0 && source < sources;
  const int64_t value = read_index(context, raw, row, edge), limit = row == 0 ? sources : targets;
  const char* const kind = sources == targets ? " nodes" : row == 0 ? " source nodes" : " target nodes";
  const char* const advice = value < 0        ? "Node ids cannot be negative."
                             : value == limit ? "Are the ids counted from 1?"
                                              : "Do the features and the edges belong to the same graph?";
  throw IndexError(text("edge_index[", row, ", ", edge, "] is ", value, ", but there are ", limit, kind,
                        limit > 0 ? text(" (0 to ", limit - 1, "). ") : ". ", advice));
}

// For a graph that was not surveyed: even degrees in the first `filled` rows but for one hub, and no locality.
void guess(GraphStats& stats, int64_t filled) {
  const int64_t mean = ceil_div(stats.edges, std::max<int64_t>(filled, 1));
  stats.degrees.rows[0] = stats.rows - filled;
  stats.degrees.rows[bin_of(mean)] += filled;
  stats.degrees.edges[bin_of(mean)] = stats.edges;
  stats.degrees.largest = std::max<int64_t>(mean, std::sqrt(stats.edges));
  stats.degrees.sum_of_squares = mean * stats.edges;
  stats.natural.distances[bin_of(stats.columns / 2)] = stats.edges;
}

void estimate(GraphStats& stats, const ReadyEdges& ready, Direction direction) {
  const ReadySide& side = ready.sides[direction];
  guess(stats, side.indptr.size() > 0 ? side.indptr.size() - 1 : stats.rows);
  stats.degrees.largest = side.most_degree.value_or(stats.degrees.largest);
  if (ready.reach) {
    stats.natural.distances = {};
    stats.natural.distances[bin_of(*ready.reach)] = stats.edges;
  }
}

}  // namespace

Topology::Topology(const Context& context, const RawEdges& raw, int64_t sources, int64_t targets)
    : device_(context.device), edge_count_(raw.count), rows_{int(targets), int(sources)}, guard_(context) {
  for (const int64_t nodes : {sources, targets}) {
    require(nodes >= 0 && nodes <= kMostNodes, "a graph has 0 to ", kMostNodes, " nodes, but this one has ", nodes);
  }
  require(raw.count <= kMostEdges, "a graph has at most ", kMostEdges, " edges, but this one has ", raw.count);

  // One allocation, so that one call clears all that is counted.
  constexpr int64_t kFindingsSize = sizeof(Findings) / sizeof(int);
  const int64_t loop_counts = sources == targets ? sources : 0;
  const auto counts = zeros<int>(context, kFindingsSize + targets + 1 + sources + 1 + loop_counts);
  const Buffer<Findings> findings(counts.memory(), 1);
  degrees_[kForward] = counts.slice(kFindingsSize, targets + 1);
  degrees_[kBackward] = counts.slice(kFindingsSize + targets + 1, sources + 1);
  if (loop_counts > 0) loops_ = counts.slice(counts.size() - loop_counts, loop_counts);
  ends_ = {context, 2 * raw.count};

  const Survey survey{raw,
                      {rows(kForward), rows(kBackward)},
                      {ends_.data() + raw.count, ends_.data()},
                      {degrees_[kForward].data(), degrees_[kBackward].data()},
                      loops_.data(),
                      findings.data()};
  if (!context.on_gpu()) {
    survey_cpu(context, survey);
  } else if constexpr (kWithCuda) {
    survey_cuda(context, survey);
  }
  if (context.recording) return;
  findings_ = last_of(context, findings);
  if (const int64_t from_end = findings_->tally.first_bad) {
    raise_bad_index(context, raw, raw.count - from_end, sources, targets);
  }
}

Topology::Topology(const Context& context, std::shared_ptr<const ReadyEdges> ready)
    : device_(context.device),
      edge_count_(ready->count),
      rows_{ready->sides[kForward].rows, ready->sides[kBackward].rows},
      ends_(ready->ends),
      degrees_{ready->sides[kForward].degrees, ready->sides[kBackward].degrees},
      loops_(ready->loops),
      ready_(std::move(ready)),
      guard_(context) {}

bool Topology::has_repeated_loops() const {
  return ready_ ? ready_->may_repeat_loops : findings_ && findings_->tally.repeated_loops > 0;
}

bool Topology::sorted(Direction direction) const {
  return ready_ ? ready_->sides[direction].sorted : findings_ && findings_->tally.descents[direction] == 0;
}

GraphStats Topology::stats(Direction direction) const {
  GraphStats stats;
  stats.rows = rows(direction);
  stats.columns = columns(direction);
  stats.edges = edge_count();
  stats.natural.known = true;
  stats.measured = measured();
  stats.symmetric = unweighted_twin(kForward) == unweighted_twin(kBackward);
  stats.sorted = sorted(direction);
  if (findings_) {
    stats.loops = findings_->tally.loops;
    stats.degrees = findings_->degrees[direction];
    stats.natural.distances = findings_->distances;
  } else if (ready_) {
    estimate(stats, *ready_, direction);
  } else {
    guess(stats, stats.rows);
  }
  return stats;
}

Direction Topology::unweighted_twin(Direction direction) const {
  if (ready_) return ready_->symmetric ? kForward : direction;
  if (!findings_ || findings_->tally.asymmetry != 0 || rows(kForward) != rows(kBackward)) return direction;
  return sorted(kBackward) && !sorted(kForward) ? kBackward : kForward;
}

const Buffer<int>& Topology::ends(const Context& context) {
  guard_.admit(context);
  return ends_;
}

EdgeList Topology::edges(const Context& context, Direction direction) {
  const int *const sources = ends(context).data(), *const targets = sources + ends_.size() - edge_count();
  return direction == kForward ? EdgeList{sources, targets, edge_count()} : EdgeList{targets, sources, edge_count()};
}

const int* Topology::degrees(const Context& context, Direction direction) {
  guard_.admit(context);
  if (degrees_[direction].size() > 0) return degrees_[direction].data();
  const auto count = [&] { return Counts{count_degrees(context, *ready_, direction)}; };
  return memo_.get<Counts>(context, {direction}, count)->values.data();
}

const int* Topology::loops(const Context& context) {
  guard_.admit(context);
  if (!ready_ || loops_.size() > 0 || rows(kForward) != rows(kBackward)) return loops_.data();
  const auto count = [&] { return Counts{count_loops(context, edges(context, kForward), rows(kForward))}; };
  return memo_.get<Counts>(context, {Counts::kLoops}, count)->values.data();
}

Buffer<int> Topology::sorted_by_row(const Context& context, Direction direction, const int* payload) {
  // With one value to spare, a skipped edge's -1 sorts after every row.
  const int bits = ceil_log2(rows(direction) + int64_t{1});
  return sort_pairs(context, edges(context, direction).targets, payload, edge_count(), bits).values;
}

bool Topology::has_csr(const Context& context, Direction direction) {
  return (ready_ && ready_->sides[direction].indptr.size() > 0) || memo_.peek<Csr>(context, {direction}) != nullptr;
}

std::shared_ptr<const Csr> Topology::csr(const Context& context, Direction direction) {
  return memo_.get<Csr>(context, {direction}, [&] {
    const int* const neighbours = edges(context, direction).sources;
    const ReadySide given = ready_ ? ready_->sides[direction] : ReadySide{};
    Csr csr;
    if (given.indptr.size() > 0) {
      csr.indptr = with_empty_rows(context, given.indptr, rows(direction));
    } else {
      csr.indptr = {context, rows(direction) + int64_t{1}};
      exclusive_sum(context, degrees(context, direction), csr.indptr.data(), csr.indptr.size());
    }
    if (sorted(direction)) {
      csr.indices = ends_.slice(neighbours - ends_.data(), edge_count());
    } else if (given.indices.size() > 0) {
      csr.indices = given.indices;
    } else if (given.order.size() > 0) {
      csr.indices = gather(context, neighbours, given.order);
    } else if (const auto order = memo_.peek<EdgeOrder>(context, {direction})) {
      csr.indices = gather(context, neighbours, order->edges);
    } else {
      csr.indices = sorted_by_row(context, direction, neighbours);
    }
    return csr;
  });
}

Buffer<int> Topology::edge_order(const Context& context, Direction direction) {
  if (sorted(direction)) return {};
  guard_.admit(context);
  if (ready_ && ready_->sides[direction].order.size() > 0) return ready_->sides[direction].order;
  const auto build = [&] {
    return EdgeOrder{sorted_by_row(context, direction, count_up(context, edge_count()).data())};
  };
  return memo_.get<EdgeOrder>(context, {direction}, build)->edges;
}

void raise_if_recording_met_bad_index() {
  if constexpr (kWithCuda) {
    require<IndexError>(
        !gpu::take_bad_index_flag(),
        "a replayed CUDA graph met a node index or a type out of range, and skipped that edge or used type 0; or an "
        "earlier global pool skipped a node whose `batch` is not from 0 to size - 1; or an earlier typed GEMM had "
        "offsets that do not rise from 0 to its rows. Run that step on the CPU to see which.");
  }
}

}  // namespace gcnrt
