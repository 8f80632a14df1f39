// Quantising and multiplying on the CPU, with the GPU's rounding.
#include <algorithm>
#include <cmath>
#include <vector>

#include "common/parallel.h"
#include "kernels/mx/codes.h"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {
namespace {

// Calls body(begin, end) on ranges of items that each cost about `cost` steps.
template <class Body>
void parallel_items(const Context& context, int count, int64_t cost, const Body& body) {
  parallel_ranges(context, count * cost,
                  [&](int64_t begin, int64_t end) { body(ceil_div(begin, cost), ceil_div(end, cost)); });
}

// The rows or columns that share a scale.
struct Span {
  int begin, end;

  Span(int index, int shift, int extent)
      : begin(int64_t{index} << shift), end(std::min<int64_t>(int64_t{index + 1} << shift, extent)) {}
};

template <class T, Element kElement>
void quantize_block(const WideRows& x, Format format, const Matrix& out, Span rows, Span columns) {
  const T* const data = static_cast<const T*>(x.data);
  int peak = 0;  // Signed, which every instruction set can compare in vectors.
  for (int row = rows.begin; row < rows.end; ++row) {
    const T* const from = data + row * x.stride;
    for (int i = columns.begin; i < columns.end; ++i) peak = std::max<int>(peak, magnitude_bits(widen(from[i])));
  }
  const float scale = scale_for(format, peak), inverse = 1 / scale;
  store_scale(format, out.scales, out.scale_index(format, rows.begin, columns.begin), scale);
  for (int row = rows.begin; row < rows.end; ++row) {
    const T* const from = data + row * x.stride;
    char* const to = out.row(row);
    for (int i = columns.begin; i < columns.end; ++i) to[i] = encode(kElement, widen(from[i]), inverse);
    if (columns.end == out.columns) std::fill(to + out.columns, to + out.row_bytes, 0);
  }
}

class Decoder {
 public:
  explicit Decoder(Element element) {
    for (int code = 0; code < 256; ++code) values_[code] = decode(element, code);
  }

  void operator()(const Matrix& matrix, int row, float* to) const {
    const char* const from = matrix.row(row);
    for (int i = 0; i < matrix.columns; ++i) to[i] = values_[uint8_t(from[i])];
  }

 private:
  float values_[256];
};

// Exact for int8, since a step's sum stays below 2^24.
float dot(const float* a, const float* b, int count) {
  double total = 0;
  for (int first = 0; first < count; first += kStepDepth) {
    const int last = std::min(first + kStepDepth, count);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = first; i < last; ++i) sum += a[i] * b[i];
    total += sum;
  }
  return total;
}

// As WarpTile in kernel/gemm.cuh has it.
float result_at(const Formats& formats, int promotion, const Arguments& arguments, int row, int column, const float* a,
                const float* b) {
  const auto scales = [&](bool in_main_loop, int depth) {
    const auto scale = [&](Format format, const Matrix& matrix, int index) {
      return format.varies_along_rows() == in_main_loop ? scale_at(format, matrix, index, depth) : 1.0f;
    };
    return scale(formats.a, arguments.a, row) * scale(formats.b, arguments.b, column);
  };
  const int depth = arguments.a.columns;
  float total = promotion ? 0 : dot(a, b, depth);
  for (int first = 0; promotion && first < depth; first += promotion)
    total = std::fma(dot(a + first, b + first, std::min(promotion, depth - first)), scales(true, first), total);
  return std::fma(total, scales(false, 0), arguments.bias ? arguments.bias[column] : 0);
}

template <class T>
void multiply(const Context& context, const Formats& formats, int promotion, const Arguments& arguments, T* out) {
  const int64_t columns = arguments.b.rows, depth = arguments.b.columns;
  const Decoder decode_a(formats.a.element), decode_b(formats.b.element);
  const Buffer<float> b(context, columns * depth);
  for (int column = 0; column < columns; ++column) decode_b(arguments.b, column, b.data() + column * depth);
  parallel_items(context, arguments.a.rows, columns * ceil_div(depth, kSliceDepth), [&](int begin, int end) {
    std::vector<float> a(depth);
    for (int row = begin; row < end; ++row) {
      decode_a(arguments.a, row, a.data());
      for (int column = 0; column < columns; ++column) {
        out[row * columns + column] =
            narrow<T>(result_at(formats, promotion, arguments, row, column, a.data(), b.data() + column * depth));
      }
    }
  });
}

}  // namespace

void quantize_cpu(const Context& context, const WideRows& x, Format format, const Matrix& out) {
  const auto quantize = with_scalar(x.dtype, [&]<class T>(T) {
    return format.element == Element::kInt8   ? quantize_block<T, Element::kInt8>
           : format.element == Element::kE4M3 ? quantize_block<T, Element::kE4M3>
                                              : quantize_block<T, Element::kE5M2>;
  });
  const int bands = format.scale_rows(out.rows);
  parallel_items(context, bands, int64_t{out.rows / bands} * out.columns, [&](int begin, int end) {
    for (int band = begin; band < end; ++band) {
      for (int group = 0; group < format.scale_columns(out.columns); ++group)
        quantize(x, format, out, {band, format.row_shift(), out.rows}, {group, format.column_shift(), out.columns});
    }
  });
}

void matmul_cpu(const Context& context, const Formats& formats, const Method& method, const Arguments& arguments) {
  const Matrix& out = arguments.out;
  const auto into = [&](auto* wide) { multiply(context, formats, method.promotion, arguments, wide); };
  if (formats.out.element == Element::kFloat32) return into(reinterpret_cast<float*>(out.data));
  if (formats.out.element == Element::kFloat16) return into(reinterpret_cast<Half*>(out.data));
  if (formats.out.element == Element::kBFloat16) return into(reinterpret_cast<BFloat16*>(out.data));
  const Buffer<float> wide(context, int64_t{out.rows} * out.columns);
  into(wide.data());
  quantize_cpu(context, {DType::kFloat32, wide.data(), out.columns}, formats.out, out);
}

}  // namespace gcnrt::mx
