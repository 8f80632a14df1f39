// The one template of every scaled GEMM. NVRTC compiles it for a Variant: see `source_of` in analyzer/mx.h.
#pragma once

#include "kernels/mx/kernel/epilogue.cuh"

namespace gcnrt::mx {

template <bool kIntegers>
struct SumOf {
  using Type = float;
};

template <>
struct SumOf<true> {
  using Type = int;
};

// One warp's rows of one tile. Scales that change along the inner dimension are applied in the main loop, whenever a
// group's sums are promoted to the totals. The others wait for the epilogue. emulation.cpp does the same arithmetic.
template <Variant kVariant>
class WarpTile {
  static constexpr Format kA = kVariant.formats.a, kB = kVariant.formats.b;
  static constexpr int kPromotion = kVariant.method.promotion;
  static constexpr int kSlabs = kVariant.tiling.columns / kSlabColumns, kSlices = kStepDepth / kSliceDepth;
  static constexpr bool kIntegers = kA.element == Element::kInt8 && kB.element == Element::kInt8;
  using Sum = typename SumOf<kIntegers>::Type;
  using Total = typename SumOf<kIntegers && kPromotion == 0>::Type;

 public:
  using Cores = Multiplier<kVariant.tiling.instruction, kA.element, kB.element>;

  __device__ WarpTile(const Arguments& arguments, int first_row)
      : arguments_(arguments), row_(first_row + threadIdx.x % kWarpLanes / 4) {
#pragma unroll
    for (int half = 0; half < 2; ++half)
      row_scales_[half] = kVariant.formats.a.varies_along_rows() ? 1 : a_scale(half, 0);
  }

  __device__ void add_step(const Stages<kVariant>& stages, int step) {
    if constexpr (kPromotion == 0) {
      Fragment a[kSlices];
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) a[slice] = stages.a(slice);
      multiply(totals_, a, stages.b(step, 0), 0);
    } else {
#pragma unroll 1
      for (int slice = 0; slice < kSlices; slice += kPromotion / kSliceDepth) add_group(stages, step, slice);
    }
  }

  __device__ void finish(const float4* terms) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      RowPart<kVariant> part;
      part.row = row_ + 8 * half;
#pragma unroll
      for (int pair = 0; pair < kSlabs * 8; ++pair) {
        const float4 term = terms[4 * pair + threadIdx.x % 4];
        const Total* const totals = totals_[pair / 8] + pair % 8 * 4 + 2 * half;
        part.values[pair / 8][pair % 8 * 2] = fmaf(totals[0], row_scales_[half] * term.x, term.z);
        part.values[pair / 8][pair % 8 * 2 + 1] = fmaf(totals[1], row_scales_[half] * term.y, term.w);
      }
      part.write(arguments_);
    }
  }

 private:
  __device__ float a_scale(int half, int depth) const {
    const Matrix& a = arguments_.a;
    return scale_at(kVariant.formats.a, a, min(row_ + 8 * half, a.rows - 1), min(depth, a.columns - 1));
  }

  template <int kSlabCount, int kSliceCount>
  __device__ static void multiply(Sum (&sums)[kSlabCount][kSlabSums], const Fragment (&a)[kSliceCount], uint32_t b,
                                  int first_slice) {
#pragma unroll
    for (int slab = 0; slab < kSlabCount; ++slab) Cores::settle(sums[slab]);
    Cores::begin();
#pragma unroll
    for (int i = 0; i < kSliceCount * kSlabCount; ++i) {
      const int slice = i / kSlabCount, slab = i % kSlabCount;
      Cores::add(sums[slab], a[slice], b + slab * kSlabColumns * kStepDepth, first_slice + slice,
                 kPromotion == 0 || slice > 0);
    }
    Cores::end();
#pragma unroll
    for (int slab = 0; slab < kSlabCount; ++slab) Cores::settle(sums[slab]);
  }

  __device__ void add_group(const Stages<kVariant>& stages, int step, int first_slice) {
    constexpr int kGroupSlices = kPromotion ? kPromotion / kSliceDepth : 1;
    const int depth = step * kStepDepth + first_slice * kSliceDepth;
    float of_a[2] = {1, 1};
    if constexpr (kA.varies_along_rows()) of_a[0] = a_scale(0, depth), of_a[1] = a_scale(1, depth);
    const float2* const b_scales = reinterpret_cast<const float2*>(stages.b_scales(step, first_slice));
    Fragment a[kGroupSlices];
#pragma unroll
    for (int slice = 0; slice < kGroupSlices; ++slice) a[slice] = stages.a(first_slice + slice);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      multiply(sums_, a, stages.b(step, slab), first_slice);
#pragma unroll
      for (int i = 0; i < kSlabSums; ++i) {
        float2 of_b{1, 1};
        if constexpr (kB.scaling == Scaling::kBlock128) {
          of_b.x = of_b.y = b_scales[slab * kSlabColumns / 2].x;
        } else if constexpr (kB.varies_along_rows()) {
          of_b = b_scales[slab * kSlabColumns / 2 + i / 4 * 4 + threadIdx.x % 4];
        }
        totals_[slab][i] = fmaf(sums_[0][i], of_a[i / 2 % 2] * (i % 2 ? of_b.y : of_b.x), totals_[slab][i]);
      }
      Cores::settle(totals_[slab]);  // Or the promotion is put off, and the next slab needs registers of its own.
    }
  }

  const Arguments& arguments_;
  const int row_;  // The lane's first. Its second is eight further.
  float row_scales_[2];
  Sum sums_[1][kSlabSums] = {};  // Of one slab and one group.
  Total totals_[kSlabs][kSlabSums] = {};
};

template <Variant kVariant>
__device__ void gemm(const Arguments& arguments) {
  using Cores = typename WarpTile<kVariant>::Cores;
  extern __shared__ __align__(1024) char shared[];
  Stages<kVariant> stages(arguments, shared);
  await_previous_kernel();
  stages.start();
  Cores::publish();
  __syncthreads();
#pragma unroll 1
  for (int index = blockIdx.x; index < stages.tiles; index += gridDim.x) {
    WarpTile<kVariant> tile(arguments, stages.first_row(index));
#pragma unroll 1
    for (int step = 0; step < stages.steps; ++step) {
      stages.template advance<Cores>();
      tile.add_step(stages, step);
    }
    tile.finish(stages.terms());
  }
}

}  // namespace gcnrt::mx
