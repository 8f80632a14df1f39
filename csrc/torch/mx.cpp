// gcnrt.mx on tensors, and aggregation of low-precision rows. None of this knows of autograd.
#include "kernels/mx/mx.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "analyzer/mx.h"
#include "kernels/family/family.h"
#include "kernels/mx/gather.h"
#include "runtime/decide.h"
#include "torch/bindings.h"
#include "torch/operators.h"
#include "torch/primitives.h"
#include "torch/registry.h"

namespace gcnrt::mx {
namespace {

constexpr int64_t kMostRows = 2'000'000'000;

// Codes, their scales and the name of their scaling. Wide rows have no scales.
using Parts = std::tuple<at::Tensor, OptionalTensor, std::string>;
using Result = std::pair<at::Tensor, OptionalTensor>;

constexpr at::ScalarType kElementTypes[] = {at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kChar,
                                            at::kBFloat16,      at::kHalf,        at::kFloat};
constexpr at::ScalarType kScaleTypes[] = {at::kFloat, at::kFloat8_e8m0fnu};
constexpr std::string_view kScalings[] = {"tensor", "row", "group32", "group128", "block128"};

// The enumerator at a value's place in one of the tables above.
template <class Enum, class Table, class Value>
Enum look_up(const char* what, const Table& table, const Value& value) {
  const auto found = std::ranges::find(table, value);
  require(found != std::end(table), value, " is no ", what, " of gcnrt.mx");
  return Enum(found - std::begin(table));
}

Format make_format(at::ScalarType element, std::string_view scaling, at::ScalarType scale_type) {
  return {look_up<Element>("element type", kElementTypes, element), look_up<Scaling>("scaling", kScalings, scaling),
          look_up<ScaleType>("scale type", kScaleTypes, scale_type)};
}

void check_shape(const at::Tensor& matrix) {
  require(matrix.dim() == 2 && matrix.layout() == at::kStrided, "a dense matrix is needed, but the shape is ",
          matrix.sizes(), " and the layout ", matrix.layout());
  require(matrix.size(0) <= kMostRows && matrix.size(1) <= kMostRows, "the shape is ", matrix.sizes(),
          ", but the limit is ", kMostRows, " each way");
}

// Uninitialised, with each row padded to whole packs.
at::Tensor padded_rows(int64_t rows, int64_t columns, at::ScalarType type, c10::Device device) {
  const int64_t stride = round_up(columns, kPackBytes / int64_t(c10::elementSize(type)));
  const at::Tensor padded = empty_tensor({rows, stride}, type, device);
  return stride == columns ? padded : padded.narrow(1, 0, columns);
}

// The same memory if a kernel can read it in whole packs, and otherwise a copy that is padded with zeros.
at::Tensor packed(const at::Tensor& data) {
  const int64_t size = data.element_size(), row_bytes = data.stride(0) * size;
  const int64_t end =
      data.storage_offset() * size + (data.size(0) - 1) * row_bytes + round_up(data.size(1) * size, kPackBytes);
  const bool ready = data.stride(1) == 1 && row_bytes <= INT32_MAX && is_readable(data) &&
                     (reinterpret_cast<uintptr_t>(data.const_data_ptr()) | row_bytes) % kPackBytes == 0 &&
                     end <= int64_t(data.storage().nbytes());
  if (ready) return data;
  const at::Tensor copy = padded_rows(data.size(0), data.size(1), data.scalar_type(), data.device());
  const int64_t columns = copy.size(1), stride = copy.stride(0);
  if (copy.numel() > 0 && stride > columns)
    copy.as_strided({copy.size(0), stride - columns}, {stride, 1}, columns).zero_();
  return copy.copy_(data.detach());
}

// Tensors in the layout that the kernels read and write.
struct Stored {
  Format format;
  at::Tensor data;
  OptionalTensor scales;

