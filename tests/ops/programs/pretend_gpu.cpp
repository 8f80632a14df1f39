// Runs generated networks on the CPU. Each thread of a block is a coroutine, and the few instructions that the portable
// kernel needs are written out from PTX's manual. test_networks.py appends the networks.
#include <math.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "common/scalar.h"

#define __device__
#define __forceinline__ inline
#define GCNRT_WGMMA_ENGINE 0

using std::max, std::min;
struct Index {
  unsigned x, y;
} threadIdx, blockIdx, gridDim, blockDim;
struct float4 {
  float x, y, z, w;
};
inline constexpr unsigned kWholeWarp = ~0u;
alignas(128) uint8_t shared[1 << 18];
ucontext_t scheduler, threads[512];

void yield() { swapcontext(&threads[threadIdx.x], &scheduler); }

struct Meeting {
  int arrived = 0, round = 0;

  void meet(int count) {
    const int mine = round;
    if (++arrived == count) arrived = 0, ++round;
    while (round == mine) yield();
  }
} of_block, of_warps[16];

// Each lane gives a pointer to `read`, which may use all 32.
template <class T, class Read>
void exchange(const T& own, const Read& read) {
  static const T* given[512];
  given[threadIdx.x] = &own;
  of_warps[threadIdx.x / 32].meet(32), read(given + threadIdx.x / 32 * 32, int(threadIdx.x % 32));
  of_warps[threadIdx.x / 32].meet(32);
}

template <class T>
T __shfl_sync(unsigned, T value, int from) {
  T got = value;
  exchange(value, [&](const T** all, int) { got = from >= 0 && from < 32 ? *all[from] : value; });
  return got;
}
auto __shfl_xor_sync(unsigned mask, auto value, int bits) { return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits); }
auto __shfl_up_sync(unsigned mask, auto value, int by) { return __shfl_sync(mask, value, threadIdx.x % 32 - by); }
auto __shfl_down_sync(unsigned mask, auto value, int by) { return __shfl_sync(mask, value, threadIdx.x % 32 + by); }
void __syncwarp() { of_warps[threadIdx.x / 32].meet(32); }
void __syncthreads() { of_block.meet(blockDim.x); }
float __uint_as_float(uint32_t bits) { return gcnrt::reinterpret_bits<float>(bits); }
uint32_t __float_as_uint(float value) { return gcnrt::reinterpret_bits<uint32_t>(value); }
unsigned atomicInc(unsigned* counter, unsigned most) { return std::exchange(*counter, (*counter + 1) % (most + 1)); }

namespace gcnrt {
int64_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
void await_previous_kernel() {}

namespace ptx {
struct Barrier {
  short expected, arrived, phase;

