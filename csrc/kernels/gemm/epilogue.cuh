// From a thread's sums to memory: the epilogue, and a second try for sums that are not finite.
#pragma once

#include "common/epilogue.h"
#include "common/launch.cuh"
#include "kernels/gemm/packed.cuh"
#include "kernels/gemm/product.h"

namespace gcnrt::dense {

// A thread holds two rows. In each span of columns it holds one pack's worth, from `column` on.
struct Share {
  int rows[2], column, slice;
};

template <class T, int kCount>
struct alignas(kPackBytes) Aligned {
  T values[kCount];
};

__device__ inline float scale_of(const Product& product, int row) {
  const void* const scales = product.epilogue.row_scale;
  return scales && row < product.rows ? static_cast<const float*>(scales)[row] : 1.f;
}

template <class T, bool kAffine = false>
__device__ T finished(const Product& product, float sum, int row, int column) {
  return Finish<T, kAffine, T>{product.epilogue}(sum, scale_of(product, row), row * product.out_row_stride + column,
                                                 column);
}

__device__ inline float* partial_row(const Job& job, int slice, int row) {
  return job.partial + (int64_t{slice} * job.product.rows + row) * job.partial_columns;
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
    if (share.rows[lower] >= job.product.rows) continue;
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
__device__ __forceinline__ void store_runs(const Product& product, const Share& share,
                                           const float (&sums)[kWidth / 2]) {
  using T = typename F::Element;
  constexpr int kSpan = Packed<F>::kSpan, kRun = kPackElements<F>,
                kAtOnce = kAffine ? 1 : lesser(kWidth / kSpan, kWidth > 128 ? 2 : 16 / kRun);
  const Finish<T, kAffine, T> finish{product.epilogue};
  const float scales[2] = {scale_of(product, share.rows[0]), scale_of(product, share.rows[1])};
  T* const out = static_cast<T*>(product.out) + share.column;
  T* const rows[2] = {out + share.rows[0] * product.out_row_stride, out + share.rows[1] * product.out_row_stride};
  typename Finish<T, kAffine, T>::template Terms<kRun> terms[kAtOnce][2];
#pragma unroll
  for (int span = 0; span < kWidth / kSpan; ++span) {
    if (share.column + span * kSpan >= product.columns) break;
    if (span % kAtOnce == 0) {
#pragma unroll
      for (int ahead = 0; ahead < kAtOnce; ++ahead) {
        const int wanted = share.column + (span + ahead) * kSpan;
        const int column = ahead == 0 ? wanted : min(wanted, product.columns - kRun);
        const auto bias = finish.template load_bias<kRun>(column);
#pragma unroll
        for (int lower = 0; lower < 2; ++lower) {
          const int row = min(share.rows[lower], product.rows - 1);
          terms[ahead][lower] = finish.template load<kRun>(row * product.out_row_stride + column, bias);
        }
      }
    }
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      float run[kRun];
#pragma unroll
      for (int element = 0; element < kRun; ++element) run[element] = sum_at<F, kWidth>(sums, span, lower, element);
      finish(run, scales[lower], terms[span % kAtOnce][lower]);
      if (share.rows[lower] < product.rows) Pack<T, kRun>::of(run).store(rows[lower] + span * kSpan);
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
  const Product& product = job.product;
  const Finish<T, kAffine, T> finish{product.epilogue};
  const int lane = threadIdx.x % kWarpLanes, first_column = __shfl_sync(kWholeWarp, share.column, 0);
  const int64_t stride = product.out_row_stride << job.log_classes;  // The eight rows are of one class.
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const float scale = scale_of(product, share.rows[lower]);
    const int first_row = __shfl_sync(kWholeWarp, share.rows[lower], 0);
    const int rows = min(((product.rows - 1 - first_row) >> job.log_classes) + 1, 8);
#pragma unroll
    for (int first = 0; first < kWidth; first += kAtOnce) {
      if (first_column + first >= product.columns) break;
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
      if (const int column = first_column + first + lane; lane < kAtOnce && column < product.columns) {
        const auto bias = finish.template load_bias<1>(column);
        const int64_t place = first_row * product.out_row_stride + column;
        T* to = static_cast<T*>(product.out) + first_row * product.out_row_stride + column;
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
  } else if ((job.product.columns | job.product.out_row_stride) % kPackElements<F> == 0) {
    store_runs<F, kWidth, kAffine>(job.product, share, sums);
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
  const Product& product = job.product;
  const int last = min(tile.last_step * kDepth, product.depth);
#pragma unroll 1
  for (int index = 0; index < group_width(tile.shape) / 2; ++index) {
    const int row = index % 2 ? share.rows[1] : share.rows[0];
    const int column = share.column + index / 2 / kRun * kSpan + index / 2 % kRun;
    if (row >= product.rows || column >= product.columns) continue;
    float& stored = job.partial ? partial_row(job, share.slice, row)[column]
                                : static_cast<float*>(product.out)[row * product.out_row_stride + column];
    if (isfinite(stored) && (kAffine || product.epilogue.activation == Activation::kNone)) continue;
    const float* left = static_cast<const float*>(product.left.data) + row * product.left.stride;
    const float* right = static_cast<const float*>(product.right.data) + column * product.right.stride;
    float sum = 0;
#pragma unroll 1
    for (int first = tile.first_step * kDepth; first < last && !isnan(sum); first += kDepth) {
      float of_step = 0;
#pragma unroll 4
      for (int depth = first; depth < min(first + kDepth, last); ++depth)
        of_step = fmaf(left[depth * product.left.depth_stride], right[depth * product.right.depth_stride], of_step);
      sum += of_step;
    }
    stored = job.partial ? sum : finished<float, kAffine>(product, sum, row, column);
  }
}

}  // namespace gcnrt::dense