  explicit Stored(const Parts& parts) {
    const auto& [given, given_scales, scaling] = parts;
    check_shape(given);
    format = make_format(given.scalar_type(), scaling, given_scales ? given_scales->scalar_type() : at::kFloat);
    require(format.is_scaled() == given_scales.has_value(), "8-bit elements, and no others, come with scales");
    data = packed(given);
    if (!given_scales) return;
    const int64_t shape[] = {format.scale_rows(data.size(0)), format.scale_columns(data.size(1))};
    require(given_scales->sizes() == at::IntArrayRef(shape), "the scales have shape ", given_scales->sizes(), ", but ",
            scaling, " scaling of ", data.sizes(), " needs ", at::IntArrayRef(shape));
    require<RuntimeError>(given_scales->device() == data.device(), "the scales are on ", given_scales->device(),
                          ", but the elements are on ", data.device());
    scales = dense_as(*given_scales, given_scales->scalar_type());
  }

  Stored(Format wanted, int64_t rows, int64_t columns, c10::Device device) : format(wanted) {
    const at::ScalarType type = kElementTypes[int(format.element)];
    data = format.is_scaled() ? padded_rows(rows, columns, type, device) : empty_tensor({rows, columns}, type, device);
    if (!format.is_scaled()) return;
    scales = empty_tensor({format.scale_rows(rows), format.scale_columns(columns)}, kScaleTypes[int(format.scale_type)],
                          device);
  }

  Matrix matrix() const {
    return {static_cast<char*>(const_cast<void*>(data.const_data_ptr())),
            scales ? const_cast<void*>(scales->const_data_ptr()) : nullptr, int(data.size(0)), int(data.size(1)),
            data.stride(0) * data.element_size()};
  }
};

Result quantize(const at::Tensor& given, Format format) {
  check_shape(given);
  const DType dtype = dtype_of(given.scalar_type());
  require(format.is_scaled() && dtype != DType::kFloat64, "quantize makes 8-bit elements from float32 or narrower");
  const Scope scope(given.device());
  const Context& context = scope.context();
  const Stored out(format, given.size(0), given.size(1), given.device());
  if (given.numel() == 0) return {out.data, out.scales->fill_(1)};
  const bool usable = given.stride(1) == 1 && is_readable(given);
  const at::Tensor x = usable ? given : dense_as(given, given.scalar_type());
  const WideRows rows{dtype, x.const_data_ptr(), x.stride(0)};
  const auto span = context.span("gcnrt::mx_quantize");
  if (!context.on_gpu()) {
    quantize_cpu(context, rows, format, out.matrix());
  } else if constexpr (kWithCuda) {
    quantize_cuda(context, rows, format, out.matrix());
  }
  return {out.data, out.scales};
}

at::Tensor widened(const Stored& stored, at::ScalarType type) {
  if (!stored.scales) return dense_as(stored.data, type);
  const Scope scope(stored.data.device());
  const at::Tensor out = empty_tensor(stored.data.sizes(), type, stored.data.device());
  const auto span = scope.context().span("gcnrt::mx_dequantize");
  if (out.numel() > 0)
    dequantize(scope.context(), stored.format, stored.matrix(), dtype_of(type), out.mutable_data_ptr());
  return out;
}

// a @ b.T + bias, checked and ready to run.
class Multiplication {
 public:
  Multiplication(const Parts& a, const Parts& b, const OptionalTensor& bias, Format out)
      : a_(a), b_(b), out_(out), device_(a_.data.device()) {
    require(a_.scales && b_.scales && a_.data.size(1) == b_.data.size(1) && a_.data.numel() > 0 && b_.data.numel() > 0,
            "the operands must be 8-bit, not empty, and equally deep");
    require(b_.data.size(0) <= kMostColumns, "b has ", b_.data.size(0), " columns, but the limit is ", kMostColumns);
    require(b_.data.device() == device_ && (!bias || (bias->device() == device_ && bias->numel() == b_.data.size(0))),
            "the operands and the bias must be on one device, with a bias for each column");
    bias_ = share_memory(bias, at::kFloat);
  }

