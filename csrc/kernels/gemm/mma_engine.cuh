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
          load_four_cores(&cores[term][chunk],
                          lines + octet * Packed<F>::kOctetBytes + Packed<F>::core_offset(term, chunk));
      }
      float* four = sums + 4 * octet;
      if constexpr (!kAdds) four[0] = four[1] = four[2] = four[3] = 0;
      for_each_term_pair<F>([&](int left_term, int right_term, bool) {
#pragma unroll
        for (int slice = 0; slice < Fragments<F>::kSlices; ++slice)
          multiply_add<F::kForm>(four, left.words[left_term][slice], &cores[right_term][2 * slice]);
      });
    }
  }

 private:
  // Each lane names one line, and receives its own word of each core matrix.
  __device__ __forceinline__ static void load_four_cores(uint32_t* words, uint32_t line) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(line)
                 : "memory");
  }

  template <Form kForm>
  __device__ __forceinline__ static void multiply_add(float* sums, const uint32_t (&a)[4], const uint32_t* b) {
#define GCNRT_MMA(shape, types)                                                                                    \
  asm("mma.sync.aligned." shape ".row.col.f32." types ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (kForm == Form::kTf32) {
      GCNRT_MMA("m16n8k8", "tf32.tf32");
    } else if constexpr (kForm == Form::kFloat16) {
      GCNRT_MMA("m16n8k16", "f16.f16");
    } else {
      GCNRT_MMA("m16n8k16", "bf16.bf16");
    }
#undef GCNRT_MMA
  }
};

}  // namespace gcnrt::dense
