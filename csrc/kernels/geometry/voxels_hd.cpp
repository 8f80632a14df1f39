#include "common/errors.h"
#include "common/for_each.h"
#include "kernels/geometry/clusters.h"

namespace gcnrt::geometry {

template <class Real>
void number_voxels(const Context& context, const Points<Real>& points, const VoxelGrid<Real>& grid, int64_t* voxels) {
  constexpr int kNotFinite = 0, kBadSize = 1, kTooMany = 2, kFaults = 3;
  const auto faults = zeros<int>(context, kFaults);
  int* const from_end = faults.data();
  for_each(context, points.count, [=] GCNRT_HD(int64_t point) {
    const auto note = [&](int fault) { atomic_min(from_end + fault, point - points.count); };
    int64_t voxel = 0, stride = 1;
    const auto advance = [&](double steps, double of) {
      constexpr double kMostVoxels = 0x1p62;
      if (!((std::abs(steps) + std::abs(of) + 1) * std::abs(double(stride)) < kMostVoxels)) return note(kTooMany);
      voxel += int64_t(steps) * stride;
      stride *= int64_t(of) + 1;
    };
    for (int axis = 0; axis < points.dimensions; ++axis) {
      const Real at = points[point][axis], size = grid.size[axis], start = grid.start[axis];
      if (!(std::abs(at) < Real(INFINITY))) note(kNotFinite);
      if (!(size > 0)) note(kBadSize);
      advance((at - start) / size, (grid.end[axis] - start) / size);
    }
    advance(points.cloud_of(point) - (grid.first_cloud ? *grid.first_cloud : 0), 0);
    voxels[point] = voxel;
  });
  const std::vector<int> found = download(context, faults);
  require(!found[kNotFinite], "pos[", points.count + found[kNotFinite], "] has a NaN or an infinite coordinate");
  require(!found[kBadSize], "size must be above zero along every axis");
  require(!found[kTooMany], "the grid has more voxels than int64 can number. Use a larger size, remove outliers, and ",
          "check that start and end are finite");
}

template void number_voxels(const Context&, const Points<float>&, const VoxelGrid<float>&, int64_t*);
template void number_voxels(const Context&, const Points<double>&, const VoxelGrid<double>&, int64_t*);

}  // namespace gcnrt::geometry
