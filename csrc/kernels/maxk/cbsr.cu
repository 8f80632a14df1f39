// Between dense rows and CBSR on the GPU. A warp takes a row.
#include "common/warp_reduce.cuh"
#include "kernels/maxk/cbsr.h"
#include "kernels/maxk/order_key.h"
#include "kernels/maxk/warp.cuh"

namespace gcnrt::maxk {
namespace {

constexpr int kThreads = 256;

__device__ uint32_t warp_max(uint32_t key) { return max_over_warp(key); }

__device__ uint64_t warp_max(uint64_t key) {
  const uint32_t own_high = key >> 32, high = warp_max(own_high);
  return uint64_t{high} << 32 | warp_max(own_high == high ? uint32_t(key) : 0u);
}

// The keys of columns lane, lane + 32, ...: kHeld of them in registers, or with kHeld = 0 any number, read afresh.
template <class T, int kHeld>
class RowKeys {
 public:
  using Key = OrderKey<T>;

  __device__ RowKeys(const T* row, int width) : row_(row), width_(width) {
    T values[kHeld + 1];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) values[i] = row[min(column(i), width - 1)];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) keys_[i] = column(i) < width ? order_key(values[i]) : kNoKey;
  }

  // Calls visit(column, key) in the order of the columns, as often in every lane.
  template <class Visit>
  __device__ void each(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) visit(column(i), keys_[i]);
    if constexpr (kHeld == 0) {
      for (int i = 0; i * kWarpLanes < width_; ++i)
        visit(column(i), column(i) < width_ ? order_key(row_[column(i)]) : kNoKey);
    }
  }

  __device__ int count_from(Key least) const {
    int count = 0;
    each([&](int, Key key) { count += key >= least; });
    return sum_over_warp(count);
  }

 private:
  __device__ static int column(int index) { return index * kWarpLanes + lane_index(); }

  const T* row_;
  int width_;
  Key keys_[kHeld + 1];
};

// Bisects the keys for a threshold that exactly k reach. Only ties make it search to the last bit.
template <class T, class Index, int kHeld>
__global__ void select_rows(const T* dense, Kept<T, Index> kept) {
  using Key = OrderKey<T>;
  await_previous_kernel();
  const int64_t row = warp_index();
  if (row >= kept.rows) return;
  const T* const x = dense + row * kept.width;
  const RowKeys<T, kHeld> keys(x, kept.width);
  Key largest = kNoKey;
  keys.each([&](int, Key key) { largest = max(largest, key); });
  // At least 32 keys reach the least of the lanes' largest.
  Key low = kept.k <= kWarpLanes ? max(~warp_max(~largest), Key{1}) : 1, high = warp_max(largest);
  int count = 0;
  while (low < high && count != kept.k) {
    const Key middle = high - (high - low) / 2;
    count = keys.count_from(middle);
    low = count >= kept.k ? middle : low;
    high = count >= kept.k ? high : middle - 1;
  }
  // Reading back a part of a sector that was just written would wait for memory, so narrow rows use shared memory.
  __shared__ Index staged[kThreads * kHeld + 1];
  Index* const columns = kHeld ? staged + threadIdx.x / kWarpLanes * kWarpLanes * kHeld : kept.indices + row * kept.k;
  int written = 0;
  const auto write = [&](int column, bool is_kept) {
    const unsigned keepers = __ballot_sync(kWholeWarp, is_kept);
    if (is_kept) columns[written + __popc(keepers & earlier_lanes())] = column;
    written += __popc(keepers);
  };
  if (count == kept.k) {
    keys.each([&](int column, Key key) { write(column, key >= low); });
  } else {
    int ties_left = kept.k - keys.count_from(low + 1);
    keys.each([&](int column, Key key) {
      const unsigned tied = __ballot_sync(kWholeWarp, key == low);
      write(column, key == low ? __popc(tied & earlier_lanes()) < ties_left : key > low);
      ties_left -= __popc(tied);
    });
  }
  __syncwarp();
#pragma unroll 1
  for (int entry = lane_index(); entry < kept.k; entry += kWarpLanes) {
    const Index column = columns[entry];
    kept.indices[row * kept.k + entry] = column;
    kept.values[row * kept.k + entry] = x[column];
  }
}

// The values overwrite zeros that are still in L2, so each sector goes to memory once.
template <class T, class Index>
__global__ void expand_rows(Kept<T, Index> kept, T* dense) {
  await_previous_kernel();
  const int64_t row = warp_index();
  if (row >= kept.rows) return;
  T* const to = dense + row * kept.width;
  for (int column = lane_index(); column < kept.width; column += kWarpLanes) to[column] = T{};
  __syncwarp();
#pragma unroll 1
  for (int64_t entry = row * kept.k + lane_index(); entry < (row + 1) * kept.k; entry += kWarpLanes)
    to[kept.column(entry)] = kept.values[entry];
}

template <class T, class Index>
__global__ void sample_rows(const T* dense, Kept<T, Index> kept) {
  await_previous_kernel();
  const int64_t row = warp_index();
  if (row >= kept.rows) return;
#pragma unroll 1
  for (int64_t entry = row * kept.k + lane_index(); entry < (row + 1) * kept.k; entry += kWarpLanes)
    kept.values[entry] = dense[row * kept.width + kept.column(entry)];
}

}  // namespace

void select_cuda(const Context& context, const void* dense, const Cbsr& cbsr) {
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    constexpr int kFew = sizeof(Index) == 1 ? 4 : 16, kMany = 2 * kFew;
    const int per_lane = ceil_div(kept.width, kWarpLanes);
    auto kernel = per_lane <= kFew ? select_rows<T, Index, kFew> : select_rows<T, Index, kMany>;
    if constexpr (sizeof(Index) > 1) kernel = per_lane <= kMany ? kernel : select_rows<T, Index, 0>;
    launch(context, kernel, grid_of_warps(kept.rows, kThreads), static_cast<const T*>(dense), kept);
  });
}

void expand_cuda(const Context& context, const Cbsr& cbsr, void* dense) {
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    launch(context, expand_rows<T, Index>, grid_of_warps(kept.rows, kThreads), kept, static_cast<T*>(dense));
  });
}

void sample_cuda(const Context& context, const void* dense, const Cbsr& cbsr) {
  with_kept(cbsr, [&]<class T, class Index>(Kept<T, Index> kept) {
    launch(context, sample_rows<T, Index>, grid_of_warps(kept.rows, kThreads), static_cast<const T*>(dense), kept);
  });
}

}  // namespace gcnrt::maxk
