// From a kernel's work to its time.
#pragma once

#include <vector>

#include "search/physics.h"
#include "search/work.h"

namespace tilewright {

/// What things cost on one processor, in cycles unless a comment says otherwise. docs/search.md
/// says how they were fitted.
struct Costs {
  /// For each cycle of the matrix units' peak rate: a warpgroup's instructions, and a warp's.
  double warpgroup_matrix = 1.28;
  double warp_matrix = 2.2;
  double instruction = 0.33;
  double producer_instruction = 1.0;
  double tile_pass = 1.28;
  double ordinary_pass = 1.2;
  /// For a byte between L2 and one processor; and for each processor, when all are asking.
  double link_byte = 0.018;
  double l2_byte = 0.038;
  double stored_byte = 0.04;
  double box_row = 1.0;
  double box = 60;
  /// Over what DRAM's peak rate would give.
  double dram = 1.11;
  /// The share of L2 in which what is read again stays.
  double usable_l2 = 0.5;

  double refill = 1300;
  double round_trip = 900;
  /// The matrix units idle this long in a step that awaits its MMAs, unless another team covers.
  double drain = 110;
  double step = 20;
  double store_handover = 120;
  double tile = 300;
  /// The share of an epilogue that another CTA on the processor does not hide.
  double exposed_epilogue = 0.4;

  double launch = 5700;
  double dependent_launch = 3700;
  double cluster_launch = 600;
  /// The exponent of the norm that joins limits. Those that are close also hinder one another.
  double sharpness = 6;
};

/// One kernel, as far as its time depends on it.
struct KernelProfile {
  Resources resources;
  Work work;
  bool is_dependent = false;
};

Estimate time_of(const KernelProfile& kernel, const Target& target, const Costs& costs = {});

}  // namespace tilewright
