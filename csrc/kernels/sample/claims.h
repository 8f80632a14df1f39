// A hash table that keeps the lowest claim made to each node, whatever the order in which threads make them.
#pragma once

#include "common/portable.h"

namespace gcnrt::sampling {

// With disjoint samples, the same node is a different one under each owner. `owner_of` gives a claim's, or always 0.
class Claims {
 public:
  static constexpr int kUnclaimed = -1;

  // Half of the cells stay empty.
  static int64_t cells_for(int64_t nodes) { return int64_t{2} << ceil_log2(nodes); }

  // The cells start at zero.
  Claims(uint64_t* cells, int64_t count) : cells_(cells), mask_(count - 1) {}

  // Returns the node's cell.
  template <class OwnerOf>
  GCNRT_HD uint32_t make(int node, int claim, const OwnerOf& owner_of) const {
    const uint64_t entry = uint64_t(node + 1) << 32 | uint32_t(claim);
    const int owner = owner_of(claim);
    for (uint32_t cell = scramble(owner, node) & mask_;; cell = (cell + 1) & mask_) {
      const uint64_t seen = exchange_if(cell, 0, entry);
      if (seen == 0) return cell;
      if (seen >> 32 != entry >> 32 || owner_of(uint32_t(seen)) != owner) continue;
      if (entry < seen) lower(cell, entry);
      return cell;
    }
  }

  // These three are for when all claims are made.
  GCNRT_HD int node(uint32_t cell) const { return int(cells_[cell] >> 32) - 1; }
  GCNRT_HD int lowest(uint32_t cell) const { return uint32_t(cells_[cell]); }

  template <class OwnerOf>
  GCNRT_HD int lowest_on(int wanted, int owner, const OwnerOf& owner_of) const {
    for (uint32_t cell = scramble(owner, wanted) & mask_; cells_[cell] != 0; cell = (cell + 1) & mask_) {
      if (node(cell) == wanted && owner_of(lowest(cell)) == owner) return lowest(cell);
    }
    return kUnclaimed;
  }

 private:
  // Returns what the cell held.
  GCNRT_HD uint64_t exchange_if(uint32_t cell, uint64_t expected, uint64_t entry) const {
#ifdef __CUDA_ARCH__
    return atomicCAS(reinterpret_cast<unsigned long long*>(cells_ + cell), expected, entry);
#else
    const uint64_t seen = __atomic_load_n(cells_ + cell, __ATOMIC_RELAXED);
    if (seen != expected) return seen;
    __atomic_compare_exchange_n(cells_ + cell, &expected, entry, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
#endif
  }

  GCNRT_HD void lower(uint32_t cell, uint64_t entry) const {
#ifdef __CUDA_ARCH__
    atomicMin(reinterpret_cast<unsigned long long*>(cells_ + cell), entry);
#else
    for (uint64_t seen = UINT64_MAX; entry < seen;) seen = exchange_if(cell, seen, entry);
#endif
  }

  uint64_t* cells_;
  uint32_t mask_;
};

}  // namespace gcnrt::sampling
