// The analytical model of a CPU: from each block's counts (cpu_counts.h) to the cycles for which
// they keep each part of a core busy. Blocks run in turn.

#include <algorithm>
#include <cmath>

#include "search/cost/cpu_counts.h"

#include "search/cost/analytical_model.h"

namespace tilewright {
namespace {

// What a core of the last few generations does in a cycle.
constexpr double kArithmeticPorts = 2;
constexpr double kLoadPorts = 2;
constexpr double kStorePorts = 1;
constexpr double kIssueWidth = 6;
/// The bytes that it draws from L2, from L3, and from DRAM.
constexpr std::array kBytesPerCycle{48.0, 24.0, 8.0};

// In cycles: from a multiply-add to the next that needs its result; leaving a loop and starting it
// again; and starting and joining the threads.
constexpr double kArithmeticLatency = 4;
constexpr double kLoopStart = 4;
constexpr double kForkAndJoin = 4000;

/// A chain of fewer operations than this is partly hidden.
constexpr double kHiddenChain = 48;

/// Limits that are close hinder one another, so they are joined by a norm, not by their maximum.
constexpr double kLimitSharpness = 4;

/// The cycles for which each part of a core would be busy, were it the only limit.
struct CpuLimits {
  double arithmetic = 0;
  double memory_ports = 0;
  double issue = 0;
  double latency = 0;
  double l2 = 0;
  double l3 = 0;
  double dram = 0;

  double joined() const {
    double sum = 0;
    for (const double limit : {std::max(arithmetic, latency), memory_ports, issue, l2, l3, dram}) {
      sum += std::pow(limit, kLimitSharpness);
    }
    return std::pow(sum, 1 / kLimitSharpness);
  }
};

/// The limits of the core that gets most of the block's tasks.
CpuLimits cpu_limits_of(const CpuCounts& counts, const Target& target) {
  const double share =
      std::ceil(counts.tasks / static_cast<double>(target.processors)) / counts.tasks;
  const CpuPass& pass = counts.pass;
  const double spills =
      std::max(0.0, pass.registers - static_cast<double>(target.vector_registers));
  const double passes = counts.passes * share;
  // The core runs ahead of a short chain, into whatever follows it.
  const double exposed =
      std::min(1.0, pass.chain * counts.passes / std::max(counts.starts, 1.0) / kHiddenChain);
  const double loads = pass.loads + spills;
  const double stores = pass.stores + spills;
  return {
      .arithmetic = passes * pass.arithmetic / kArithmeticPorts,
      .memory_ports = passes * std::max(loads / kLoadPorts, stores / kStorePorts),
      .issue = passes * (pass.arithmetic + loads + stores + 2 * pass.index_steps + 3) / kIssueWidth,
      .latency = passes * pass.chain * kArithmeticLatency * exposed,
      .l2 = counts.missed[0] * share / kBytesPerCycle[0],
      .l3 = counts.missed[1] * share / kBytesPerCycle[1],
      .dram = counts.missed[2] *
              std::max(share / kBytesPerCycle[2], target.clock_hz / target.dram_bytes_per_second),
  };
}

}  // namespace

Estimate cpu_estimate(const Program& program, const Target& target,
                      std::span<const int64_t> sizes) {
  double cycles = 1;
  double longest = 0;
  double forks = 0;
  CpuLimits main;
  CpuCounts main_counts;
  for (const CpuCounts& counts : cpu_counts_of(program, target, sizes)) {
    const CpuLimits limits = cpu_limits_of(counts, target);
    const double own =
        limits.joined() +
        kLoopStart * counts.starts / std::min(counts.tasks, static_cast<double>(target.processors));
    cycles += own;
    forks += counts.forks;
    if (own <= longest) continue;
    longest = own;
    main = limits;
    main_counts = counts;
  }
  cycles += forks * kForkAndJoin;
  return {cycles / target.clock_hz,
          {{"arithmetic", main.arithmetic / cycles},
           {"memory_ports", main.memory_ports / cycles},
           {"issue", main.issue / cycles},
           {"latency", main.latency / cycles},
           {"l2", main.l2 / cycles},
           {"l3", main.l3 / cycles},
           {"dram", main.dram / cycles},
           {"other_blocks", 1 - longest / cycles},
           {"forks", forks * kForkAndJoin / cycles},
           {"registers", main_counts.pass.registers / static_cast<double>(target.vector_registers)},
           {"log_tasks", std::log(main_counts.tasks)}}};
}

}  // namespace tilewright
