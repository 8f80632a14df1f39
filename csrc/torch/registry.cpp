#include "torch/registry.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "torch/cache.h"

namespace gcnrt {
namespace {

// The Structures that were built for stamped edges and are still alive. It owns none of them.
class LiveStructures {
 public:
  using Form = std::tuple<uint64_t, int64_t, int64_t>;  // A stamp's form, the sources and the targets.

  // Whether the last edges of this form were known.
  bool expects(const Form& form) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(all_, [&](const Known& known) { return known.form == form && known.recurs; });
  }

  // The one with this stamp, or else `built`, which may be null and is known from now on.
  std::shared_ptr<Structure> find(const Form& form, uint64_t stamp, const std::shared_ptr<Structure>& built) {
    const std::lock_guard lock(mutex_);
    std::erase_if(all_, [](const Known& known) { return known.structure.expired(); });
    std::shared_ptr<Structure> found;
    for (Known& known : all_) {
      if (known.form == form) known.recurs = known.stamp == stamp && (found = known.structure.lock());
    }
    if (!found && built) all_.push_back({form, stamp, built});
    return found ? found : built;
  }

 private:
  struct Known {
    Form form;
    uint64_t stamp;
    std::weak_ptr<Structure> structure;
    bool recurs = false;
  };

  std::mutex mutex_;
  std::vector<Known> all_;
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

std::shared_ptr<Structure> shared_structure(const at::Tensor& edge_index, const Stamp& stamp, int64_t sources,
                                            int64_t targets, bool may_wait) {
  static auto& live = *new LiveStructures;  // Never freed: other threads may still use it at exit.
  const ForkGuard fork_guard;
  const LiveStructures::Form form(stamp.form, sources, targets);
  if (may_wait || live.expects(form)) {
    if (auto found = live.find(form, stamp.read(), nullptr)) return found;
  }
  const auto built = build_structure(edge_index, sources, targets);  // It waits for the stream, and so for the stamp.
  return live.find(form, stamp.read(), built);
}

std::shared_ptr<Structure> find_structure(const at::Tensor& edge_index, int64_t sources, int64_t targets) {
  raw_edges(edge_index);
  if (auto lender = lender_of(edge_index); lender && fits(*lender, edge_index, sources, targets)) return lender;
  const Scope scope(edge_index.device());
  if (scope.context().recording) return build_structure(edge_index, sources, targets);
  auto structure =
      shared_structure(edge_index, *queue_stamps(scope.context(), {edge_index})[0], sources, targets, true);
  const py::gil_scoped_acquire gil;
  graph_cache()->keep_beside(edge_index, py::cast(structure));
  return structure;
}

}  // namespace gcnrt
