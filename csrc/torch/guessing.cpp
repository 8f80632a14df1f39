#include "torch/guessing.h"

#include <ATen/SavedTensorHooks.h>

#include <algorithm>

#include "torch/bindings.h"

namespace gcnrt {
namespace {

// After anything was found stale. So at most one call in nine is repeated, however often edges change.
constexpr int kCallsWithoutGuessing = 8;

thread_local int calls_before_guessing = 0;
thread_local Guessing::Guesses* open_guesses = nullptr;

bool were_right(const Guessing::Guesses& guesses) {
  return std::ranges::all_of(guesses, [](const auto& guess) { return are_current(guess.first, guess.second); });
}

py::object ahead_of_checks(const py::object& run, const py::args& args, const py::kwargs& keywords) {
  const auto call = [&] {
    PyObject* const result = PyObject_Call(run.ptr(), args.ptr(), keywords.ptr());
    return result ? py::reinterpret_steal<py::object>(result) : throw py::error_already_set();
  };
  if (calls_before_guessing > 0) {
    --calls_before_guessing;
    return call();
  }
  if (open_guesses || at::SavedTensorDefaultHooks::get_hooks(true))
    return call();  // A checkpoint counts what is saved.
  Guessing::Guesses guesses;
  try {
    const Guessing guessing(&guesses);
    py::object result = call();
    if (were_right(guesses)) return result;
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) || were_right(guesses)) throw;
  }
  return call();
}

const Bindings guessing_bindings([](py::module_& module) { module.def("ahead_of_checks", ahead_of_checks); });

}  // namespace

bool are_current(const Stamps& cached, const Stamps& present) {
  const py::gil_scoped_release released;
  const auto read = [](const auto& stamp) { return stamp->read(); };
  if (std::ranges::equal(cached, present, {}, read, read)) return true;
  calls_before_guessing = kCallsWithoutGuessing;
  return false;
}

bool seem_current(const Stamps& cached, const Stamps& present) {
  if (!open_guesses) return are_current(cached, present);
  open_guesses->emplace_back(cached, present);
  return true;
}

Guessing::Guessing(Guesses* guesses) : outer_(std::exchange(open_guesses, guesses)) {}

Guessing::~Guessing() { open_guesses = outer_; }

}  // namespace gcnrt
