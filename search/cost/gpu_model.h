// The analytical model of a GPU. From a kernel's counts (gpu_counts.h) it finds the cycles that
// each unit would need if it were the only limit: tensor cores, shared memory, issue, L2, DRAM,
// power and so on. A norm joins these limits. To add a cost, give it a member of Costs, use it in a
// limit, and list it in benchmarks/fit.cc.
#pragma once

#include <vector>

#include "search/cost/analytical_model.h"
#include "search/cost/gpu_counts.h"

namespace tilewright {

/// What things cost on one SM, in cycles unless a comment says otherwise.
/// benchmarks/README.md says how they were fitted.
struct Costs {
  /// For each cycle of the matrix units' peak rate: a warpgroup's instructions, and a warp's.
  double warpgroup_matrix = 0.392;
  double warp_matrix = 0.473;
  /// The matrix units idle this long in a step that awaits its MMAs, unless another warpgroup has
  /// some in flight.
  double drain = 99.4;
  double step = 13.6;
  double barrier_step = 59.6;
  /// The share of shared memory's time that still counts when registers are loaded a step ahead.
  double exposed_ahead = 0.863;

  double instruction = 0.291;
  double index_step = 0.535;
  double producer_instruction = 3.9;
  /// An instruction of a warp that has its scheduler to itself takes so many times as long.
  double lone_warp = 2.76;

  double tile_pass = 0.567;
  double warp_pass = 0.827;
  double shared_pass = 1.59;
  double global_pass = 1.33;

  /// For a byte between L2 and one SM; and for each SM, when all are asking.
  double link_byte = 0.00438;
  double l2_byte = 0.00787;
  /// For a byte that another CTA multicasts to it.
  double received_byte = 0.00355;
  /// For a byte of an epilogue: stored by threads, stored by a tensor map, loaded, or from a peer.
  double stored_byte = 0.0248;
  double mapped_stored_byte = 0.0106;
  double awaited_byte = 0.025;
  double remote_byte = 0.0488;
  /// For each line and each box that a tensor map moves.
  double box_line = 0.37;
  double extra_line = 3.66;
  double gathered_line = 1.52;
  double outside_row = 2.83;
  double stored_line = 0.412;
  double box = 34.2;
  double store_handover = 179;

  /// Over what DRAM's peak rate would give.
  double dram_read = 0.991;
  double dram_write = 1.08;
  /// The share of L2 in which what is read again stays.
  double usable_l2 = 0.299;

  /// A card slows down to keep within its power. These are shares of an SM's for one cycle.
  double matrix_energy = 0.516;
  double pass_energy = 0.134;
  double l2_byte_energy = 0.00182;
  double dram_byte_energy = 0.023;

  /// How long a stage's first bytes take from L2, and how much longer from DRAM.
  double refill = 660;
  double dram_refill = 330;
  double round_trip = 288;
  /// How long consumers hold a stage, in steps; and how much longer for each batch of MMAs that
  /// they leave in flight.
  double stage_hold = 1.27;
  double lag_hold = 0.76;

  double tile = 148;
  /// The share of an epilogue that is not hidden by another CTA, or by the other warpgroup of a
  /// ping-pong kernel.
  double exposed_to_cta = 0.833;
  double exposed_to_ping_pong = 0.233;

  /// A kernel with several pipelines runs in phases: a product, the threads' work on its results,
  /// and another product. These stand in for `warpgroup_matrix` and `instruction`.
  double phased_matrix = 0.966;
  double phased_instruction = 0.202;
  double special_instruction = 2.13;
  /// For one warpgroup's phases end to end: the weight of its instructions; each pipeline step;
  /// and each tile.
  double phase_latency = 0.501;
  double phase_step = 264;
  double phase_tile = 1060;
  double phase_reload = 1220;
  /// What it saves by prefetching its first tiles.
  double prefetch_gain = 212;
  /// The share of its products that a warpgroup still waits for, in an overlapped loop and under
  /// ping-pong.
  double exposed_overlapped = 0.263;
  double exposed_in_turns = 0.156;
  double phase_sharpness = 1.89;
  /// The share of the time for which such a kernel's stages are held that delays their refill.
  double phase_hold = 0.105;

  /// Between the starts of a grid's CTAs on an SM; and each one's own time to start and end.
  double cta_start = 223;
  double cta_life = 297;
  /// CTAs start more slowly if their launch is dependent, but a plain launch takes longer itself.
  double dependent_cta_start = 134;
  double launch = 1300;
  double plain_launch = 161;
  double pipeline_start = 1690;
  double cluster_launch = 766;
  double cluster_sum = 290;

  /// The exponents of the norms that join an SM's limits, and then those of the whole card.
  /// A norm exceeds its largest term when others are close to it, which is why a unit's own cost
  /// may be under 1.
  double sharpness = 1.79;
  double card_sharpness = 2.45;
};

/// One kernel, as far as its time depends on it.
struct KernelProfile {
  Resources resources;
  GpuCounts counts;
  bool is_dependent = false;
  /// Whether warps load their registers a step ahead of their arithmetic.
  bool loads_ahead = false;
};

/// Those of a schedule, with a value for each dynamic size. Throws as `estimate` does.
std::vector<KernelProfile> profiles_of(const Program& program, const Target& target,
                                       std::span<const int64_t> sizes);

/// Of kernels that run in turn. The features are those of the longest.
Estimate time_of(std::span<const KernelProfile> kernels, const Target& target, const Costs& costs);
double seconds_of(std::span<const KernelProfile> kernels, const Target& target, const Costs& costs);

}  // namespace tilewright
