// Typed GEMMs on the CPU, a piece at a time.
#pragma once

#include "common/cpu_dispatch.h"
#include "kernels/typed/typed.h"

namespace gcnrt {

// A task copies its operands, widened, in blocks of at most this many rows and columns, which stay in its L2.
inline constexpr int kTypedCpuBlock = kTypedRunLength;

// Block `block` of the result's columns, for every head.
GCNRT_DECLARE_SIMD(void multiply_piece(const TypedGemm& gemm, const TypedPiece& piece, int block))

// Block `block` of the result's rows, for every head.
GCNRT_DECLARE_SIMD(void sum_piece(const TypedOuter& outer, const TypedPiece& piece, int block))

}  // namespace gcnrt
