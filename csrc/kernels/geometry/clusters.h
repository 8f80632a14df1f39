// Clusters for pooling: the voxels of a grid, and a greedy matching.
#pragma once

#include "kernels/geometry/clouds.h"

namespace gcnrt::geometry {

template <class Real>
struct VoxelGrid {
  const Real *size, *start, *end;  // Of each axis.
  const int64_t* first_cloud;      // Whose voxels come first. Null for cloud zero.
};

// Voxels are counted along the first axis first, and by cloud last. The clouds may be in any order. Synchronises, and
// raises ValueError for a point that has no voxel.
template <class Real>
void number_voxels(const Context& context, const Points<Real>& points, const VoxelGrid<Real>& grid, int64_t* voxels);

struct Matching {
  const int64_t *rows, *columns;  // Of each edge, unchecked.
  const double* weights;          // May be null.
  int edges, nodes;
  const int64_t* turns;  // Of each node: a permutation.
  bool in_rounds;        // As on a GPU. The result is the same.
};

// In its turn, a node that is still free takes its heaviest free neighbour, or without weights its first. Each node's
// cluster is the lower id of its pair. Synchronises, and raises IndexError for a node out of range.
void match_greedily(const Context& context, const Matching& matching, int64_t* clusters);

}  // namespace gcnrt::geometry
