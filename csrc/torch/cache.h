// Finds a value by a tensor's identity, checks it by the tensor's contents, and never keeps the tensor alive. torch's
// version counter could not check it: it misses `.data`, fused optimisers, collectives, DLPack and CUDA graphs.
#pragma once

#include <map>

#include "torch/bindings.h"
#include "torch/stamps.h"

namespace gcnrt {

// What a cache keeps, dropping the least recently used first. A value's size is that of the stamped tensors.
struct CacheBudget {
  static constexpr size_t kTimesLargest = 32;     // All sizes together.
  static constexpr size_t kFreeBytes = 16 << 20;  // What all sizes together may always be.

  size_t variants;  // Values for one owner.
  size_t values;
};

// A heterogeneous model's relations and a data set's splits fit. A list of hundreds of snapshots does not.
inline constexpr CacheBudget kGraphBudget{.variants = 4, .values = 128};

// Values go when their owner, which is any Python object, dies or their stamps change. They must not refer to it.
//
// The GIL is its only lock, so a forked child inherits none closed. At worst two threads build the same value.
// Comparing keys, waiting for stamps and freeing values all let other code in, so no iterator is held across them.
class IdentityCache : public std::enable_shared_from_this<IdentityCache> {
 public:
  struct Entry {
    py::object key, value;
    Stamps stamps;
    size_t bytes;
    uint64_t last_use = 0;
    py::object watcher;  // A weak reference, whose callback drops the owner's entries.
    std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> storage;  // In place of an owner: see `keep_beside`.
  };

  explicit IdentityCache(std::optional<CacheBudget> budget) : budget_(budget) {}

  // Stale or not, or null.
  std::shared_ptr<Entry> entry_of(py::handle owner, py::handle key) const;
  // The value if it has these stamps, or else None. See guessing.h for `may_guess`.
  py::object find(py::handle owner, const Stamps& stamps, py::handle key, bool may_guess);
  void put(py::handle owner, Stamps stamps, py::object key, py::object value);
  // Keeps a value alive until the first such call after this tensor's memory is freed. No look-up finds it.
  void keep_beside(const at::Tensor& tensor, py::object value);

  int traverse(visitproc visit, void* arg) const;

 private:
  using Place = std::pair<PyObject*, Py_hash_t>;  // The owner and the key's hash.

  static PyObject* on_death(PyObject* capsule, PyObject* watcher);
  std::vector<Place> places_of(PyObject* owner) const;
  void insert(Place place, Entry entry);
  void trim(PyObject* newest, const CacheBudget& budget);
  void drop(Place place) { entries_.extract(place); }  // The entry is freed once the map is whole again.

  std::optional<CacheBudget> budget_;
  std::map<Place, std::shared_ptr<Entry>> entries_;
  uint64_t clock_ = 0;
};

// The one for edge lists, matrices and relations, whether a layer or an operator was given them.
const std::shared_ptr<IdentityCache>& graph_cache();

}  // namespace gcnrt
