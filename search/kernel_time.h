// From a kernel's work to its time.
#pragma once

#include <vector>

#include "search/physics.h"
#include "search/work.h"

namespace tilewright {

/// What things cost on one processor, in cycles unless a comment says otherwise.
/// benchmarks/README.md says how they were fitted.
struct Costs {
  /// For each cycle of the matrix units' peak rate: a warpgroup's instructions, and a warp's.
  double warpgroup_matrix = 0.59;
  double warp_matrix = 0.66;
  /// The matrix units idle this long in a step that awaits its MMAs, unless another team covers.
  double drain = 159;
  double step = 18.6;
  double barrier_step = 61.6;

  double instruction = 0.31;
  double index_step = 0.456;
  double producer_instruction = 3.58;
  /// An instruction of a warp that has its scheduler to itself takes so many times as long.
  double lone_warp = 2.2;

  double tile_pass = 0.739;
  double warp_pass = 1.37;
  double shared_pass = 1.1;
  double global_pass = 1;

  /// For a byte between L2 and one processor; and for each processor, when all are asking.
  double link_byte = 0.00579;
  double l2_byte = 0.00644;
  /// For a byte of an epilogue: stored by threads, stored by a tensor map, loaded, or from a peer.
  double stored_byte = 0.0437;
  double mapped_stored_byte = 0.0181;
  double awaited_byte = 0.0344;
  double remote_byte = 0.0819;
  /// For each line and each box that a tensor map moves.
  double box_line = 0.465;
  double gathered_line = 2.51;
  double stored_line = 0.854;
  double box = 19.3;
  double store_handover = 178;

  /// Over what DRAM's peak rate would give.
  double dram_read = 1.24;
  double dram_write = 1.08;
  /// The share of L2 in which what is read again stays.
  double usable_l2 = 0.281;

  /// A card slows down to keep within its power. These are shares of a processor's for one cycle.
  double matrix_energy = 1.07;
  double pass_energy = 0.138;
  double l2_byte_energy = 0.00257;
  double dram_byte_energy = 0.0167;

  /// How long a slot's first bytes take from L2, and how much longer from DRAM.
  double refill = 612;
  double dram_refill = 768;
  double round_trip = 454;
  /// The share of a step for which it keeps its slot, and for each step of lag.
  double slot_hold = 1.51;
  double lag_hold = 0.675;

  double tile = 168;
  /// The share of an epilogue that is not hidden by another CTA, or by the next turn.
  double exposed_to_cta = 0.82;
  double exposed_to_turn = 0.178;

  /// Between the starts of a grid's CTAs on a processor; and each one's own time to start and end.
  double cta_start = 211;
  double cta_life = 606;
  /// CTAs start more slowly if their launch is dependent, but a plain launch takes longer itself.
  double dependent_cta_start = 97.9;
  double launch = 1300;
  double plain_launch = 360;
  double ring_start = 1020;
  double cluster_launch = 1060;
  double cluster_sum = 479;

  /// The exponents of the norms that join a processor's limits, and then those of the whole card.
  /// Limits that are close hinder one another, which is why a unit's own cost may be under 1.
  double sharpness = 2.13;
  double card_sharpness = 15.4;
};

/// One kernel, as far as its time depends on it.
struct KernelProfile {
  Resources resources;
  Work work;
  bool is_dependent = false;
};

/// Those of a schedule, with a value for each dynamic size. Throws as `estimate` does.
std::vector<KernelProfile> profiles_of(const Program& program, const Target& target,
                                       std::span<const int64_t> sizes);

/// Of kernels that run in turn. The features are those of the longest.
Estimate time_of(std::span<const KernelProfile> kernels, const Target& target);
double seconds_of(std::span<const KernelProfile> kernels, const Target& target, const Costs& costs);

}  // namespace tilewright
