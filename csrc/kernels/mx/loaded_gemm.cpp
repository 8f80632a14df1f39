// Loads and launches what NVRTC has compiled. The driver is found at run time, so the library loads without one.
#include <dlfcn.h>

#include <algorithm>

#include "common/arrays.h"
#include "common/device.h"
#include "common/errors.h"
#include "common/shared_memory.h"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {
namespace {

template <class... Parameters>
auto driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const found = library ? dlsym(library, name) : nullptr;
  require<RuntimeError>(found != nullptr, "the CUDA driver, libcuda.so.1, is missing or has no ", name);
  return reinterpret_cast<int (*)(Parameters...)>(found);
}

// A function of the driver API whose failure is raised. Handles are void*.
template <class... Parameters>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name), function_(driver_function<Parameters...>(name)) {}

  void operator()(Parameters... arguments) const {
    const int status = function_(arguments...);
    if (status == 0) return;
    const char* message = nullptr;
    driver_function<int, const char**>("cuGetErrorString")(status, &message);
    throw RuntimeError(text("CUDA error in gcnrt: ", name_, ": ", message ? message : "unknown error"));
  }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

// CUlaunchAttribute, set to let a kernel start while the one before it ends.
struct alignas(8) Overlap {
  int id = 6, padding = 0;  // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
  int value[16] = {1};
};

// CUlaunchConfig.
struct LaunchConfig {
  int grid[3], block[3], shared_bytes;
  void* stream;
  Overlap* attributes;
  int attribute_count;
};

// A thread that has yet to call the CUDA runtime has no context.
void ensure_context(int index) {
  static const DriverCall<void**> current("cuCtxGetCurrent");
  void* context = nullptr;
  current(&context);
  if (context) return;
  int device = 0;
  DriverCall<int*, int>("cuDeviceGet")(&device, index);
  DriverCall<void**, int>("cuDevicePrimaryCtxRetain")(&context, device);
  DriverCall<void*>("cuCtxSetCurrent")(context);
}

}  // namespace

LoadedGemm::LoadedGemm(const Context& context, const Variant& variant, const void* cubin)
    : variant_(variant), device_(context.device) {
  constexpr int kMostDynamicShared = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
  ensure_context(device_);
  void* module = nullptr;
  DriverCall<void**, const void*>("cuModuleLoadData")(&module, cubin);
  DriverCall<void**, void*, const char*>("cuModuleGetFunction")(&function_, module, kKernelName);
  DriverCall<void*, int, int>("cuFuncSetAttribute")(function_, kMostDynamicShared,
                                                    shared_limit(describe_device(context).capability));
}

void LoadedGemm::run(const Context& context, Arguments arguments) const {
  static const DriverCall<const LaunchConfig*, void*, void**, void**> launch("cuLaunchKernelEx");
  require(context.device == device_, "this product was loaded on GPU ", device_, ", not ", context.device);
  ensure_context(device_);
  const Matrix& out = arguments.out;
  const int across = ceil_div(out.columns, variant_.tiling.columns);
  const int room = describe_device(context).processors * variant_.tiling.blocks;
  const int down = std::clamp(room / across, 1, ceil_div(out.rows, variant_.rows()));
  Overlap overlap;
  const LaunchConfig config{{down, across, 1},
                            {variant_.threads(), 1, 1},
                            int(variant_.shared_bytes(arguments.a.columns)),
                            context.stream,
                            &overlap,
                            describe_device(context).capability >= 90};
  const auto start = [&] {
    void* parameters[] = {&arguments};
    launch(&config, function_, parameters, nullptr);
  };
  Buffer<uint32_t> peaks;
  if (variant_.method.measured) {
    const Format format = variant_.formats.out;
    peaks = zeros<uint32_t>(context, int64_t{format.scale_rows(out.rows)} * format.scale_columns(out.columns));
    arguments.peaks = peaks.data();
    arguments.measuring = true;
    start();
    arguments.measuring = false;
  }
  start();
}

}  // namespace gcnrt::mx
