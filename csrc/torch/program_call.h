// The tensors of a call of a generated kernel.
#pragma once

#include <numeric>

#include "kernels/edge_program/pass.h"
#include "torch/heads.h"

namespace gcnrt {

// An operand or a result: [rows, heads, width], without the heads if there is one, and without rows if it is shared.
struct ProgramSlot {
  std::string place;  // "source", "target", "edge", "type" or "shared".
  at::ScalarType type;
  int heads, width;

  c10::SmallVector<int64_t, 3> sizes(int64_t rows) const {
    c10::SmallVector<int64_t, 3> all;
    if (place != "shared") all.push_back(rows);
    if (heads > 1) all.push_back(heads);
    return all.push_back(width), all;
  }
};

// Its own memory, if a lane can load `pack` columns of it at once.
inline Heads view_slot(at::Tensor& tensor, const ProgramSlot& slot, int pack) {
  const auto view = [&] {
    const int64_t rows = slot.place != "shared" && tensor.size(0) > 1 ? tensor.stride(0) : 0;
    return std::pair(rows, slot.heads > 1 ? tensor.stride(-2) : 0);
  };
  const auto [rows, heads] = view();
  const int64_t size = tensor.element_size(),
                alignment = std::min<int64_t>(slot.width > 1 ? pack * size : 1, kPackBytes);
  const bool usable = is_readable(tensor) && is_adjacent(tensor, -1) &&
                      std::max(rows, slot.heads * heads) <= INT32_MAX / 8 &&
                      (reinterpret_cast<int64_t>(tensor.const_data_ptr()) | (rows | heads) * size) % alignment == 0;
  if (!usable) tensor = dense_as(tensor, slot.type);
  return {tensor.const_data_ptr(), int(view().first), int(view().second)};
}

// A call's checked operands and its new results, as a kernel takes them.
struct ProgramCall {
  struct Counts {
    int64_t sources, targets, edges;
  };

  std::vector<at::Tensor> operands, results;
  Counts counts;
  c10::Device device;
  std::vector<Heads> tensors;
  at::Tensor type_ids;
  EdgeTypes types;
  int64_t bytes = 0;
  bool by_edge = false;

  ProgramCall(std::vector<at::Tensor> given, Counts rows, c10::Device on)
      : operands(std::move(given)), counts(rows), device(on) {}

  int64_t rows_of(const ProgramSlot& slot) const {
    return slot.place == "source" ? counts.sources : slot.place == "target" ? counts.targets : counts.edges;
  }

  // Without a `pack`, each slot has the one that a network gives its width.
  void take_operands(const std::vector<ProgramSlot>& slots, const OptionalTensor& given_types,
                     std::optional<int> pack) {
    require(operands.size() == slots.size(), "the program takes ", slots.size(), " operands, but is given ",
            operands.size());
    int64_t type_count = -1;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ProgramSlot& slot = slots[i];
      at::Tensor& operand = operands[i];
      check_device("an operand", operand, device);
      if (slot.place == "type" && type_count < 0 && operand.dim() > 0) type_count = operand.size(0);
      const auto sizes = slot.sizes(slot.place == "type" ? type_count : rows_of(slot));
      require(operand.sizes() == at::IntArrayRef(sizes) && operand.scalar_type() == slot.type, "operand ", i, " is ",
              operand.scalar_type(), operand.sizes(), ", but the program and the graph need ", slot.type,
              at::IntArrayRef(sizes));
      tensors.push_back(view_slot(operand, slot, pack.value_or(slot.heads > 1 ? 1 : std::gcd(slot.width, 4))));
      bytes += operand.nbytes();
      by_edge |= slot.place == "edge" || slot.place == "type";
    }
    if (type_count < 0) return;
    require(given_types && given_types->sizes() == at::IntArrayRef{counts.edges} && given_types->device() == device,
            "the program needs a type for each of the graph's ", counts.edges, " edges, on its device");
    type_ids = dense_as(*given_types, at::kLong);
    types = {type_ids.const_data_ptr<int64_t>(), int(std::min(type_count, kMostNodes))};
  }

  void make_results(const std::vector<ProgramSlot>& slots, bool skips_edges) {
    for (const ProgramSlot& slot : slots) {
      at::Tensor& result = results.emplace_back(empty_tensor(slot.sizes(rows_of(slot)), slot.type, device));
      if (counts.edges == 0 || (skips_edges && slot.place == "edge")) result.zero_();
      tensors.push_back({result.mutable_data_ptr()});
      bytes += result.nbytes();
      by_edge |= slot.place == "edge";
    }
  }
};

}  // namespace gcnrt
