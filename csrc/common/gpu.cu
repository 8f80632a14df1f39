#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <vector>

#include "common/arrays.h"
#include "common/gpu.h"
#include "common/launch.cuh"

namespace gcnrt::gpu {
namespace {

constexpr int kNewestCompiled = std::max({__CUDA_ARCH_LIST__}) / 10;

class Event {
 public:
  explicit Event(unsigned flags = cudaEventDefault) { check(cudaEventCreateWithFlags(&event_, flags)); }
  Event(const Event&) = delete;
  ~Event() { cudaEventDestroy(event_); }
  operator cudaEvent_t() const { return event_; }

 private:
  cudaEvent_t event_{};
};

Device read_description(int index) {
  const auto attribute = [index](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, index));
    return value;
  };
  const double transfers_per_us = 2e-3 * attribute(cudaDevAttrMemoryClockRate);
  return {.is_gpu = true,
          .capability = running_capability(10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                                           attribute(cudaDevAttrComputeCapabilityMinor)),
          .processors = attribute(cudaDevAttrMultiProcessorCount),
          .threads_per_processor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
          .cycles_per_us = 1e-3 * attribute(cudaDevAttrClockRate),
          .memory_bytes_per_us = transfers_per_us * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .l2_bytes = attribute(cudaDevAttrL2CacheSize),
          .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
}

__global__ void hold_stream(int64_t cycles) {
  for (const int64_t start = clock64(); clock64() - start < cycles;) {
  }
}

std::atomic<int*> bad_index_memory = nullptr;

}  // namespace

const Device& describe(int device) {
  static const std::vector<Device> all = [] {
    int count = 0;
    check(cudaGetDeviceCount(&count));
    std::vector<Device> devices;
    for (int index = 0; index < count; ++index) devices.push_back(read_description(index));
    return devices;
  }();
  const Device& found = all.at(device);
  require<RuntimeError>(found.capability >= kTuring, "GPU ", device, " has compute capability ",
                        found.capability / 10.0, ", but gcnrt needs 7.5 (Turing) or later");
  return found;
}

int running_capability(int capability) {
  return kNewestCompiled < kAmpere ? std::min(capability, kNewestCompiled) : capability;
}

bool runs_hopper_code(int device) { return describe(device).capability >= 90 && kNewestCompiled >= 90; }

uint64_t recording_id(void* stream) {
  if (stream == nullptr) return 0;  // The default stream cannot record.
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  check(cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(stream), &status, &id));
  return status == cudaStreamCaptureStatusNone ? 0 : id + 1;
}

void order_streams(int device, void* waiter, void* signaller) noexcept {
  int current = device;
  try {
    check(cudaGetDevice(&current));
    if (current != device) check(cudaSetDevice(device));
    if (recording_id(waiter) == recording_id(signaller)) {
      const Event done(cudaEventDisableTiming);
      check(cudaEventRecord(done, static_cast<cudaStream_t>(signaller)));
      check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), done));
    }
  } catch (const RuntimeError&) {
    // The stream or the runtime is gone, and with it the work to wait for.
  }
  if (current != device) cudaSetDevice(current);
}

double time_us(const Context& context, int repeats, const std::function<void()>& launch) {
  constexpr int64_t kCyclesToQueueOneCall = 40'000;
  constexpr int kLongerHold = 4;
  const Event start, stop;
  float milliseconds = 0;
  for (const int hold : {1, kLongerHold}) {
    // The host queues the calls behind this, so that its own cost is not timed.
    hold_stream<<<1, 1, 0, stream_of(context)>>>(hold * repeats * kCyclesToQueueOneCall);
    check(cudaEventRecord(start, stream_of(context)));
    const auto began = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat) launch();
    const std::chrono::duration<float, std::milli> queueing = std::chrono::steady_clock::now() - began;
    check(cudaEventRecord(stop, stream_of(context)));
    const bool was_late = cudaEventQuery(start) == cudaSuccess;
    if (!was_late) cudaGetLastError();  // Not being ready is no error.
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    if (!was_late || milliseconds > queueing.count()) break;  // Otherwise the GPU may have waited for a slow host.
  }
  return 1e3 * milliseconds / repeats;
}

unsigned* zeroed_counters(const Context& context, int64_t count) {
  struct Pool {
    uint64_t recording = 0;
    Buffer<unsigned> counters;
  };
  static std::mutex mutex;
  static auto& pools = *new std::map<std::pair<int, void*>, Pool>;  // Never freed: the allocator dies first at exit.
  // Another thread may replace the stream's pool before this one has launched.
  thread_local auto& in_use = *new Buffer<unsigned>;

  const std::lock_guard lock(mutex);
  Pool& pool = pools[{context.device, context.stream}];
  // A recording gets counters from its own memory, and clears them each time it is replayed.
  if (pool.recording != context.recording || pool.counters.size() < count) {
    pool = {context.recording, zeros<unsigned>(context, std::max<int64_t>(2 * count, 1 << 14))};
  }
  in_use = pool.counters;
  return in_use.data();
}

int* bad_index_flag() {
  static std::once_flag once;
  std::call_once(once, [] {
    auto mode = cudaStreamCaptureModeRelaxed;  // The first use is while a stream records, which forbids this otherwise.
    int* memory = nullptr;
    check(cudaThreadExchangeStreamCaptureMode(&mode));
    const cudaError_t status = cudaHostAlloc(&memory, sizeof(int), cudaHostAllocMapped | cudaHostAllocPortable);
    check(cudaThreadExchangeStreamCaptureMode(&mode));
    check(status);
    *memory = 0;
    bad_index_memory = memory;
  });
  return bad_index_memory;
}

bool take_bad_index_flag() {
  int* const flag = bad_index_memory;
  return flag != nullptr && __atomic_exchange_n(flag, 0, __ATOMIC_RELAXED) != 0;
}

}  // namespace gcnrt::gpu
