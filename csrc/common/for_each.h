// One loop body for both devices, so that CI tests the very code that builds plans on the GPU.
// Include this only in *_hd.cpp and CUDA files.
#pragma once

#include "common/arrays.h"
#include "common/parallel.h"

#ifdef __CUDACC__
#include "common/launch.cuh"
#endif

namespace gcnrt {

#ifdef __CUDACC__
template <class Body>
__global__ void for_each_kernel(int64_t count, Body body) {
  await_previous_kernel();
  if (thread_index() < count) body(thread_index());
}
#endif

// Calls body(i) for each i below `count`, in any order and in parallel.
template <class Body>
void for_each(const Context& context, int64_t count, const Body& body) {
#ifdef __CUDACC__
  constexpr int kThreads = 256;
  if (context.on_gpu())
    return launch(context, for_each_kernel<Body>, {ceil_div(count, kThreads), kThreads}, count, body);
#endif
  parallel_ranges(context, count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

// The array of element(i).
template <class T, class Element>
Buffer<T> tabulate(const Context& context, int64_t count, const Element& element) {
  const Buffer<T> buffer(context, count);
  T* const elements = buffer.data();
  for_each(context, count, [=] GCNRT_HD(int64_t i) { elements[i] = element(i); });
  return buffer;
}

// Where each of `count` items starts if item i has size(i), and then the total.
template <class T, class Size>
Buffer<T> offsets_of(const Context& context, int64_t count, const Size& size) {
  const auto offsets =
      tabulate<T>(context, count + 1, [=] GCNRT_HD(int64_t i) { return i < count ? T(size(i)) : T(0); });
  exclusive_sum(context, offsets.data(), offsets.data(), offsets.size());
  return offsets;
}

// The items whose size is not zero, given the offsets of items of size zero or one. Synchronises.
Buffer<int> selected(const Context& context, const Buffer<int>& offsets);

}  // namespace gcnrt
