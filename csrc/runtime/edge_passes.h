// Plans and decisions for passes (see kernels/edge_pass/edge_pass.h), from the same CSR, groups and tuning states as
// aggregation's.
#pragma once

#include <functional>

#include "kernels/edge_pass/edge_pass.h"
#include "runtime/structure.h"

namespace gcnrt {

// The rows of a direction, as a pass needs them. `by_edge` asks for the edges' numbers, without which a symmetric
// graph is its own transpose.
struct Rows {
  Structure& structure;
  Direction direction;
  bool by_edge;
  int64_t tensor_bytes = 0;  // For `announce`.
  int loops = 0;             // As in Traversal.
};

// Decides, prepares and calls launch(context, traversal, settings). Autotuning calls it more often, so it must only
// overwrite its results.
using EdgePassLauncher = std::function<void(const Context&, const Traversal&, const Settings&)>;
void run_edge_pass(const Context& context, const Rows& rows, const Request& request, const EdgePassLauncher& launch);

// The Decision that run_edge_pass has settled on, or that for a pass over the edges, which prepares nothing.
std::shared_ptr<const Decision> explain_edge_pass(const Context& context, const Rows& rows, Request request);

}  // namespace gcnrt
