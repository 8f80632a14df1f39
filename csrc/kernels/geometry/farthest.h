// Farthest point sampling: each cloud starts at one point, and then takes the one farthest from all that it has taken.
#pragma once

#include "kernels/geometry/clouds.h"

namespace gcnrt::geometry {

// Where each cloud's samples start, and then their number. A share is rounded up in float32, as PyG's is.
Buffer<int> sample_offsets(const Context& context, const Buffer<int>& starts, float ratio);

// `key` draws each cloud's first sample, which without it is the cloud's first point. The lower id wins a tie.
template <class Real>
void sample_farthest(const Context& context, const Points<Real>& points, const Buffer<int>& starts, int largest,
                     const Buffer<int>& offsets, const int64_t* key, int64_t* samples);

}  // namespace gcnrt::geometry
