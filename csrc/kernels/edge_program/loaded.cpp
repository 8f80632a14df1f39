#include "kernels/edge_program/loaded.h"

#include "common/driver.h"

namespace gcnrt {

LoadedProgram::LoadedProgram(const Context& context, const void* cubin, int row_threads, int state_bytes)
    : row_threads_(row_threads), state_bytes_(state_bytes) {
  void* const module = driver::load_module(context, cubin);
  over_rows_ = driver::find_kernel(module, "gcnrt_edge_program");
  join_ = driver::find_kernel(module, "gcnrt_edge_program_join");
}

void LoadedProgram::run(const Context& context, std::span<Heads> tensors, EdgeTypes types, Traversal traversal,
                        int threads) const {
  const auto blocks = [&](int64_t items) { return driver::Blocks{ceil_div(items * row_threads_, threads), threads}; };
  const int64_t slots = state_bytes_ > 0 ? traversal.slots : 0;  // A pass that only stores has nothing to join.
  const Bytes kept(context, slots * row_threads_ * state_bytes_);
  void* parts = kept.data();
  void* parameters[] = {tensors.data(), &types, &traversal, &parts};
  driver::launch(context, over_rows_, blocks(traversal.items), parameters);
  driver::launch(context, join_, blocks(slots), parameters);
}

}  // namespace gcnrt
