// The main loop's instructions on every GPU from Ampere on.
#pragma once

#include "kernels/gemm/async_copier.cuh"
#include "kernels/gemm/packed.cuh"

namespace gcnrt::dense {

struct MmaEngine {
  static constexpr bool kPortable = true;
  static constexpr int kRegisters = 168;  // All that there are.
  using Copier = AsyncCopier;

  __device__ static void become_loader() {}
  __device__ static void become_multiplier() {}

  template <class F, int kWidth, bool kAdds>
  __device__ __forceinline__ static void multiply(float (&sums)[kWidth / 2], const Fragments<F>& left,
                                                  const std::byte* right) {
    const uint32_t lines = ptx::shared_address(right) + threadIdx.x % kWarpLanes * kPackBytes;
#pragma unroll
    for (int octet = 0; octet < kWidth / kCoreColumns; ++octet) {
      uint32_t cores[F::kTerms][F::kChunks];
#pragma unroll
      for (int term = 0; term < F::kTerms; ++term) {
#pragma unroll
        for (int chunk = 0; chunk < F::kChunks; chunk += 4)
          ptx::load_matrices(&cores[term][chunk],
                             lines + octet * Packed<F>::kOctetBytes + Packed<F>::core_offset(term, chunk));
      }
      float* four = sums + 4 * octet;
      if constexpr (!kAdds) four[0] = four[1] = four[2] = four[3] = 0;
      for_each_term_pair<F>([&](int left_term, int right_term, bool) {
#pragma unroll
        for (int slice = 0; slice < Fragments<F>::kSlices; ++slice)
          ptx::multiply_add<input_of(F::kForm)>(four, left.words[left_term][slice], &cores[right_term][2 * slice]);
      });
    }
  }
};

}  // namespace gcnrt::dense
