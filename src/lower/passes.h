// The passes of lowering, in their order. Each edits the Context of one kernel, and throws
// ScheduleError if the schedule asks for what cannot be done. Where a pass is defined, a comment
// gives its input, its output and what it refuses, with a nest before and after. Those are
// shortened from what `show --as lowered --after PASS` prints.
//
// To add a pass: declare it here, and give it a line in a list in lower.cc.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

// ---- For a GPU ----

void balance_tiles(Context& context);              // balanced_tiles.cc
void find_tf32_buffers(Context& context);          // blocks.cc
void lower_blocks(Context& context);               // blocks.cc
void join_cluster_loops(Context& context);         // cluster_reduce.cc
void compact_buffers(Context& context);            // buffers.cc
void specialize_warps(Context& context);           // warp_specialization.cc
void bind_threads(Context& context);               // warp_specialization.cc
void infer_layouts(Context& context);              // layout_inference.cc
void elide_zero_init(Context& context);            // zero_init.cc
void confine_masks(Context& context);              // edge_masks.cc
void skip_unit_factors(Context& context);          // unit_factors.cc
void load_registers_ahead(Context& context);       // loads_ahead.cc
void overlap_iterations(Context& context);         // overlap.cc
void exchange_in_cluster(Context& context);        // cluster_reduce.cc
void lower_all_reduces(Context& context);          // all_reduce.cc
void lower_stream_k(Context& context);             // stream_k.cc
void build_multistage_pipeline(Context& context);  // multistage_pipeline.cc
void build_mbarrier_pipeline(Context& context);    // mbarrier_pipeline.cc
void narrow_mmas(Context& context);                // balanced_tiles.cc
void prefetch_first_steps(Context& context);       // prefetch.cc
void commit_async_groups(Context& context);        // barriers.cc
void delay_mma_waits(Context& context);            // mma_waits.cc
void insert_cluster_barriers(Context& context);    // barriers.cc
void insert_barriers(Context& context);            // barriers.cc
void clip_tma_stores(Context& context);            // balanced_tiles.cc
void unswitch_loops(Context& context);             // unswitch.cc
void pair_halves(Context& context);                // pair_halves.cc
void vectorize_accesses(Context& context);         // vectorize.cc
void emit_kernel(Context& context);                // emit.cc

// ---- For a CPU, after lower_blocks and unswitch_loops ----

void split_vectors(Context& context);          // cpu_loops.cc
void place_cpu_buffers(Context& context);      // cpu_buffers.cc
void promote_to_registers(Context& context);   // cpu_promotion.cc
void unroll_register_loops(Context& context);  // cpu_loops.cc
void emit_cpu_kernel(Context& context);        // cpu_emit.cc

/// How many threads share a parallel loop of that extent.
int64_t threads_sharing(const Index& extent, const Target& target);
/// Once all a plan's kernels are lowered: adds the temporary that holds their shared arrays.
void add_scratch(kir::Plan& plan);

}  // namespace tilewright::lowering
