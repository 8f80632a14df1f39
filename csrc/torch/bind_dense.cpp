// GEMMs in Python, and their scheduler: for `gcnrt tune`, for benchmarks, and for tests without a GPU.
#include <pybind11/functional.h>

#include "runtime/autotuner.h"
#include "torch/bindings.h"
#include "torch/dense.h"

namespace gcnrt::dense {
namespace {

using Pair = std::pair<int, int>;
using KernelRow = std::tuple<Form, Layout, Pair, double, double, double>;
using LibraryRow = std::tuple<Form, Layout, int, double, double, double>;

TileShape shape_of(Pair pair) { return {pair.first, pair.second}; }
Pair pair_of(TileShape shape) { return {shape.rows, shape.columns}; }

Problem make_problem(Form form, Layout layout, int rows, int columns, int depth, int alignment) {
  require(std::min({rows, columns, depth}) >= 1, "a product's sizes must be at least 1");
  return {form, layout, rows, columns, depth, alignment, layout == Layout::kDeep};
}

Plan make_plan(Pair coarse, std::optional<Pair> fine, int slices, bool swapped,
               std::optional<std::pair<int, bool>> order) {
  Plan plan{shape_of(coarse), std::nullopt, slices, swapped, std::nullopt};
  if (fine) plan.fine = shape_of(*fine);
  if (order) plan.order = TileOrder{order->first, order->second};
  return plan;
}

Profile make_profile(const std::vector<KernelRow>& kernels, const std::vector<LibraryRow>& library) {
  Profile profile;
  for (const auto& [form, layout, shape, launch, tile, step] : kernels)
    profile.kernels.push_back({form, layout, shape_of(shape), launch, tile, step});
  for (const LibraryRow& row : library) profile.library.push_back(std::make_from_tuple<LibraryRates>(row));
  return profile;
}

// (row, column, rows, columns, slice, first step, last step) for each item, in order.
std::vector<std::array<int, 7>> tiles_of(const Schedule& schedule) {
  std::vector<std::array<int, 7>> tiles;
  for (int item = 0; item < schedule.items(); ++item) {
    const Tile tile = schedule.tile(item);
    tiles.push_back(
        {tile.row, tile.column, tile.shape.rows, tile.shape.columns, tile.slice, tile.first_step, tile.last_step});
  }
  return tiles;
}

// (whether ours runs, our best plan, its estimate, cuBLAS's estimate, the reason)
auto described(const Problem& problem, const Choice& choice) {
  const auto& best = choice.best;
  return std::tuple(!choice.uses_library, best ? std::optional(best->plan) : std::nullopt,
                    best ? std::optional(best->estimated_us) : std::nullopt, choice.library_us,
                    reason_for(problem, choice));
}

// Of this plan, or of torch's GEMM if there is none.
double time_us(const at::Tensor& x, const at::Tensor& weight, const std::optional<Plan>& plan, int repeats) {
  require(x.is_cuda() && repeats >= 1, "timing needs a GPU and at least one repeat");
  const Scope scope(x.device());
  const LinearOptions options{LinearKernel::kTorch, false, plan};
  return gcnrt::time_us(scope.context(), [&] { linear(x, weight, {}, std::nullopt, options); }, {0, repeats});
}

void bind_types(py::module_& module) {
  py::enum_<Form>(module, "Form")
      .value("float32", Form::kFloat32)
      .value("tf32", Form::kTf32)
      .value("bfloat16", Form::kBFloat16)
      .value("float16", Form::kFloat16)
      .def_property_readonly("step_depth", step_depth);
  py::enum_<Layout>(module, "Layout").value("tall", Layout::kTall).value("deep", Layout::kDeep);
  py::class_<Problem>(module, "Problem")
      .def(py::init(&make_problem), py::arg("form"), py::arg("layout"), py::arg("rows"), py::arg("columns"),
           py::arg("depth"), py::arg("alignment") = kPackBytes)
      .def_readonly("form", &Problem::form)
      .def_readonly("layout", &Problem::layout);
  py::class_<Plan>(module, "Plan")
      .def(py::init(&make_plan), py::arg("coarse"), py::arg("fine") = py::none(), py::arg("slices") = 1,
           py::arg("swapped") = false, py::arg("order") = py::none())
      .def_property_readonly("coarse", [](const Plan& plan) { return pair_of(plan.coarse); })
      .def_property_readonly(
          "fine", [](const Plan& plan) { return plan.fine ? std::optional(pair_of(*plan.fine)) : std::nullopt; })
      .def_readonly("slices", &Plan::slices)
      .def_readonly("swapped", &Plan::swapped)
      .def_readonly("stationary", &Plan::stationary);
  module.def("stationary_plans", stationary_plans);
  py::class_<Profile>(module, "Profile").def(py::init(&make_profile));
  py::class_<Schedule>(module, "Schedule")
      .def(py::init(&schedule_for))
      .def_readonly("blocks", &Schedule::blocks)
      .def_property_readonly("order",
                             [](const Schedule& each) { return std::pair(each.order.width, each.order.of_columns); })
      .def("tiles", tiles_of)
      .def("traffic", wave_traffic);
}

const Bindings dense_bindings([](py::module_& parent) {
  py::module_ module = parent.def_submodule("dense");
  bind_types(module);
  module.def("tile_shapes", [](Form form, Layout layout, int capability, bool portable) {
    std::vector<Pair> pairs;
    for (const TileShape shape : tile_shapes(form, layout, capability, portable)) pairs.push_back(pair_of(shape));
    return pairs;
  });
  module.def("candidates", [](const Problem& problem, const Device& device, const Profile& profile) {
    std::vector<std::pair<Plan, double>> found;
    for (const auto& [plan, us] : candidates_for(problem, device, profile)) found.emplace_back(plan, us);
    return found;
  });
  module.def("choose", [](const Problem& problem, const Device& device, const Profile& profile) {
    return described(problem, choose(problem, device, profile));
  });
  module.def("contenders", [](const Problem& problem, const Device& device, const Profile& profile) {
    std::vector<Plan> plans;
    if (!is_worth_autotuning(problem, device, choose(problem, device, profile))) return plans;
    for (const Candidate& each : contenders_for(problem, device, profile)) plans.push_back(each.plan);
    return plans;
  });
  module.def("nominal_profile", nominal_profile);
  module.def("set_profile_source", [](std::function<std::pair<Profile, Profile>(int, bool)> source) {
    set_profile_source(
        [source](int device, bool may_measure) { return std::make_from_tuple<Profiles>(source(device, may_measure)); });
  });

  module.def("problem", dense_problem);
  module.def(
      "choose_here",
      [](const Problem& problem, c10::Device device, bool portable) {
        require(device.is_cuda(), "only a GPU has a choice of dense kernels");
        return described(problem, choose_dense(Scope(device).context(), problem, portable));
      },
      WithoutGil());
  module.def(
      "linear",
      [](const at::Tensor& x, const at::Tensor& weight, const TensorEpilogue& epilogue, const OptionalTensor& row_scale,
         std::string_view kernel, bool portable, const std::optional<Plan>& plan) {
        return linear(x, weight, epilogue, row_scale, {linear_kernel_named(kernel), portable, plan});
      },
      WithoutGil());
  module.def("time_us", time_us, WithoutGil());
});

}  // namespace
}  // namespace gcnrt::dense
