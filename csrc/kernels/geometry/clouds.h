// Batches of point clouds, and the one pass that checks them.
#pragma once

#include <cmath>

#include "common/context.h"

namespace gcnrt::geometry {

inline constexpr int64_t kMostClouds = 100'000'000;

template <class Real>
struct Points {
  const Real* coordinates;  // [count, dimensions]
  const int64_t* batch;     // Each point's cloud. Null if all are in the first.
  int count;
  int dimensions;

  GCNRT_HD const Real* operator[](int64_t point) const { return coordinates + point * dimensions; }
  GCNRT_HD int64_t cloud_of(int64_t point) const { return batch ? batch[point] : 0; }

  // Where a cloud starts, or would.
  GCNRT_HD int first_of(int64_t cloud) const {
    return batch ? count_below(batch, count, cloud) : cloud > 0 ? count : 0;
  }
};

// Distances are sums of squared differences, which stay accurate far from the origin. The sum never falls as a term
// grows, so that the same sum of lower bounds is a lower bound, rounding included.
template <class Real>
GCNRT_HD Real add_square(Real sum, Real difference) {
#ifdef __CUDA_ARCH__
  return fma(difference, difference, sum);
#else
  return sum + difference * difference;
#endif
}

// What is known of one set of points. A place is -1 if there is none.
struct Inspection {
  int first_not_finite;
  int first_out_of_order;  // Its cloud is negative, or below that of the point before.
  int64_t last_cloud;      // -1 without points.
};

struct CloudSurvey {
  Inspection points, queries;
  int smallest, largest;  // The sizes of the clouds of points that have a query.
  bool squares_overflow, squares_vanish;

  int64_t clouds() const { return std::max(points.last_cloud, queries.last_cloud) + 1; }
};

// The two may be the same. Synchronises.
template <class Real>
CloudSurvey survey_clouds(const Context& context, const Points<Real>& points, const Points<Real>& queries);

// Where each cloud starts, and then the end.
template <class Real>
Buffer<int> cloud_starts(const Context& context, const Points<Real>& points, int clouds);

}  // namespace gcnrt::geometry
