#include "common/arrays.h"
#include "common/launch.cuh"
#include "common/pack.cuh"
#include "kernels/mx/codes.cuh"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {
namespace {

constexpr int kThreads = 256;
constexpr int kWord = 4;  // The columns whose codes fill a word.
constexpr int kHeld = 4;  // Words' worth that a lane keeps between finding the peak and encoding. It rereads the rest.

// A sub-warp of lanes takes a piece: the columns of one row that share a scale.
struct Pieces {
  int per_row, length, lane_bits;
  bool aligned;     // A word's worth of x may be read at once.
  uint32_t* peaks;  // Null unless rows share scales. Then a first launch fills it.
  bool measuring;
};

struct Four {
  float values[kWord];
};

template <class T>
__device__ Four read_four(const T* row, int column, int end, bool aligned) {
  Four four;
  if (aligned && column + kWord <= end) {
    const auto pack = Pack<T, kWord>::load(row + column);
#pragma unroll
    for (int i = 0; i < kWord; ++i) four.values[i] = pack.wide(i);
  } else {
#pragma unroll
    for (int i = 0; i < kWord; ++i) four.values[i] = column + i < end ? widen(row[column + i]) : 0;
  }
  return four;
}

template <class T, Element kElement>
__global__ void __launch_bounds__(kThreads) quantize_pieces(WideRows x, Format format, Matrix out, Pieces pieces) {
  await_previous_kernel();
  const int lanes = 1 << pieces.lane_bits, lane = threadIdx.x & (lanes - 1), step = lanes * kWord;
  const int64_t piece = thread_index() >> pieces.lane_bits;
  const int64_t row = pieces.per_row == 1 ? piece : piece / pieces.per_row;
  const int begin = (piece - row * pieces.per_row) * pieces.length, first = begin + lane * kWord;
  const int end = row < out.rows ? min(begin + pieces.length, out.columns) : 0;  // Idle lanes stay for the shuffles.
  const T* const from = static_cast<const T*>(x.data) + row * x.stride;
  Four held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = read_four(from, first + i * step, end, pieces.aligned);
  const auto each_word = [&](int limit, const auto& body) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) body(first + i * step, held[i]);
#pragma unroll 2
    for (int column = first + kHeld * step; column < limit; column += step)
      body(column, read_four(from, column, end, pieces.aligned));
  };

  float peak = 0;
  if (!pieces.peaks || pieces.measuring) {
    each_word(end, [&](int, const Four& four) {
      for (const float value : four.values) peak = raise_peak(peak, value);
    });
    for (int distance = 1; distance < lanes; distance *= 2)
      peak = raise_peak(peak, __shfl_xor_sync(kWholeWarp, peak, distance));
  }
  if (row >= out.rows) return;
  const int64_t index = out.scale_index(format, row, begin);
  if (pieces.measuring) {
    if (lane == 0) publish_peak(pieces.peaks + index, peak);
    return;
  }
  const float scale = scale_for(format, pieces.peaks ? pieces.peaks[index] : magnitude_bits(peak)), inverse = 1 / scale;
  if (lane == 0) store_scale(format, out.scales, index, scale);
  const int padded_end = round_up(end, kPackBytes);
  each_word(padded_end, [&](int column, const Four& four) {
    if (column < padded_end)
      *reinterpret_cast<uint32_t*>(out.row(row) + column) = encode_four<kElement>(four.values, inverse);
  });
}

template <class T>
void quantize_from(const Context& context, const WideRows& x, Format format, const Matrix& out) {
  Pieces pieces{};
  pieces.per_row = format.scale_columns(out.columns);
  pieces.length = format.varies_along_rows() ? 1 << format.column_shift() : out.columns;
  // Eight lanes at least, where the piece has work for them, so that a sub-warp's store fills a sector.
  const int words = ceil_div(pieces.length, kWord);
  pieces.lane_bits = ceil_log2(std::min(std::max(ceil_div(words, kHeld), std::min(words, 8)), kWarpLanes));
  pieces.aligned = (reinterpret_cast<uintptr_t>(x.data) | x.stride * sizeof(T)) % (kWord * sizeof(T)) == 0;
  const auto kernel = format.element == Element::kInt8   ? quantize_pieces<T, Element::kInt8>
                      : format.element == Element::kE4M3 ? quantize_pieces<T, Element::kE4M3>
                                                         : quantize_pieces<T, Element::kE5M2>;
  const Grid grid{ceil_div(int64_t{out.rows} * pieces.per_row << pieces.lane_bits, kThreads), kThreads};
  Buffer<uint32_t> peaks;
  if (format.row_shift() > 0) {
    peaks = zeros<uint32_t>(context, int64_t{format.scale_rows(out.rows)} * pieces.per_row);
    pieces.peaks = peaks.data();
    pieces.measuring = true;
    launch(context, kernel, grid, x, format, out, pieces);
    pieces.measuring = false;
  }
  launch(context, kernel, grid, x, format, out, pieces);
}

}  // namespace

void quantize_cuda(const Context& context, const WideRows& x, Format format, const Matrix& out) {
  if (x.dtype == DType::kFloat16) return quantize_from<Half>(context, x, format, out);
  if (x.dtype == DType::kBFloat16) return quantize_from<BFloat16>(context, x, format, out);
  quantize_from<float>(context, x, format, out);
}

}  // namespace gcnrt::mx
