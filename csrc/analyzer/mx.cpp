#include "analyzer/mx.h"

#include <algorithm>
#include <optional>

#include "common/errors.h"
#include "common/shared_memory.h"
#include "kernels/family/shapes.h"
#include "kernels/mx/mx.h"

namespace gcnrt::mx {
namespace {

constexpr int kWidestTile = 4 * kSlabColumns;  // Its totals are half of a thread's registers.
constexpr int kMostRegisters = 255;
constexpr int kReservedSharedBytes = 1024;  // By the driver, for each block.
constexpr size_t kMostTrials = 6;
constexpr double kLeastTunedWork = 1 << 28;  // Multiplications. Below it a launch takes about as long as the GEMM.

bool is_int8(Format format) { return format.element == Element::kInt8; }

Instruction instruction_for(const Gemm& gemm, const Device& device) {
  const bool native = is_int8(gemm.formats.a) == is_int8(gemm.formats.b);
  return native && device.capability == 90 && !gemm.portable ? Instruction::kWarpGroup : Instruction::kWarp;
}

// No tile is twice as wide as the result, and none cuts through a span whose scale it must find by itself.
bool suits_result(const Gemm& gemm, const Variant& variant) {
  const int columns = variant.tiling.columns;
  const Format out = gemm.formats.out;
  if (columns > kSlabColumns && columns / 2 >= gemm.columns) return false;
  if (!out.is_scaled() || variant.method.measured) return true;
  return columns >= std::min<int64_t>(gemm.columns, int64_t{1} << out.column_shift());
}

bool fits_registers(const Variant& variant) {
  const Tiling& tiling = variant.tiling;
  const int needed = tiling.columns / 2 + 64 + (variant.method.promotion ? 32 : 0);
  return needed <= std::min(kRegisterFile / (variant.threads() * tiling.blocks), kMostRegisters);
}

// A resident b beats any deeper pipeline, as long as two steps of a are in flight.
std::optional<Variant> with_best_pipeline(Variant variant, const Gemm& gemm, const Device& device) {
  constexpr int kMostStages = 16;
  const int depth = gemm.depth;
  // A block with a single tile has nothing else to hide its waits, so it asks for all its steps at once.
  const bool alone = ceil_div(gemm.rows, variant.rows()) <= device.processors;
  const int deepest = alone ? std::clamp(ceil_div(depth, kStepDepth) + 1, 4, kMostStages) : 4;
  const std::pair<bool, int> pipelines[] = {{true, deepest}, {true, 4}, {true, 3}, {false, 4},
                                            {false, 3},      {true, 2}, {false, 2}};
  const int room =
      (shared_limit(device.capability) + kReservedSharedBytes) / variant.tiling.blocks - kReservedSharedBytes;
  for (const auto& [resident, stages] : pipelines) {
    variant.tiling.resident = resident;
    variant.tiling.stages = stages;
    if (variant.shared_bytes(depth) <= room) return variant;
  }
  return std::nullopt;
}

// The bytes that the busiest multiprocessor moves, and more where too few warps hide their latency. This only orders
// the candidates: autotuning chooses among them.
double burden(const Gemm& gemm, const Variant& variant, const Device& device) {
  constexpr double kWarpsToHide = 2;
  const Tiling& tiling = variant.tiling;
  const int64_t tiles = int64_t{ceil_div(gemm.rows, variant.rows())} * ceil_div(gemm.columns, tiling.columns);
  const double turns = ceil_div(tiles, device.processors), at_once = std::min<double>(turns, tiling.blocks);
  const double own = variant.rows() * (double(gemm.depth) + tiling.columns * gemm.formats.out.element_bytes());
  const double of_b = double(gemm.depth) * tiling.columns * (tiling.resident ? at_once : turns);
  return (turns * own + of_b) * (1 + kWarpsToHide / (at_once * tiling.warps)) * (1 + 0.25 / (tiling.stages - 1));
}

std::string literal(Format format) {
  return text("{Element(", int(format.element), "), Scaling(", int(format.scaling), "), ScaleType(",
              int(format.scale_type), ")}");
}

}  // namespace

Method method_for(const Gemm& gemm) {
  // Beyond these, int32 could overflow, and Hopper's float8 sums, which keep about 14 bits, would drift by more than
  // the result's own rounding hides.
  constexpr int kDeepestInt8 = (1 << 17) - 1, kDeepestFloat8 = 256, kDeepestToCodes = 2048;
  const auto& [a, b, out] = gemm.formats;
  const int shift = std::min(a.column_shift(), b.column_shift());
  const bool too_deep = gemm.depth > (is_int8(a) && is_int8(b) ? kDeepestInt8
                                      : out.is_scaled()        ? kDeepestToCodes
                                                               : kDeepestFloat8);
  const bool spans_tiles = out.row_shift() > 0 || (!out.varies_along_rows() && gemm.columns > kWidestTile);
  return {.promotion = shift != Format::kWhole ? 1 << shift : too_deep * kStepDepth,
          .measured = out.is_scaled() && spans_tiles,
          .ragged = !out.is_scaled() && gemm.columns * out.element_bytes() % kPackBytes != 0};
}

std::vector<Variant> variants_for(const Gemm& gemm, const Device& device) {
  constexpr std::pair<int, int> kWarpsAndBlocks[] = {{4, 1}, {4, 2}, {4, 4}, {8, 1}, {8, 2}, {12, 1}, {16, 1}};
  std::vector<Variant> variants;
  for (int columns = kSlabColumns; columns <= kWidestTile; columns *= 2) {
    for (const auto& [warps, blocks] : kWarpsAndBlocks) {
      const Variant bare{gemm.formats, method_for(gemm), {instruction_for(gemm, device), columns, warps, blocks}};
      if (!suits_result(gemm, bare) || !fits_registers(bare)) continue;
      if (const auto variant = with_best_pipeline(bare, gemm, device)) variants.push_back(*variant);
    }
  }
  std::ranges::stable_sort(variants, {}, [&](const Variant& variant) { return burden(gemm, variant, device); });
  const bool tuned = double(gemm.rows) * gemm.columns * gemm.depth >= kLeastTunedWork;
  variants.resize(std::min(variants.size(), tuned ? kMostTrials : 1));
  return variants;
}

std::string source_of(const Variant& variant) {
  const auto& [formats, method, tiling] = variant;
  return text(std::boolalpha, "#include \"kernels/mx/kernel/gemm.cuh\"\nusing namespace gcnrt::mx;\n",
              "extern \"C\" __global__ void __launch_bounds__(", variant.threads(), ", ", tiling.blocks, ") ",
              kKernelName, "(const __grid_constant__ Arguments arguments) {\n  gemm<Variant{{", literal(formats.a),
              ", ", literal(formats.b), ", ", literal(formats.out), "}, {", method.promotion, ", ", method.measured,
              ", ", method.ragged, "}, {Instruction(", int(tiling.instruction), "), ", tiling.columns, ", ",
              tiling.warps, ", ", tiling.blocks, ", ", tiling.stages, ", ", tiling.resident, "}}>(arguments);\n}\n");
}

std::string describe(const Variant& variant) {
  const Tiling& tiling = variant.tiling;
  return text("kernel=", tiling.instruction == Instruction::kWarpGroup ? "wgmma" : "mma", " tile=", variant.rows(), "x",
              tiling.columns, " blocks=", tiling.blocks, " stages=", tiling.stages, " resident=", tiling.resident,
              " promotion=", variant.method.promotion);
}

}  // namespace gcnrt::mx