  std::vector<Variant> variants(bool portable) const {
    return variants_for(gemm(portable), describe_device(Scope(device_).context()));
  }

  // `kernel` is one of the variants, and null on the CPU.
  Result run(const LoadedGemm* kernel) const {
    const Scope scope(device_);
    const Context& context = scope.context();
    require(context.on_gpu() == (kernel != nullptr), "a GPU's product, and no other, needs a loaded kernel");
    const Stored out(out_, a_.data.size(0), b_.data.size(0), device_);
    const Arguments arguments{a_.matrix(), b_.matrix(), out.matrix(), reinterpret_cast<const float*>(bias_.data())};
    const auto span = context.begin_span ? context.begin_span(span_name(kernel)) : nullptr;
    if (kernel) {
      kernel->run(context, arguments);
    } else {
      matmul_cpu(context, gemm().formats, method_for(gemm()), arguments);
    }
    return {out.data, out.scales};
  }

  // The index of the one that autotuning finds fastest.
  size_t fastest(const std::vector<const LoadedGemm*>& kernels) const {
    require(!kernels.empty(), "there must be a kernel to time");
    std::vector<CandidateOf<size_t>> candidates;
    for (size_t index = 0; index < kernels.size(); ++index) candidates.push_back({index});
    const auto launch = [&](const Context&, size_t index) { run(kernels[index]); };
    autotune(Scope(device_).context(), candidates, launch, {.least_repeats = 4});
    if (!candidates.front().measured_us) throw OutOfMemory("there is no memory to time the GEMM's variants in");
    return candidates.front().settings;
  }

 private:
  Gemm gemm(bool portable = false) const {
    return {{a_.format, b_.format, out_}, int(a_.data.size(0)), int(b_.data.size(0)), int(a_.data.size(1)), portable};
  }

  std::string span_name(const LoadedGemm* kernel) const {
    return text("gcnrt::mx_matmul ", kernel ? describe(kernel->variant()) : "kernel=emulation", " rows=", gemm().rows,
                " columns=", gemm().columns, " depth=", gemm().depth);
  }

