// One launch sums several regions, and each one's last block writes to host memory. So there is no allocation, memset,
// copy or event, each of which would cost more than the sum of a small graph.
#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <thread>

#include "common/arrival.cuh"
#include "common/launch.cuh"
#include "graph/checksum.h"

namespace gcnrt {
namespace {

constexpr int kThreads = 256, kLoadsInFlight = 4;
constexpr int kBlocksPerProcessor = 4;  // 64 KiB in flight on each, which covers the latency of memory.
constexpr int kMostRegions = 32;        // In one launch.

struct Task {
  Region region;
  uint64_t* result;
  int first_block, blocks;
};

struct Tasks {
  Task each[kMostRegions];
};

// Zero between kernels.
struct Progress {
  unsigned long long sum;
  unsigned arrivals;
};

// The whole block calls this, and its first thread gets the sum.
__device__ uint64_t sum_over_block(uint64_t value) {
  __shared__ uint64_t of_warps[kThreads / kWarpLanes];
  for (int distance = 1; distance < kWarpLanes; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  if (threadIdx.x % kWarpLanes == 0) of_warps[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  for (int warp = 1; threadIdx.x == 0 && warp < kThreads / kWarpLanes; ++warp) value += of_warps[warp];
  return value;
}

__device__ uint64_t sum_own_terms(Region region, int block, int blocks) {
  const auto* const pairs = reinterpret_cast<const WordPair*>(region.data);
  const int64_t count = region.bytes / kPackBytes, stride = int64_t{blocks} * kThreads;
  int64_t position = int64_t{block} * kThreads + threadIdx.x;
  uint64_t sum = position == 0 ? checksum_tail(region) : 0;
  for (; position < count; position += kLoadsInFlight * stride) {
    WordPair words[kLoadsInFlight];
#pragma unroll
    for (int load = 0; load < kLoadsInFlight; ++load) words[load] = pairs[lesser(position + load * stride, count - 1)];
#pragma unroll
    for (int load = 0; load < kLoadsInFlight; ++load) {
      const int64_t at = position + load * stride;
      sum += checksum_term(words[load], at) * (at < count);
    }
  }
  return sum;
}

__global__ void __launch_bounds__(kThreads, kBlocksPerProcessor)
    sum_checksums(const __grid_constant__ Tasks tasks, Progress* progresses) {
  int number = 0;
  while (int(blockIdx.x) >= tasks.each[number].first_block + tasks.each[number].blocks) ++number;
  const Task& task = tasks.each[number];
  await_previous_kernel();
  uint64_t sum = sum_over_block(sum_own_terms(task.region, blockIdx.x - task.first_block, task.blocks));
  if (threadIdx.x != 0) return;
  if (task.blocks > 1) {
    Progress& progress = progresses[number];
    atomicAdd(&progress.sum, sum);
    if (!is_last_to_arrive(&progress.arrivals, task.blocks)) return;
    acquire_others_writes();
    sum = atomicExch(&progress.sum, 0);
  }
  *static_cast<volatile uint64_t*>(task.result) = finished_checksum(sum);
}

// Allocating and querying would otherwise break a CUDA graph that another thread is recording.
template <class Call>
cudaError_t beside_recordings(const Call& call) {
  auto mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode));
  const cudaError_t status = call();
  cudaThreadExchangeStreamCaptureMode(&mode);
  return status;
}

uint64_t contents_of(const Mailbox& mailbox) { return __atomic_load_n(mailbox.word, __ATOMIC_ACQUIRE); }

// An empty one. One that was dropped unread is free only once its kernel has written to it.
Mailbox* take_mailbox() {
  constexpr size_t kWordsInPage = 512;
  static std::mutex mutex;
  static auto& all = *new std::deque<Mailbox>;  // Never freed: a checksum may outlive static objects.
  static size_t next = 0;

  const std::lock_guard lock(mutex);
  size_t tried = 0;
  while (tried < all.size() && (all[next].is_taken || contents_of(all[next]) == 0)) {
    next = (next + 1) % all.size();
    ++tried;
  }
  if (tried == all.size()) {
    const size_t count = std::max(kWordsInPage, all.size());
    uint64_t* words = nullptr;
    check(beside_recordings(
        [&] { return cudaHostAlloc(&words, count * sizeof(uint64_t), cudaHostAllocMapped | cudaHostAllocPortable); }));
    std::fill_n(words, count, finished_checksum(0));
    next = all.size();
    for (size_t at = 0; at < count; ++at) all.emplace_back().word = words + at;
  }
  Mailbox& mailbox = all[next];
  mailbox.is_taken = true;
  __atomic_store_n(mailbox.word, 0, __ATOMIC_SEQ_CST);
  return &mailbox;
}

// Throws if the stream has failed, after which nothing would ever be written.
bool is_stream_idle(const Checksum& checksum) {
  int current = 0;
  check(cudaGetDevice(&current));
  if (current != checksum.device) check(cudaSetDevice(checksum.device));
  const cudaError_t status =
      beside_recordings([&] { return cudaStreamQuery(static_cast<cudaStream_t>(checksum.stream)); });
  if (current != checksum.device) cudaSetDevice(current);
  if (status == cudaErrorNotReady) {
    cudaGetLastError();  // Not being ready is no error.
    return false;
  }
  check(status);
  return true;
}

}  // namespace

std::vector<Checksum> queue_checksums_cuda(const Context& context, std::span<const Region> regions) {
  require<RuntimeError>(context.recording == 0, "a tensor's checksum cannot be read while a CUDA graph is recorded");
  const int most_blocks = kBlocksPerProcessor * gpu::describe(context.device).processors;
  auto* const progresses =
      reinterpret_cast<Progress*>(gpu::zeroed_counters(context, kMostRegions * sizeof(Progress) / sizeof(unsigned)));
  std::vector<Checksum> checksums(regions.size());
  for (size_t first = 0; first < regions.size(); first += kMostRegions) {
    Tasks tasks{};
    int all_blocks = 0;
    for (size_t at = first; at < std::min(first + kMostRegions, regions.size()); ++at) {
      Checksum& checksum = checksums[at];
      checksum.mailbox.reset(take_mailbox());
      checksum.device = context.device;
      checksum.stream = context.stream;
      const int64_t wanted = ceil_div(regions[at].bytes, kThreads * kLoadsInFlight * kPackBytes);
      const int blocks = std::clamp<int64_t>(wanted, 1, most_blocks);
      tasks.each[at - first] = {regions[at], checksum.mailbox->word, all_blocks, blocks};
      all_blocks += blocks;
    }
    launch(context, sum_checksums, Grid{all_blocks, kThreads}, tasks, progresses);
  }
  return checksums;
}

uint64_t read_checksum_cuda(const Checksum& checksum) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBetweenQueries(2);
  const Mailbox& mailbox = *checksum.mailbox;
  for (auto query_at = Clock::now() + kBetweenQueries; contents_of(mailbox) == 0;) {
    if (Clock::now() < query_at) continue;
    require<RuntimeError>(!is_stream_idle(checksum) || contents_of(mailbox) != 0,
                          "the GPU finished its work without delivering a tensor's checksum");
    std::this_thread::yield();
    query_at = Clock::now() + kBetweenQueries;
  }
  return contents_of(mailbox);
}

}  // namespace gcnrt
