// NVRTC has no standard library and no host. This file stands in for the headers of both, with the few names that
// device code needs. gcnrt/mx/nvrtc.py lists those headers.
#pragma once

#include "common/ptx.cuh"

#define FLT_MAX 3.40282347e+38f
#define DBL_MAX 1.7976931348623157e+308
#define M_LOG2E 1.4426950408889634074
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

namespace std {

using ::abs;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;

template <bool kIsFirst, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool kIsFirst, class A, class B>
using conditional_t = typename conditional<kIsFirst, A, B>::type;

template <class T>
struct optional {};

}  // namespace std

namespace gcnrt {

// Plans name these, and kernels never use them.
struct Context;
template <class T>
class Buffer {};

// As in launch.cuh.
inline constexpr unsigned kWholeWarp = 0xffffffff;
__device__ inline int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

}  // namespace gcnrt