  Stored a_, b_;
  Format out_;
  c10::Device device_;
  Bytes bias_;
};

LowPrecision low_precision_of(Format format, int width) {
  if (!format.is_scaled()) return LowPrecision::kBFloat16;
  return format.scale_columns(width) == 1 ? LowPrecision::kCodes : LowPrecision::kGroupedCodes;
}

// Float32 [rows, width] of the direction. The CPU widens the rows first, which gives the same numbers.
at::Tensor aggregate_narrow(const Graph& graph, const Parts& parts, const TensorEpilogue& epilogue, Direction direction,
                            const Choice& choice) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const Stored x(parts);
  const Format format = x.format;
  require(format.is_scaled() ? format.row_shift() == 0 && format.scale_type == ScaleType::kFloat32
                             : format.element == Element::kBFloat16,
          "low-precision rows must be bfloat16, or have float32 scales of their own");
  const Topology& topology = graph.structure()->topology;
  const int64_t rows = topology.rows(direction), width = x.data.size(1);
  const bool well_formed = x.data.size(0) == topology.columns(direction) && x.data.device() == graph.device();
  // It also says what is wrong with a call, and serves an empty one.
  const auto in_float32 = [&] {
    return aggregate(graph, widened(x, at::kFloat), epilogue, Reducer::kSum, direction, choice);
  };
  if (!x.data.is_cuda() || !well_formed || rows == 0 || x.data.numel() == 0) return in_float32();
  check_epilogue(epilogue, {rows, width}, at::kFloat, graph.device());
  const Scope scope(graph.device());
  const Context& context = scope.context();
  const auto weighting = graph.weighting(context, at::kFloat);
  Request request = request_for(context, *weighting, width, at::kFloat, choice);
  request.low_precision = low_precision_of(format, width);
  request.packed = true;
  request.allow_tf32 = false;
  if (choice.kernel && !choice.kernel->reads_low_precision(request)) return in_float32();
  const at::Tensor y = empty_tensor({rows, width}, at::kFloat, graph.device());
  const HeldEpilogue held(epilogue, at::kFloat);
  const LowPrecisionRows stored{format, x.scales ? x.scales->const_data_ptr<float>() : nullptr};
  Call call =
      call_for({*graph.structure(), *weighting, direction}, request, x.data.const_data_ptr(), y.mutable_data_ptr());
  call.low_precision = &stored;
  call.operands.x_stride = x.data.stride(0);
  call.operands.epilogue = held.view();
  decide_and_run(context, call.matrix, request, runner_of(call));
  return y;
}

at::Tensor aggregate_narrow_op(const at::Tensor& edge_index, int64_t sources, int64_t targets, const at::Tensor& data,
                               const OptionalTensor& scales, std::string_view scaling,
                               const OptionalTensor& edge_weight, const OptionalTensor& loop_weight,
                               const OptionalTensor& bias, std::string_view norm, bool transposed,
                               std::string_view kernel, int64_t group_size, int64_t threads_per_block, bool portable,
                               bool exact) {
  const Graph graph(find_structure(edge_index, sources, targets), parse_norm(norm), edge_weight, loop_weight);
  return aggregate_narrow(graph, {data, scales, std::string(scaling)}, {bias}, Direction(transposed),
                          make_choice(kernel, group_size, threads_per_block, portable, exact));
}

const Bindings mx_bindings([](py::module_& module) {
  py::class_<Format>(module, "MxFormat").def(py::init(&make_format));
  py::class_<Variant>(module, "MxVariant")
      .def_property_readonly("source", source_of)
      .def_property_readonly("description", [](const Variant& variant) { return describe(variant); })
      .def("shared_bytes", &Variant::shared_bytes);
  py::class_<LoadedGemm>(module, "MxKernel")
      .def(py::init([](const Variant& variant, const std::string& cubin, c10::Device device) {
        return LoadedGemm(Scope(device).context(), variant, cubin.data());
      }));
  py::class_<Multiplication>(module, "MxGemm")
      .def(py::init<const Parts&, const Parts&, const OptionalTensor&, Format>())
      .def("variants", &Multiplication::variants)
      .def("run", &Multiplication::run, WithoutGil())
      .def("fastest", &Multiplication::fastest, WithoutGil());
  module.def("mx_variants",
             [](Format a, Format b, Format out, std::array<int, 3> sizes, int capability, int processors) {
               require(std::ranges::min(sizes) > 0 && processors > 0, "sizes and processors must be positive");
               return variants_for({{a, b, out}, sizes[0], sizes[1], sizes[2]},
                                   {.is_gpu = true, .capability = capability, .processors = processors});
             });
  module.def("mx_quantize", quantize, WithoutGil());
  module.def(
      "mx_dequantize", [](const Parts& parts, at::ScalarType type) { return widened(Stored(parts), type); },
      WithoutGil());
  module.def(
      "aggregate_narrow",
      [](const Graph& graph, const Parts& parts, const TensorEpilogue& epilogue, bool transposed,
         const Choice& choice) { return aggregate_narrow(graph, parts, epilogue, Direction(transposed), choice); },
      WithoutGil());
});

}  // namespace

TORCH_LIBRARY_FRAGMENT(gcnrt, library) {
  define_operator(library, aggregate_narrow_op, Synchronises::kYes,
                  "aggregate_narrow(Tensor edge_index, SymInt sources, SymInt targets, Tensor data, Tensor? scales, "
                  "str scaling, Tensor? edge_weight, Tensor? loop_weight, Tensor? bias, str norm, bool transposed, str "
                  "kernel, int group_size, int threads_per_block, bool portable, bool exact) -> Tensor");
}

}  // namespace gcnrt::mx
