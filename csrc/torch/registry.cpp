#include "torch/registry.h"

#include <c10/core/InferenceMode.h>

#include <list>

#include "torch/stamps.h"

namespace gcnrt {
namespace {

constexpr size_t kMostRecent = 32;

struct Recent {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // Of the tensor it was last found for; it goes when that does.
  uint64_t checksum;
  std::shared_ptr<Structure> structure;
};

void end_loan(void* owner) { delete static_cast<std::shared_ptr<Structure>*>(owner); }

bool fits(const Structure& structure, const at::Tensor& edge_index, int64_t sources, int64_t targets) {
  const Topology& topology = structure.topology;
  return topology.edge_count() == edge_index.size(1) && topology.rows(kBackward) == sources &&
         topology.rows(kForward) == targets && topology.device() == edge_index.get_device();
}

std::shared_ptr<Structure> lender_of(const at::Tensor& edge_index) {
  const auto* const owner = edge_index.storage().data_ptr().cast_context<std::shared_ptr<Structure>>(end_loan);
  const int64_t count = edge_index.size(1), stored = edge_index.storage().nbytes() / sizeof(int);
  const bool whole = edge_index.storage_offset() == 0 && edge_index.scalar_type() == at::kInt &&
                     (count == 0 || (edge_index.stride(0) == stored - count && edge_index.stride(1) == 1));
  return owner && whole ? *owner : nullptr;
}

}  // namespace

at::Tensor lend_edge_index(const std::shared_ptr<Structure>& structure) {
  const c10::Device device = device_at(structure->topology.device());
  const Scope scope(device);
  const Buffer<int>& ends = structure->topology.ends(scope.context());
  const c10::InferenceMode ordinary_tensor(false);  // It may be saved for a backward pass later.
  c10::DataPtr memory(ends.data(), new std::shared_ptr<Structure>(structure), end_loan, device);
  c10::Storage storage(c10::Storage::use_byte_size_t(), ends.bytes(), std::move(memory));
  const c10::DispatchKey key = device.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key),
                                                               caffe2::TypeMeta::Make<int>());
  const int64_t count = structure->topology.edge_count();
  const int64_t sizes[] = {2, count}, strides[] = {std::max<int64_t>(ends.size() - count, 1), 1};
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(at::IntArrayRef(sizes), at::IntArrayRef(strides));
  return tensor;
}

std::shared_ptr<Structure> find_structure(const at::Tensor& edge_index, int64_t sources, int64_t targets) {
  static std::mutex mutex;
  static auto& recent = *new std::list<Recent>;  // Never freed: the allocator dies first at exit.
  raw_edges(edge_index);
  if (auto lender = lender_of(edge_index); lender && fits(*lender, edge_index, sources, targets)) return lender;
  const Scope scope(edge_index.device());
  if (scope.context().recording) return build_structure(edge_index, sources, targets);

  Recent found{edge_index.storage().getWeakStorageImpl(), stamp_of(edge_index), nullptr};
  const std::lock_guard lock(mutex);
  recent.remove_if([&](const Recent& entry) {
    const bool same = entry.checksum == found.checksum && fits(*entry.structure, edge_index, sources, targets);
    if (same) found.structure = entry.structure;
    return same || entry.storage.expired();
  });
  if (!found.structure) found.structure = build_structure(edge_index, sources, targets);
  recent.push_front(found);
  if (recent.size() > kMostRecent) recent.pop_back();
  return found.structure;
}

}  // namespace gcnrt
