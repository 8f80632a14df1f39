#include "common/cpu_isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "common/cpu_dispatch.h"
#include "common/errors.h"

namespace gcnrt {
namespace {

constexpr std::array kNames = {"baseline", "avx2", "avx512"};  // In CpuIsa's order.

// The compiler's checks also ask whether the operating system saves the wide registers.
CpuIsa widest_supported() {
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too, which not every compiler can ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return CpuIsa::kBaseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? CpuIsa::kAvx512 : CpuIsa::kAvx2;
#else
  return CpuIsa::kBaseline;
#endif
}

CpuIsa widest_allowed() {
  const char* setting = std::getenv("GCNRT_CPU_ISA");
  if (!setting || !*setting) return CpuIsa::kAvx512;
  const auto name = std::find(kNames.begin(), kNames.end(), std::string_view(setting));
  require(name != kNames.end(), "GCNRT_CPU_ISA is '", setting,
          "', but must be avx512, avx2 or baseline. Unset it to use the widest that this processor has.");
  return static_cast<CpuIsa>(name - kNames.begin());
}

}  // namespace

CpuIsa cpu_isa() {
  static const CpuIsa isa = std::min(widest_supported(), widest_allowed());
  return isa;
}

const char* cpu_isa_name() { return kNames[static_cast<int>(cpu_isa())]; }

}  // namespace gcnrt
