#include "kernels/edge_network/loaded.h"

#include <algorithm>

#include "common/device.h"
#include "common/driver.h"

namespace gcnrt::network {

LoadedNetwork::LoadedNetwork(const Context& context, const void* cubin, Blocking blocking, std::vector<Sum> sums)
    : blocking_(blocking), sums_(std::move(sums)) {
  void* const module = driver::load_module(context, cubin);
  pack_ = driver::find_kernel(module, "gcnrt_network_pack");
  over_tiles_ = driver::find_kernel(module, "gcnrt_network");
  join_ = driver::find_kernel(module, "gcnrt_network_join");
  driver::allow_shared_memory(over_tiles_, blocking.shared_bytes);
}

void LoadedNetwork::run(const Context& context, std::vector<Heads> tensors, SortedEdges edges) const {
  const int processors = describe_device(context).processors, block_warps = blocking_.threads / kWarpLanes;
  const int slices = ceil_div(edges.count, kSliceRows), blocks = std::min(ceil_div(slices, block_warps), processors);
  int warps = blocks * block_warps;

  std::vector<Buffer<float>> parts;
  int64_t joining_threads = 0;
  for (const Sum& sum : sums_) {
    const int64_t rows = sum.is_onto_nodes ? int64_t{edges.nodes} + slices : warps, width = padded(sum.width);
    tensors.push_back({parts.emplace_back(context, rows * width).data()});
    joining_threads = std::max(joining_threads, sum.is_onto_nodes ? edges.nodes * width / 4 : width * kWarpLanes);
  }
  const int64_t stash_bytes = int64_t{blocks} * blocking_.threads * blocking_.stash_bytes;
  const Bytes workspace(context, blocking_.steps * blocking_.step_bytes + stash_bytes);
  void* packed = workspace.data();

  // Packing starts only once all operands are written, so the next kernel's read-only loads cannot come too early.
  constexpr int kPackingBlocks = 16;  // Of a step, whose pairs of elements then have about a thread each.
  void* to_pack[] = {tensors.data(), &packed};
  driver::launch(context, pack_, {std::max(blocking_.steps, 1), kHelperThreads, kPackingBlocks}, to_pack);
  void* to_run[] = {tensors.data(), &edges, &packed};
  driver::launch(context, over_tiles_, {blocks, blocking_.threads, 1, blocking_.shared_bytes}, to_run);
  constexpr int kResidentBlocks = 8;
  const int64_t joining = std::min<int64_t>(ceil_div(joining_threads, kHelperThreads), kResidentBlocks * processors);
  void* to_join[] = {tensors.data(), &edges, &warps};
  driver::launch(context, join_, {joining, kHelperThreads, int(sums_.size())}, to_join);
}

}  // namespace gcnrt::network
