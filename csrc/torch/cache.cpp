#include "torch/cache.h"

#include <algorithm>

#include "torch/guessing.h"

namespace gcnrt {
namespace {

struct WatchedOwner {
  std::weak_ptr<IdentityCache> cache;  // One owner's death may end a cache whose callback is already due.
  PyObject* owner;
};

}  // namespace

std::shared_ptr<IdentityCache::Entry> IdentityCache::entry_of(py::handle owner, py::handle key) const {
  const auto found = entries_.find({owner.ptr(), py::hash(key)});
  const auto entry = found == entries_.end() ? nullptr : found->second;
  return entry && entry->key.equal(key) ? entry : nullptr;
}

py::object IdentityCache::find(py::handle owner, const Stamps& stamps, py::handle key, bool may_guess) {
  const auto entry = entry_of(owner, key);
  if (!entry) return py::none();
  if (!(may_guess ? seem_current : are_current)(entry->stamps, stamps)) {
    drop({owner.ptr(), py::hash(key)});  // Before its successor is built, which needs the memory.
    return py::none();
  }
  entry->last_use = ++clock_;
  return entry->value;
}

void IdentityCache::put(py::handle owner, Stamps stamps, py::object key, py::object value) {
  static PyMethodDef method{"on_death", on_death, METH_O, nullptr};
  const py::capsule watched(new WatchedOwner{weak_from_this(), owner.ptr()},
                            [](void* each) { delete static_cast<WatchedOwner*>(each); });
  const auto callback = py::reinterpret_steal<py::object>(PyCFunction_New(&method, watched.ptr()));
  if (!callback) throw py::error_already_set();
  size_t bytes = 0;
  for (const auto& stamp : stamps) bytes += stamp->bytes;
  insert({owner.ptr(), py::hash(key)}, {key, value, std::move(stamps), bytes, 0, py::weakref(owner, callback), {}});
}

void IdentityCache::keep_beside(const at::Tensor& tensor, py::object value) {
  for (const Place& place : places_of(nullptr)) {
    const auto found = entries_.find(place);
    if (found != entries_.end() && found->second->storage->expired()) drop(place);
  }
  const Place place(nullptr, reinterpret_cast<Py_hash_t>(value.ptr()));
  insert(place, {{}, value, {}, tensor.nbytes(), 0, {}, tensor.storage().getWeakStorageImpl()});
}

int IdentityCache::traverse(visitproc visit, void* arg) const {
  for (const auto& [place, entry] : entries_) {
    Py_VISIT(entry->key.ptr());
    Py_VISIT(entry->value.ptr());
  }
  return 0;
}

PyObject* IdentityCache::on_death(PyObject* capsule, PyObject*) {
  const WatchedOwner watched = *static_cast<WatchedOwner*>(PyCapsule_GetPointer(capsule, nullptr));
  if (const auto cache = watched.cache.lock()) {
    for (const Place& place : cache->places_of(watched.owner)) cache->drop(place);
  }
  Py_RETURN_NONE;
}

std::vector<IdentityCache::Place> IdentityCache::places_of(PyObject* owner) const {
  std::vector<Place> places;
  for (auto at = entries_.lower_bound({owner, PY_SSIZE_T_MIN}); at != entries_.end() && at->first.first == owner;
       ++at) {
    places.push_back(at->first);
  }
  return places;
}

void IdentityCache::insert(Place place, Entry entry) {
  entry.last_use = ++clock_;
  const auto replaced = std::exchange(entries_[place], std::make_shared<Entry>(std::move(entry)));
  if (budget_) trim(place.first, *budget_);
}

void IdentityCache::trim(PyObject* newest, const CacheBudget& budget) {
  std::vector<std::shared_ptr<Entry>> dropped;  // Freed last.
  const auto drop_oldest = [&](auto first, auto last) {
    const auto oldest =
        std::ranges::min_element(first, last, {}, [](const auto& each) { return each.second->last_use; });
    dropped.push_back(entries_.extract(oldest).mapped());
    return dropped.back()->bytes;
  };
  if (newest && places_of(newest).size() > budget.variants) {
    drop_oldest(entries_.lower_bound({newest, PY_SSIZE_T_MIN}), entries_.upper_bound({newest, PY_SSIZE_T_MAX}));
  }
  size_t total = 0, room = CacheBudget::kFreeBytes;
  for (const auto& [place, entry] : entries_) {
    total += entry->bytes;
    room = std::max(room, CacheBudget::kTimesLargest * entry->bytes);
  }
  while (total > room || entries_.size() > budget.values) total -= drop_oldest(entries_.begin(), entries_.end());
}

const std::shared_ptr<IdentityCache>& graph_cache() {
  static const auto& cache = *new auto(std::make_shared<IdentityCache>(kGraphBudget));  // Python dies first at exit.
  return cache;
}

}  // namespace gcnrt
