// Every primitive. include/tilewright/schedule.h says what each does.
#pragma once

#include "schedule/primitive.h"

namespace tilewright {

extern const Primitive kGetBlock, kGetLoops, kGetTile, kSampleCategorical;    // lookup.cc
extern const Primitive kSplit, kFuse, kReorder;                               // loops.cc
extern const Primitive kMerge;                                                // merge.cc
extern const Primitive kBind, kUnroll, kVectorize, kDistribute, kMulticast;   // modes.cc
extern const Primitive kParallel, kStreamK, kPipeline, kDependentLaunch;      // modes.cc
extern const Primitive kPrefetch, kBalance, kPairTiles, kOverlap, kPingPong;  // modes.cc
extern const Primitive kTrim;                                                 // trim.cc
extern const Primitive kReindex, kCacheRead, kCacheWrite;                     // cache.cc
extern const Primitive kComputeAt, kReverseComputeAt;                         // compute_at.cc
extern const Primitive kComputeInline, kReverseComputeInline;                 // inline.cc
extern const Primitive kTransformBlockLayout, kSplitIterator;                 // iterators.cc
extern const Primitive kSkipTerms;                                            // skip_terms.cc
extern const Primitive kExtract, kPackBits, kPrepare;                         // prepare.cc
extern const Primitive kGroupRows;                                            // group_rows.cc
extern const Primitive kPad;                                                  // pad.cc
extern const Primitive kDecomposeReduction;                                   // reduction.cc
extern const Primitive kRfactor;                                              // rfactor.cc
extern const Primitive kHoistFactors, kRebase;                                // rescale.cc
extern const Primitive kRollingUpdate;                                        // rolling_update.cc
extern const Primitive kConvertFactor, kNarrowSums, kHoistCast;               // types.cc
extern const Primitive kSetScope, kTransformLayout, kSwizzle, kMultiBuffer;   // buffers.cc
extern const Primitive kStorageAlign, kAssumeAligned, kCacheHint;             // buffers.cc
extern const Primitive kBlockize, kAnnotate, kAnnotateInit, kUnannotate;      // tiles.cc
extern const Primitive kTensorize;                                            // tiles.cc

inline constexpr std::array kPrimitives{
    &kGetBlock,
    &kGetLoops,
    &kGetTile,
    &kSampleCategorical,
    &kSplit,
    &kFuse,
    &kReorder,
    &kMerge,
    &kBind,
    &kParallel,
    &kUnroll,
    &kVectorize,
    &kDistribute,
    &kStreamK,
    &kBalance,
    &kPairTiles,
    &kMulticast,
    &kPipeline,
    &kOverlap,
    &kPingPong,
    &kTrim,
    &kDependentLaunch,
    &kPrefetch,
    &kReindex,
    &kCacheRead,
    &kCacheWrite,
    &kComputeAt,
    &kReverseComputeAt,
    &kComputeInline,
    &kReverseComputeInline,
    &kTransformBlockLayout,
    &kSplitIterator,
    &kSkipTerms,
    &kExtract,
    &kPackBits,
    &kPrepare,
    &kGroupRows,
    &kPad,
    &kDecomposeReduction,
    &kRfactor,
    &kHoistFactors,
    &kRebase,
    &kRollingUpdate,
    &kConvertFactor,
    &kNarrowSums,
    &kHoistCast,
    &kSetScope,
    &kTransformLayout,
    &kSwizzle,
    &kMultiBuffer,
    &kStorageAlign,
    &kAssumeAligned,
    &kCacheHint,
    &kBlockize,
    &kAnnotate,
    &kAnnotateInit,
    &kUnannotate,
    &kTensorize,
};

// ---- Preconditions that several share. Each throws ScheduleError. ----

void require_serial(const Loop& loop);
void require_untiled(const BlockSite& block);
/// Unattached, in no tile, and the only writer of its result.
void require_free_standing(const Program& program, const BlockSite& block);
/// Free-standing, and still in one serial loop for each iterator.
void require_unscheduled(const Program& program, const BlockSite& block);
void require_plain_target(const Block& block);
/// No loop runs over both kinds of a block's iterators. So in any order of its loops, the term at
/// which a reduction starts comes first.
void require_one_kind(const Loop& loop, const Block& block);
/// Factor 0 or 1 of a sum of products.
Expr require_factor(const Block& block, int64_t which);
/// Each loop must be all that the one before it holds.
void require_directly_nested(const std::vector<LoopSite>& loops);

}  // namespace tilewright
