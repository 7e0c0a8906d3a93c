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
  double warpgroup_matrix = 0.781;
  double warp_matrix = 0.756;
  /// The matrix units idle this long in a step that awaits its MMAs, unless another team covers.
  double drain = 154;
  double step = 18.7;
  double barrier_step = 60.9;

  double instruction = 0.306;
  double index_step = 0.296;
  double producer_instruction = 3.51;
  /// An instruction of a warp that has its scheduler to itself takes so many times as long.
  double lone_warp = 2.98;

  double tile_pass = 0.823;
  double warp_pass = 0.97;
  double shared_pass = 0.924;
  double global_pass = 1.61;

  /// For a byte between L2 and one processor; and for each processor, when all are asking.
  double link_byte = 0.00906;
  double l2_byte = 0.01;
  double stored_byte = 0.0272;
  double mapped_stored_byte = 0.0151;
  double remote_byte = 0.0904;
  double box_line = 0.706;
  double gathered_line = 2.32;
  double stored_line = 0.499;
  double box = 20.4;
  double store_handover = 130;

  /// Over what DRAM's peak rate would give.
  double dram_read = 1.06;
  double dram_write = 0.903;
  /// The share of L2 in which what is read again stays.
  double usable_l2 = 0.268;

  /// A card slows down to keep within its power. These are shares of a processor's for one cycle.
  double matrix_energy = 0.487;
  double pass_energy = 0.132;
  double l2_byte_energy = 0.00293;
  double dram_byte_energy = 0.017;

  /// How long a slot's first bytes take from L2, and how much longer from DRAM.
  double refill = 592;
  double dram_refill = 362;
  double round_trip = 319;
  /// The share of a step for which it keeps its slot, and for each step of lag.
  double slot_hold = 1.53;
  double lag_hold = 0.757;

  double tile = 156;
  /// The share of an epilogue that is not hidden by another CTA, or by the next turn.
  double exposed_to_cta = 0.943;
  double exposed_to_turn = 0.2;

  /// Between the starts of a grid's CTAs on a processor; and each one's own time to start and end.
  double cta_start = 188;
  double cta_life = 593;
  /// CTAs start more slowly if their launch is dependent, but a plain launch takes longer itself.
  double dependent_cta_start = 102;
  double launch = 1370;
  double plain_launch = 516;
  double ring_start = 847;
  double cluster_launch = 1180;
  double cluster_sum = 514;

  /// The exponents of the norms that join limits: those that are close also hinder one another.
  double sharpness = 2.69;
  double dram_sharpness = 2.73;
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
