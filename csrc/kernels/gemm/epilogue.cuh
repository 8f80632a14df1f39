// From a thread's sums to memory: the epilogue, and a second try for sums that are not finite.
#pragma once

#include "common/epilogue.h"
#include "common/launch.cuh"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/packed.cuh"

namespace gcnrt::dense {

// A thread holds two rows. In each span of columns it holds one pack's worth, from `column` on.
struct Share {
  int rows[2], column, slice;
};

template <class T, int kCount>
struct alignas(kPackBytes) Aligned {
  T values[kCount];
};

__device__ inline float scale_of(const Gemm& gemm, int row) {
  const void* const scales = gemm.epilogue.row_scale;
  return scales && row < gemm.rows ? static_cast<const float*>(scales)[row] : 1.f;
}

template <class T, bool kAffine = false>
__device__ T finished(const Gemm& gemm, float sum, int row, int column) {
  return Finish<T, kAffine, T>{gemm.epilogue}(sum, scale_of(gemm, row), row * gemm.out_row_stride + column, column);
}

__device__ inline float* partial_row(const Job& job, int slice, int row) {
  return job.partial + (int64_t{slice} * job.gemm.rows + row) * job.partial_columns;
}

template <class F, int kWidth>
__device__ __forceinline__ float sum_at(const float (&sums)[kWidth / 2], int span, int lower, int element) {
  return sums[span * Packed<F>::kSpan / 2 + element / 2 * 4 + lower * 2 + element % 2] * F::kSumScale;
}

template <class F, int kWidth>
__device__ __forceinline__ void store_partial(const Job& job, const Share& share, const float (&sums)[kWidth / 2]) {
  constexpr int kSpan = Packed<F>::kSpan, kRun = kPackElements<F>;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    if (share.rows[lower] >= job.gemm.rows) continue;
    float* to = partial_row(job, share.slice, share.rows[lower]) + share.column;
#pragma unroll
    for (int span = 0; span < kWidth / kSpan; ++span) {
      Aligned<float, kRun> run;
#pragma unroll
      for (int element = 0; element < kRun; ++element)
        run.values[element] = sum_at<F, kWidth>(sums, span, lower, element);
      if (share.column + span * kSpan < job.partial_columns)
        *reinterpret_cast<Aligned<float, kRun>*>(to + span * kSpan) = run;
    }
  }
}

// Every run is aligned, and so lies either inside the result or outside it. So few warps are resident that they must
// ask for the residual and the mask of kAtOnce spans before they wait for any.
template <class F, int kWidth, bool kAffine>
__device__ __forceinline__ void store_runs(const Gemm& gemm, const Share& share, const float (&sums)[kWidth / 2]) {
  using T = typename F::Element;
  constexpr int kSpan = Packed<F>::kSpan, kRun = kPackElements<F>,
                kAtOnce = kAffine ? 1 : lesser(kWidth / kSpan, kWidth > 128 ? 2 : 16 / kRun);
  const Finish<T, kAffine, T> finish{gemm.epilogue};
  const float scales[2] = {scale_of(gemm, share.rows[0]), scale_of(gemm, share.rows[1])};
  T* const out = static_cast<T*>(gemm.out) + share.column;
  T* const rows[2] = {out + share.rows[0] * gemm.out_row_stride, out + share.rows[1] * gemm.out_row_stride};
  typename Finish<T, kAffine, T>::template Terms<kRun> terms[kAtOnce][2];
#pragma unroll
  for (int span = 0; span < kWidth / kSpan; ++span) {
    if (share.column + span * kSpan >= gemm.columns) break;
    if (span % kAtOnce == 0) {
#pragma unroll
      for (int ahead = 0; ahead < kAtOnce; ++ahead) {
        const int wanted = share.column + (span + ahead) * kSpan;
        const int column = ahead == 0 ? wanted : min(wanted, gemm.columns - kRun);
        const auto bias = finish.template load_bias<kRun>(column);
#pragma unroll
        for (int lower = 0; lower < 2; ++lower) {
          const int row = min(share.rows[lower], gemm.rows - 1);
          terms[ahead][lower] = finish.template load<kRun>(row * gemm.out_row_stride + column, bias);
        }
      }
    }
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      float run[kRun];
#pragma unroll
      for (int element = 0; element < kRun; ++element) run[element] = sum_at<F, kWidth>(sums, span, lower, element);
      finish(run, scales[lower], terms[span % kAtOnce][lower]);
      if (share.rows[lower] < gemm.rows) Pack<T, kRun>::of(run).store(rows[lower] + span * kSpan);
    }
  }
}

