// The main loop with Hopper's instructions: TMA, wgmma, and registers lent by the loaders.
#include "common/wgmma.cuh"
#include "kernels/gemm/main_loop.cuh"
#include "kernels/gemm/tma_copier.cuh"

namespace gcnrt::dense {

struct WgmmaEngine {
  static constexpr bool kPortable = false;
  using Copier = TmaCopier;

  // A thread starts with this many registers, which leaves room for a block of pack_right to wait beside this kernel.
  // The three warpgroups then share them out unevenly.
  static constexpr int kRegisters = 160;
  __device__ static void become_loader() { asm volatile("setmaxnreg.dec.sync.aligned.u32 64;"); }
  __device__ static void become_multiplier() { asm volatile("setmaxnreg.inc.sync.aligned.u32 208;"); }

  // The next step must not be read before this wait: ptxas 13.0 then reuses registers that wgmma is still reading.
  template <class F, int kWidth, bool kAdds>
  __device__ __forceinline__ static void multiply(float (&sums)[kWidth / 2], Fragments<F>& left,
                                                  const std::byte* right) {
    constexpr int kEach = lesser(kWidth, wgmma::kWidestInstruction);
    const uint64_t cores =
        wgmma::start(ptx::shared_address(right)) | wgmma::strides(kCoreBytes, Packed<F>::kOctetBytes);
    __syncwarp();
    wgmma::pin(left.words);
    wgmma::pin(sums);
    wgmma::begin();
    for_each_term_pair<F>([&](int left_term, int right_term, bool is_first) {
#pragma unroll
      for (int slice = 0; slice < Fragments<F>::kSlices; ++slice) {
#pragma unroll
        for (int column = 0; column < kWidth; column += kEach) {
          const int offset = column * Packed<F>::kColumnBytes + Packed<F>::core_offset(right_term, 2 * slice);
          wgmma::multiply<kEach, input_of(F::kForm)>(sums + column / 2, left.words[left_term][slice],
                                                     cores + offset / kPackBytes, kAdds || !is_first || slice > 0);
        }
      }
    });
    wgmma::end();
    wgmma::pin(sums);
  }
};

void run_main_loop_sm90a(const Context& context, const Job& job) { run_main_loop<WgmmaEngine>(context, job); }

}  // namespace gcnrt::dense
