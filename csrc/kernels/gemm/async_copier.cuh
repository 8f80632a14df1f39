// Fills stages on every GPU from Ampere on. Each thread of the loading warpgroup copies 16 bytes at a time.
#pragma once

#include "common/ptx.cuh"
#include "kernels/gemm/lines.h"

namespace gcnrt::dense {

struct AsyncCopier {
  static constexpr int kThreads = kGroupThreads, kArrivals = kThreads;

  explicit AsyncCopier(const Job&) {}

  __device__ void prepare(const Job&) const {}

  __device__ void copy_window(const Job& job, Side side, Corner corner, std::byte* to, ptx::Barrier&) const {
    const Box box = box_of(job, side);
    const unsigned packs = box.pitch / kPackBytes;
    const int first_line = corner.line >> job.log_classes;
    const int64_t first_byte = int64_t{corner.element} * element_bytes(job.gemm.form);
    const unsigned inverse = UINT16_MAX / packs + 1;  // Exact for the thousand or so packs of a box.
#pragma unroll 1
    for (int index = 0; index < 1 << job.log_classes; ++index, to += box.bytes()) {
      const LineClass lines = line_class(job, side, index);
      const uint64_t from = lines.address + first_line * lines.stride + first_byte;
      const int real_lines = lines.lines - first_line,
                real_bytes = lesser<int64_t>(lines.bytes - first_byte, box.pitch);
#pragma unroll 3
      for (unsigned pack = threadIdx.x; pack < box.lines * packs; pack += kThreads) {
        const int line = pack * inverse >> 16, offset = pack * kPackBytes - line * box.pitch;
        const int bytes = line < real_lines ? max(min(real_bytes - offset, kPackBytes), 0) : 0;
        ptx::copy_async_or_zeros<true>(ptx::shared_address(to + pack * kPackBytes), from + line * lines.stride + offset,
                                       bytes);
      }
    }
  }

  __device__ void copy(const std::byte* from, int bytes, std::byte* to, ptx::Barrier&) const {
    for (int offset = threadIdx.x * kPackBytes; offset < bytes; offset += kThreads * kPackBytes)
      ptx::copy_async<kPackBytes>(to + offset, from + offset);
  }

  __device__ void arrive(ptx::Barrier& landed) const { landed.arrive_after_copies(); }
  __device__ void finish() const { ptx::wait_for_copies(); }
};

}  // namespace gcnrt::dense
