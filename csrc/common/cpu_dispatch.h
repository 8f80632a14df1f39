// Reaching the functions of a *_simd.cpp file, which is compiled once for each instruction set.
#pragma once

namespace gcnrt {

enum class CpuIsa { kBaseline, kAvx2, kAvx512 };

// Throws ValueError if GCNRT_CPU_ISA names no instruction set, so it must not be first called in a parallel region.
CpuIsa cpu_isa();

}  // namespace gcnrt

// Declares a function in each instruction set's namespace.
#define GCNRT_DECLARE_SIMD(declaration) \
  namespace baseline {                  \
  declaration;                          \
  }                                     \
  namespace avx2 {                      \
  declaration;                          \
  }                                     \
  namespace avx512 {                    \
  declaration;                          \
  }

// The version of such a function that this process uses.
#ifdef __x86_64__
#define GCNRT_CHOOSE_SIMD(name) \
  (cpu_isa() == CpuIsa::kAvx512 ? avx512::name : cpu_isa() == CpuIsa::kAvx2 ? avx2::name : baseline::name)
#else
#define GCNRT_CHOOSE_SIMD(name) (baseline::name)
#endif