  void init(int arrivals) { expected = arrivals, arrived = phase = 0; }
  void arrive() { arrived = (arrived + 1) % expected, phase ^= arrived == 0; }
  void arrive_after_copies() { arrive(); }
  void wait(int parity) {
    while (phase == parity) yield();
  }
};

enum class Input { kFloat16, kBFloat16 };
uint32_t shared_address(const uint8_t* pointer) { return pointer - shared; }
void publish_barriers() {}
void prefetch_to_l2(const void*) {}
float quotient(float dividend, float divisor) { return dividend / divisor; }
float reciprocal(float x) { return 1 / x; }
float at_least_zero(float x) { return x < 0 ? 0 : x; }
void set_bits_if(uint32_t& word, uint32_t bits, bool wanted) { word |= wanted ? bits : 0; }
void add_if(float& sum, float term, bool wanted) { sum = wanted ? sum + term : sum; }
void add_to_memory(float* sum, float term, bool wanted) {
  if (wanted) *sum += term;
}
auto hidden(auto* address) { return address; }
void settle(uint32_t&) {}
void wait_for_copies() {}

template <int kBytes>
void copy_async(void* to, const void* from) {
  memcpy(to, from, kBytes);
}

template <int kBytes, bool>
void read_words(uint32_t* words, const void* from) {
  if (uintptr_t(from) % kBytes != 0) abort();
  memcpy(words, from, kBytes);
}

template <int kBytes>
void write_words(void* to, const uint32_t* words, bool wanted) {
  if (wanted && uintptr_t(to) % kBytes != 0) abort();
  if (wanted) memcpy(to, words, kBytes);
}

void put_away(float* to, const float* four) { std::copy_n(four, 4, to); }
void take_back(float* four, const float* from) { std::copy_n(from, 4, four); }

uint32_t round_pair(float low, float high) { return narrow<BFloat16>(low).bits | narrow<BFloat16>(high).bits << 16; }
uint32_t round_half_pair(float low, float high) { return narrow<Half>(low).bits | narrow<Half>(high).bits << 16; }
uint32_t round_finite_pair(float low, float high) {
  const float most = widen(BFloat16{0x7f7f});
  return round_pair(std::clamp(low, -most, most), std::clamp(high, -most, most));
}

void load_matrices(uint32_t* words, uint32_t row) {
  exchange(row, [&](const uint32_t** rows, int lane) {
    for (int i = 0; i < 4; ++i) memcpy(words + i, shared + *rows[8 * i + lane / 4] + lane % 4 * 4, 4);
  });
}

// mma.m16n8k16, with exact products and one rounding.
template <Input kInput>
void multiply_add(float* sums, const uint32_t* a, const uint32_t* b) {
  using T = std::conditional_t<kInput == Input::kFloat16, Half, BFloat16>;
  struct Fragments {
    float a[8], b[4];
  } own;
  for (int i = 0; i < 8; ++i) own.a[i] = widen(reinterpret_cast<const T*>(a)[i]);
  for (int i = 0; i < 4; ++i) own.b[i] = widen(reinterpret_cast<const T*>(b)[i]);
  exchange(own, [&](const Fragments** all, int lane) {
    for (int i = 0; i < 4; ++i) {
      const int column = lane % 4 * 2 + i % 2;
      double sum = sums[i];
      for (int k = 0; k < 16; ++k)
        sum += double(all[lane / 4 * 4 + k % 8 / 2]->a[k / 8 * 4 + i / 2 * 2 + k % 2]) *
               all[column * 4 + k % 8 / 2]->b[k / 8 * 2 + k % 2];
      sums[i] = sum;
    }
  });
}
}  // namespace ptx
}  // namespace gcnrt

#include "kernels/edge_network/kernel.cuh"

using namespace gcnrt;
using namespace gcnrt::network;

void launch(unsigned blocks, unsigned count, std::function<void()> kernel) {
  static char stacks[512][1 << 16];
  static std::function<void()> running;
  static bool has_ended[512];
  running = kernel, gridDim = {blocks, 1}, blockDim.x = count;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned i = 0; i < count; ++i) {
      getcontext(&threads[i]), has_ended[i] = false;
      threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]}, threads[i].uc_link = &scheduler;
      makecontext(
          &threads[i], [] { running(), has_ended[threadIdx.x] = true; }, 0);
    }
    while (std::count(has_ended, has_ended + count, false) > 0) {
      for (threadIdx.x = 0; threadIdx.x < count; ++threadIdx.x) {
        if (!has_ended[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
      }
    }
  }
}

template <class Network>
void run(const typename Network::Tensors& tensors, const SortedEdges& edges, int blocks, int sums) {
  std::vector<uint8_t> packed(
      Network::kSteps * Network::kStepBytes + blocks * Network::kThreads * Network::kStashValues * 4, 0xff);
  launch(Network::kSteps, kHelperThreads,
         [&] { Network::pack(tensors, blockIdx.x, &packed[blockIdx.x * Network::kStepBytes]); });
  launch(blocks, Network::kThreads, [&] { run_tiles<Network>(tensors, edges, packed.data(), shared); });
  for (int sum = 0; sum < sums; ++sum)
    launch(2, kHelperThreads, [&] { Network::join(tensors, edges, blocks * Network::kThreads / kWarpLanes, sum); });
}
