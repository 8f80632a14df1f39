// Every kernel family that runs on a graph. Of candidates with equal estimates, the earlier family's comes first.
#pragma once

#include "kernels/family/family.h"

namespace gcnrt {

// Their names are what users may force.
extern const Family kSag, kSagPush, kSpmm, kSpmmTc, kCusparse;
inline constexpr const Family* kAggregations[] = {&kSag, &kSagPush, &kSpmm, &kSpmmTc, &kCusparse};

// Each is forced by the aggregation of its name.
extern const Family kPassOnRows, kPassOnGroups;
inline constexpr const Family* kEdgePasses[] = {&kPassOnRows, &kPassOnGroups};

extern const Family kAttentionOnTiles;
inline constexpr const Family* kAttentions[] = {&kPassOnRows, &kPassOnGroups, &kAttentionOnTiles};

extern const Family kEdges, kEdgesByTarget;
inline constexpr const Family* kEdgeOps[] = {&kEdges, &kEdgesByTarget};

inline Families families_for(Primitive primitive) {
  if (primitive == Primitive::kAggregate) return kAggregations;
  if (primitive >= Primitive::kAttention) return kAttentions;
  return primitive == Primitive::kEdgeOp ? Families(kEdgeOps) : kEdgePasses;
}

}  // namespace gcnrt
