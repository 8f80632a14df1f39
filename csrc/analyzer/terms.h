// The GPU cost model's coefficients. benchmarks/cost_model/fit.py fits and rewrites the numbers.
//
// A term turns a load, counted by gpu_cost.cpp, into microseconds on one resource. Bytes are counted in microseconds of
// the device's memory bandwidth and work in cycles of one multiprocessor, so that the fit carries over to other GPUs.
#pragma once

namespace gcnrt {

// Fixed time adds up. The other resources work side by side.
enum Resource { kFixed, kMemory, kL2, kIssue, kLatency, kTail, kResources };

struct Term {
  const char* name;
  Resource resource;
  double coefficient;
};

// Resources combine as the p-norm of their times with this p: between their sum and their maximum.
inline constexpr int kOverlap = 4;

namespace term {

// Any kernel.
inline constexpr Term kLaunch{"Launch", kFixed, 1.14};
inline constexpr Term kCopyLaunch{"CopyLaunch", kFixed, 1.87};
inline constexpr Term kCopiedBytes{"CopiedBytes", kFixed, 9.59e-05};
inline constexpr Term kCopiedElements{"CopiedElements", kFixed, 1.21};

// spmm and sag.
inline constexpr Term kGroupList{"GroupList", kFixed, 0.588};
inline constexpr Term kSplitRow{"SplitRow", kFixed, 1.6};
inline constexpr Term kSplitRowPasses{"SplitRowPasses", kFixed, 0.172};
inline constexpr Term kLongestPasses{"LongestPasses", kFixed, 0.157};
inline constexpr Term kLongestLoads{"LongestLoads", kFixed, 0.000589};
inline constexpr Term kLongestPassesCold{"LongestPassesCold", kFixed, 0.0577};
inline constexpr Term kLastWave{"LastWave", kFixed, 0.266};
inline constexpr Term kStreamedBytes{"StreamedBytes", kMemory, 1.39};
inline constexpr Term kShortSegments{"ShortSegments", kMemory, 0.0507};
inline constexpr Term kUnalignedBytes{"UnalignedBytes", kMemory, 2.39};
inline constexpr Term kScatteredRows{"ScatteredRows", kMemory, 3.18};
inline constexpr Term kNearMisses{"NearMisses", kMemory, 0.364};
inline constexpr Term kEvenMisses{"EvenMisses", kMemory, 0.0552};
inline constexpr Term kFarMisses{"FarMisses", kMemory, 0.458};
inline constexpr Term kL2Bytes{"L2Bytes", kL2, 0.462};
inline constexpr Term kL2MissesOfBlock{"L2MissesOfBlock", kL2, 0.0477};
inline constexpr Term kL2Lines{"L2Lines", kL2, 0.451};
inline constexpr Term kL2Requests{"L2Requests", kL2, 0.54};
inline constexpr Term kL2EvenBytes{"L2EvenBytes", kL2, 0.0192};
inline constexpr Term kIndexRequests{"IndexRequests", kL2, 1.29};
inline constexpr Term kL2Streamed{"L2Streamed", kL2, 2.14};
inline constexpr Term kPartialBytes{"PartialBytes", kL2, 1.74};
inline constexpr Term kWarps{"Warps", kIssue, 24.1};
inline constexpr Term kLoads{"Loads", kIssue, 0.000175};
inline constexpr Term kElements{"Elements", kIssue, 0.486};
inline constexpr Term kTags{"Tags", kIssue, 0.193};
inline constexpr Term kIndexTags{"IndexTags", kIssue, 0.113};
inline constexpr Term kShuffles{"Shuffles", kIssue, 0.714};
inline constexpr Term kStores{"Stores", kIssue, 0.416};
inline constexpr Term kSplitWarps{"SplitWarps", kIssue, 90.8};
inline constexpr Term kBlocks{"Blocks", kIssue, 48.9};
inline constexpr Term kWarpWaits{"WarpWaits", kLatency, 885};
inline constexpr Term kRowWaits{"RowWaits", kLatency, 1.39e+03};
inline constexpr Term kWarpWaitsCold{"WarpWaitsCold", kLatency, 969};
inline constexpr Term kWarpWaitsUnfetched{"WarpWaitsUnfetched", kLatency, 0.0264};
inline constexpr Term kRowGroupWaits{"RowGroupWaits", kLatency, 17.6};
inline constexpr Term kGroupWaits{"GroupWaits", kLatency, 499};
inline constexpr Term kPassWaits{"PassWaits", kLatency, 579};
inline constexpr Term kPassWaitsCold{"PassWaitsCold", kLatency, 512};
inline constexpr Term kBlockPassWaits{"BlockPassWaits", kLatency, 189};
inline constexpr Term kSplitWaits{"SplitWaits", kLatency, 4.66e+03};
inline constexpr Term kTailPasses{"TailPasses", kTail, 0.133};

// spmm_tc.
inline constexpr Term kTileLaunch{"TileLaunch", kFixed, 1.99};
inline constexpr Term kTileStages{"TileStages", kFixed, 565};
inline constexpr Term kTileProducts{"TileProducts", kFixed, 240};
inline constexpr Term kTileWeightedProducts{"TileWeightedProducts", kFixed, 401};
inline constexpr Term kTileNarrowStages{"TileNarrowStages", kFixed, 112};
inline constexpr Term kTileCopiesByPack{"TileCopiesByPack", kFixed, 11.2};
inline constexpr Term kTileCopiesInBulk{"TileCopiesInBulk", kFixed, 237};
inline constexpr Term kTilePieces{"TilePieces", kFixed, 1.67e+03};
inline constexpr Term kTileSerialStages{"TileSerialStages", kFixed, 1.22};
inline constexpr Term kTileStreamedBytes{"TileStreamedBytes", kMemory, 0.111};
inline constexpr Term kTileMisses{"TileMisses", kMemory, 2.47e-05};

// sag_push.
inline constexpr Term kPushLaunches{"PushLaunches", kFixed, 2.61};
inline constexpr Term kPushRun{"PushRun", kTail, 0.226};
inline constexpr Term kPushBytes{"PushBytes", kFixed, 0.783};
inline constexpr Term kPushEdges{"PushEdges", kFixed, 1.62};
inline constexpr Term kPushScalars{"PushScalars", kFixed, 1.13};
inline constexpr Term kPushStreamedBytes{"PushStreamedBytes", kFixed, 1.39};
inline constexpr Term kPushMisses{"PushMisses", kFixed, 0.256};

// cusparse.
inline constexpr Term kLibraryLaunch{"LibraryLaunch", kFixed, 6.19};
inline constexpr Term kLibraryEdges{"LibraryEdges", kFixed, 2.29};
inline constexpr Term kLibraryRows{"LibraryRows", kFixed, 7.91};
inline constexpr Term kLibraryBytes{"LibraryBytes", kFixed, 0.653};
inline constexpr Term kLibraryStreamedBytes{"LibraryStreamedBytes", kFixed, 4.38};
inline constexpr Term kLibraryMisses{"LibraryMisses", kFixed, 0.508};
inline constexpr Term kLibraryUnaligned{"LibraryUnaligned", kFixed, 0.571};
inline constexpr Term kLibraryRepeatable{"LibraryRepeatable", kFixed, 1.62e-05};

}  // namespace term
}  // namespace gcnrt
