// The vector instructions that the CPU kernels use, chosen when first asked.
#pragma once

namespace gcnrt {

// "avx512", "avx2" or "baseline". The environment variable GCNRT_CPU_ISA lowers it.
const char* cpu_isa_name();

}  // namespace gcnrt
