// What the torch operators of every family share.
#pragma once

#include <torch/library.h>

#include "common/errors.h"

namespace gcnrt {

// An operator that finds a graph synchronises for a checksum and keeps plans between calls, so the compiler must leave
// it out of its CUDA graphs.
enum class Synchronises { kNo, kYes };

// For every device. gcnrt/ops registers its fake tensor rule and its derivatives.
template <class Result, class... Arguments>
void define_operator(torch::Library& library, Result (*body)(Arguments...), Synchronises synchronises,
                     const std::string& schema) {
  const auto with_torch_errors = [body](Arguments... arguments) -> Result {  // The dispatcher knows no others.
    try {
      return body(arguments...);
    } catch (const IndexError& error) {
      C10_THROW_ERROR(IndexError, error.what());
    } catch (const ValueError& error) {
      C10_THROW_ERROR(ValueError, error.what());
    } catch (const OutOfMemory& error) {
      C10_THROW_ERROR(OutOfMemoryError, error.what());
    }
  };
  std::vector tags{at::Tag::pt2_compliant_tag};
  if (synchronises == Synchronises::kYes) tags.push_back(at::Tag::cudagraph_unsafe);
  library.def(schema.c_str(), torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, with_torch_errors), tags);
}

}  // namespace gcnrt
