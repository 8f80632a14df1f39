// The descriptor of a kernel family: all that the analyzer and the runtime know of it. The defaults describe a family
// that sums float rows on the CSR, repeatably. See docs/adding-a-kernel.md.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/errors.h"
#include "kernels/family/bill.h"

namespace gcnrt {

struct KernelCall;  // See kernels/family/call.h.

// How a family comes to be chosen when it is not forced.
enum class Standing {
  kOrdinary,  // By its estimate.
  kInterim,   // While the best kernel's plan is not amortised, and for good only by autotuning.
  kBaseline,  // Never. It is what the others are compared with, so its first call is autotuned.
};

// What building a plan takes beyond the CSR.
struct PlanWork {
  int sorts = 0;      // Of the edges.
  int gpu_steps = 0;  // Allocations and launches.
  bool synchronises = false;
};

// The settings that most families share, in a few words.
std::string describe_shape(const Settings& settings, const Device& device);

struct Family {
  std::string_view name;
  Standing standing = Standing::kOrdinary;

  // What it supports.
  bool has_extremes = false;       // It has every Reducer, and not just sums.
  bool has_groups = false;         // It is what a user means who sets a group size and no kernel.
  bool repeatable = true;          // It gives the same bits on every run on a GPU. On the CPU all do.
  bool needs_census = false;       // It has no candidates until the graph's tiles have been counted.
  int least_capability = kTuring;  // kAmpere if its kernels are in *_sm80.cu.
  bool (*reads_low_precision)(const Request&) = [](const Request&) { return false; };
  // Any further reason why it cannot serve, to follow its name, or null.
  const char* (*fallback_reason)(const Problem&) = [](const Problem&) -> const char* { return nullptr; };

  // The settings worth costing. The analyzer fills in their `kernel`.
  std::vector<Settings> (*candidates)(const Problem&, Search);
  // Autotuning spreads its places over the candidates that differ in this.
  std::array<int, 2> (*form)(const Settings&) = [](const Settings& settings) {
    return std::array{settings.row_group.vectors, settings.row_group.in_flight};
  };
  double (*estimate_us)(const Problem&, const Settings&, Charges*);
  std::optional<PlanWork> plan = PlanWork{};  // None if it runs from the bare edge list.

  // Finds or builds its plan, and overwrites the result. Null for an edge pass, which brings its own launcher.
  void (*launch)(const KernelCall&) = nullptr;

  // For `report`: a clause to follow its name, and its settings.
  std::string (*what_it_does)(const Problem&, const Settings&);
  std::string (*describe)(const Settings&, const Device&) = describe_shape;
};

using Families = std::span<const Family* const>;

// "'auto', 'one' or 'other'"
std::string kernel_names(Families families);

// Words for `what_it_does`. `verb` takes rows as its object.
std::string rounded(double value);
std::string on_whole_rows(const char* verb, const GraphStats& graph);
std::string on_groups(const char* verb, const GraphStats& graph, const Settings& settings);

}  // namespace gcnrt
