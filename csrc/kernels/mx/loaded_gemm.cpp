#include <algorithm>

#include "common/arrays.h"
#include "common/device.h"
#include "common/driver.h"
#include "common/errors.h"
#include "common/shared_memory.h"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {

LoadedGemm::LoadedGemm(const Context& context, const Variant& variant, const void* cubin)
    : variant_(variant),
      device_(context.device),
      function_(driver::find_kernel(driver::load_module(context, cubin), kKernelName)) {
  driver::allow_shared_memory(function_, shared_limit(describe_device(context).capability));
}

void LoadedGemm::run(const Context& context, Arguments arguments) const {
  require(context.device == device_, "this product was loaded on GPU ", device_, ", not ", context.device);
  const Matrix& out = arguments.out;
  const int across = ceil_div(out.columns, variant_.tiling.columns);
  const int room = describe_device(context).processors * variant_.tiling.blocks;
  const int down = std::clamp(room / across, 1, ceil_div(out.rows, variant_.rows()));
  const driver::Blocks blocks{down, variant_.threads(), across, int(variant_.shared_bytes(arguments.a.columns))};
  const auto start = [&] {
    void* parameters[] = {&arguments};
    driver::launch(context, function_, blocks, parameters);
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
