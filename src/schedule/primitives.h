// Every primitive. include/tilewright/schedule.h says what each does.
#pragma once

#include "schedule/primitive.h"

namespace tilewright {

extern const Primitive kGetBlock, kGetLoops, kGetTile, kSampleCategorical;   // lookup.cc
extern const Primitive kSplit, kFuse, kReorder;                              // loops.cc
extern const Primitive kBind, kUnroll, kVectorize, kDistribute, kMulticast;  // modes.cc
extern const Primitive kPipeline, kDependentLaunch;                          // modes.cc
extern const Primitive kReindex, kCacheWrite;                                // cache.cc
extern const Primitive kComputeAt, kReverseComputeAt;                        // compute_at.cc
extern const Primitive kComputeInline, kReverseComputeInline;                // inline.cc
extern const Primitive kPad;                                                 // pad.cc
extern const Primitive kDecomposeReduction;                                  // reduction.cc
extern const Primitive kSetScope, kTransformLayout, kSwizzle, kMultiBuffer;  // buffers.cc
extern const Primitive kAssumeAligned;                                       // buffers.cc
extern const Primitive kBlockize, kAnnotate, kTensorize;                     // tiles.cc

inline constexpr std::array kPrimitives{
    &kGetBlock,      &kGetLoops,
    &kGetTile,       &kSampleCategorical,
    &kSplit,         &kFuse,
    &kReorder,       &kBind,
    &kUnroll,        &kVectorize,
    &kDistribute,    &kMulticast,
    &kPipeline,      &kDependentLaunch,
    &kReindex,       &kCacheWrite,
    &kComputeAt,     &kReverseComputeAt,
    &kComputeInline, &kReverseComputeInline,
    &kPad,           &kDecomposeReduction,
    &kSetScope,      &kTransformLayout,
    &kSwizzle,       &kMultiBuffer,
    &kAssumeAligned, &kBlockize,
    &kAnnotate,      &kTensorize,
};

// ---- Preconditions that several share. Each throws ScheduleError. ----

void require_serial(const Loop& loop);
void require_untiled(const BlockSite& block);
/// Unattached, in no tile, and the only writer of its result.
void require_free_standing(const Program& program, const BlockSite& block);
/// Each loop must be all that the one before it holds.
void require_directly_nested(const std::vector<LoopSite>& loops);

}  // namespace tilewright