// Rows that start anywhere are stored an element at a time. The warp first turns them round in shared memory, so that
// each store fills whole sectors of one row.
template <class F, int kWidth, bool kAffine>
__device__ __forceinline__ void store_ragged(const Job& job, const Share& share, const float (&sums)[kWidth / 2],
                                             float* turning) {
  using T = typename F::Element;
  constexpr int kSpan = Packed<F>::kSpan, kRun = kPackElements<F>, kAtOnce = lesser(kWidth, kWarpLanes);
  const Gemm& gemm = job.gemm;
  const Finish<T, kAffine, T> finish{gemm.epilogue};
  const int lane = threadIdx.x % kWarpLanes, first_column = __shfl_sync(kWholeWarp, share.column, 0);
  const int64_t stride = gemm.out_row_stride << job.log_classes;  // The eight rows are of one class.
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const float scale = scale_of(gemm, share.rows[lower]);
    const int first_row = __shfl_sync(kWholeWarp, share.rows[lower], 0);
    const int rows = min(((gemm.rows - 1 - first_row) >> job.log_classes) + 1, 8);
#pragma unroll
    for (int first = 0; first < kWidth; first += kAtOnce) {
      if (first_column + first >= gemm.columns) break;
#pragma unroll
      for (int span = 0; span < kAtOnce / kSpan; ++span) {
        Aligned<float, kRun> run;
#pragma unroll
        for (int element = 0; element < kRun; ++element)
          run.values[element] = scale * sum_at<F, kWidth>(sums, first / kSpan + span, lower, element);
        *reinterpret_cast<Aligned<float, kRun>*>(turning + lane / 4 * kTurningPitch + span * kSpan + lane % 4 * kRun) =
            run;
      }
      __syncwarp();
      if (const int column = first_column + first + lane; lane < kAtOnce && column < gemm.columns) {
        const auto bias = finish.template load_bias<1>(column);
        const int64_t place = first_row * gemm.out_row_stride + column;
        T* to = static_cast<T*>(gemm.out) + first_row * gemm.out_row_stride + column;
        float values[8][1];
#pragma unroll
        for (int row = 0; row < 8; ++row) {
          values[row][0] = turning[row * kTurningPitch + lane];
          finish(values[row], 1.f, finish.template load<1>(row < rows ? place + row * stride : 0, bias));
        }
#pragma unroll
        for (int row = 0; row < 8; ++row, to += stride)
          if (row < rows) *to = narrow<T>(values[row][0]);
      }
      __syncwarp();
    }
  }
}

template <class F, int kWidth, bool kAffine>
__device__ __forceinline__ void store(const Job& job, const Share& share, const float (&sums)[kWidth / 2],
                                      float* turning) {
  if (job.partial) {
    store_partial<F, kWidth>(job, share, sums);
  } else if ((job.gemm.columns | job.gemm.out_row_stride) % kPackElements<F> == 0) {
    store_runs<F, kWidth, kAffine>(job.gemm, share, sums);
  } else {
    store_ragged<F, kWidth, kAffine>(job, share, sums, turning);
  }
}

template <int kCount>
__device__ __forceinline__ bool are_finite(const float (&sums)[kCount]) {
  float zeros[4] = {};
#pragma unroll
  for (int index = 0; index < kCount; ++index) zeros[index % 4] = fmaf(sums[index], 0.f, zeros[index % 4]);
  return zeros[0] + zeros[1] + zeros[2] + zeros[3] == 0;
}

// Splitting turns an infinity into NaN, and makes huge values overflow early. Whatever this thread has stored that is
// not finite, it computes again in plain float32. An activation may hide which those are, and then it computes all.
template <bool kAffine>
__device__ void repair(const Job& job, const Tile& tile, const Share& share) {
  constexpr int kSpan = Packed<SplitFloat32>::kSpan, kRun = kPackElements<SplitFloat32>;
  constexpr int kDepth = step_depth(Form::kFloat32);
  const Gemm& gemm = job.gemm;
  const int last = min(tile.last_step * kDepth, gemm.depth);
#pragma unroll 1
  for (int index = 0; index < group_width(tile.shape) / 2; ++index) {
    const int row = index % 2 ? share.rows[1] : share.rows[0];
    const int column = share.column + index / 2 / kRun * kSpan + index / 2 % kRun;
    if (row >= gemm.rows || column >= gemm.columns) continue;
    float& stored = job.partial ? partial_row(job, share.slice, row)[column]
                                : static_cast<float*>(gemm.out)[row * gemm.out_row_stride + column];
    if (isfinite(stored) && (kAffine || gemm.epilogue.activation == Activation::kNone)) continue;
    const float* left = static_cast<const float*>(gemm.left.data) + row * gemm.left.stride;
    const float* right = static_cast<const float*>(gemm.right.data) + column * gemm.right.stride;
    float sum = 0;
#pragma unroll 1
    for (int first = tile.first_step * kDepth; first < last && !isnan(sum); first += kDepth) {
      float of_step = 0;
#pragma unroll 4
      for (int depth = first; depth < min(first + kDepth, last); ++depth)
        of_step = fmaf(left[depth * gemm.left.depth_stride], right[depth * gemm.right.depth_stride], of_step);
      sum += of_step;
    }
    stored = job.partial ? sum : finished<float, kAffine>(gemm, sum, row, column);
  }
}

}  // namespace gcnrt::dense
