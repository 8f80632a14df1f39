// Copies, scans and sorts on either device: CUB on the GPU. Plans are built from these and `for_each`.
#pragma once

#include <vector>

#include "common/context.h"

namespace gcnrt {

void clear_bytes(const Context& context, void* memory, int64_t bytes);

// Between the host and the context's device, either way. Returns when the copy is done.
void copy_bytes(const Context& context, void* to, const void* from, int64_t bytes);

// sums[i] = values[0] + ... + values[i - 1]. The two may be the same array. For int and int64_t.
template <class T>
void exclusive_sum(const Context& context, const T* values, T* sums, int64_t count);

template <class Key>
struct SortedPairs {
  Buffer<Key> keys;
  Buffer<int> values;
};

// A stable sort by the lowest `bits` bits of the keys, read as unsigned. For int and uint64_t.
template <class Key>
SortedPairs<Key> sort_pairs(const Context& context, const Key* keys, const int* values, int count, int bits);

template <class T>
Buffer<T> zeros(const Context& context, int64_t count) {
  Buffer<T> buffer(context, count);
  clear_bytes(context, buffer.data(), buffer.bytes());
  return buffer;
}

template <class T>
std::vector<T> download(const Context& context, const Buffer<T>& buffer) {
  std::vector<T> values(buffer.size());
  copy_bytes(context, values.data(), buffer.data(), buffer.bytes());
  return values;
}

template <class T>
Buffer<T> upload(const Context& context, const std::vector<T>& values) {
  Buffer<T> buffer(context, values.size());
  copy_bytes(context, buffer.data(), values.data(), buffer.bytes());
  return buffer;
}

template <class T>
T last_of(const Context& context, const Buffer<T>& buffer) {
  return download(context, buffer.slice(buffer.size() - 1, 1))[0];
}

namespace gpu {

void clear_bytes(const Context& context, void* memory, int64_t bytes);
void copy_bytes(const Context& context, void* to, const void* from, int64_t bytes);
template <class T>
void exclusive_sum(const Context& context, const T* values, T* sums, int64_t count);
template <class Key>
SortedPairs<Key> sort_pairs(const Context& context, const Key* keys, const int* values, int count, int bits);

}  // namespace gpu
}  // namespace gcnrt
