// The driver is found at run time, so the library loads without one.
#include "common/driver.h"

#include <dlfcn.h>

#include "common/device.h"
#include "common/errors.h"

namespace gcnrt::driver {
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

void* load_module(const Context& context, const void* cubin) {
  ensure_context(context.device);
  void* module = nullptr;
  DriverCall<void**, const void*>("cuModuleLoadData")(&module, cubin);
  return module;
}

void* find_kernel(void* module, const char* name) {
  void* kernel = nullptr;
  DriverCall<void**, void*, const char*>("cuModuleGetFunction")(&kernel, module, name);
  return kernel;
}

void allow_shared_memory(void* kernel, int bytes) {
  constexpr int kMostDynamicShared = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
  DriverCall<void*, int, int>("cuFuncSetAttribute")(kernel, kMostDynamicShared, bytes);
}

void launch(const Context& context, void* kernel, const Blocks& blocks, void** parameters) {
  static const DriverCall<const LaunchConfig*, void*, void**, void**> call("cuLaunchKernelEx");
  if (blocks.count == 0) return;
  require(blocks.count <= INT32_MAX, "this call needs ", blocks.count,
          " thread blocks, more than CUDA launches; raise threads_per_block or split the columns");
  ensure_context(context.device);
  Overlap overlap;
  const LaunchConfig config{
      {int(blocks.count), blocks.tiles, 1},     {blocks.threads, 1, 1}, blocks.shared_bytes, context.stream, &overlap,
      describe_device(context).capability >= 90};
  call(&config, kernel, parameters, nullptr);
}

}  // namespace gcnrt::driver
