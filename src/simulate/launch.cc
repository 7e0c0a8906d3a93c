#include <algorithm>

#include "ir/target.h"
#include "simulate/statements.h"
#include "support/text.h"

namespace tilewright::simulator {
namespace {

class ClusterRun {
 public:
  ClusterRun(Launch& launch, std::int32_t index, const Symbols& symbols,
             std::span<const Instruction> code)
      : cluster_{&launch, index}, code_(code) {
    launch.agents.start_cluster();
    for (int64_t rank = 0; rank < launch.kernel.cluster; ++rank) add_cta(rank, symbols);
  }

  /// Runs each warp in turn for as long as it can go on. One order is enough, since the checks ask
  /// what a thread knows, and not what happens to have been done.
  void run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Cta& cta : cluster_.ctas) {
        for (Warp& warp : cta.warps) moved = advance(warp) || moved;
      }
    }
    require_no_deadlock();
    for (Cta& cta : cluster_.ctas) {
      require_clean_exit(cta);
      require_registers_suffice(cta);
    }
  }

 private:
  void add_cta(int64_t rank, const Symbols& symbols) {
    const Launch& launch = *cluster_.launch;
    const kir::Kernel& kernel = launch.kernel;
    cluster_.ctas.push_back(
        {&cluster_, rank, Storage(kernel.shared_bytes, Storage::State::kPoison)});
    Cta& cta = cluster_.ctas.back();
    int64_t granule = byte_size(DType::kI64);
    for (const kir::SharedArray& array : kernel.shared) {
      granule = std::min(granule, byte_size(array.memory->type));
    }
    cta.shared.watch(granule);

    Warp warp{.cta = &cta};
    warp.known.fill(std::make_shared<const Clock>());
    warp.registers.resize(symbols.register_arrays());
    warp.variables.resize(symbols.variables());
    for (size_t i = 0; i < launch.sizes.size(); ++i) {
      warp.variables[i].bits.fill(launch.sizes[i]);
      warp.variables[i].poison = 0;
    }
    warp.may_access_globals = kernel.dependent_launch ? 0 : ~Mask{0};
    for (; warp.thread(0) < kernel.threads; ++warp.index) {
      warp.active = warp.lanes =
          ~Mask{0} >> std::max<int64_t>(warp.thread(kWarpThreads) - kernel.threads, 0);
      const Agent waiter = cluster_.launch->agents.named(rank, fmt::format("warp {}", warp.index));
      warp.last_wait = {cluster_.index, waiter, 1};
      cta.warps.push_back(warp);
    }
  }

  /// Returns whether it got any further.
  bool advance(Warp& warp) const {
    if (warp.parked) return false;
    warp.obstacle = nullptr;
    bool moved = false;
    try {
      while (warp.next < code_.size() && !warp.parked) {
        code_[warp.next++](warp);
        if (warp.obstacle && !warp.parked) {
          --warp.next;
          break;
        }
        moved = true;
      }
    } catch (const SimulationError& error) {
      report(error.fault(), "CTA {}, warp {}: {}", warp.cta->index(), warp.index, error.what());
    }
    return moved;
  }

  void require_no_deadlock() const {
    std::vector<std::string> lines;
    for (const Cta& cta : cluster_.ctas) {
      std::map<std::string, std::vector<int>> waiters;
      for (const Warp& warp : cta.warps) {
        if (warp.obstacle) waiters[warp.obstacle()].push_back(warp.index);
      }
      for (const auto& [obstacle, warps] : waiters) {
        lines.push_back(fmt::format("in CTA {}, warp{} {} wait{} for {}", cta.index(),
                                    warps.size() > 1 ? "s" : "", join(warps, ", "),
                                    warps.size() > 1 ? "" : "s", obstacle));
      }
    }
    if (!lines.empty()) report(Fault::kDeadlock, "deadlock:\n  {}", join(lines, "\n  "));
  }

  /// A CTA lives until its last thread exits, so it is enough that one of them knows.
  void require_clean_exit(Cta& cta) const {
    if (cta.obligations.size() == 0) return;
    Clock known;
    for (Warp& warp : cta.warps) warp.release(warp.lanes, known);
    const Agents& agents = cluster_.launch->agents;
    for (Agent agent = 0; agent < cta.obligations.size(); ++agent) {
      if (known[agent] >= cta.obligations[agent]) continue;
      report(Fault::kProtocol, "CTA {} may exit while {}{} is in flight", cta.index(),
             agents.is_thread(agent) ? "an arrival or a read from " : "",
             agents.describe({cluster_.index, agent, 1}));
    }
  }

  Cluster cluster_;
  std::span<const Instruction> code_;
};

}  // namespace

void run_kernel(Launch& launch) {
  const kir::Kernel& kernel = launch.kernel;
  if (kernel.threads < 1 || kernel.threads > Target::kThreadsPerCta || launch.ctas < 0 ||
      launch.ctas > Target::kMaxGrid || launch.ctas % kernel.cluster != 0) {
    report(Fault::kProtocol, "{} CTAs of {} threads cannot be launched in clusters of {}",
           launch.ctas, kernel.threads, kernel.cluster);
  }
  Symbols symbols(launch);
  const std::vector<Instruction> code = flatten(kernel.body, symbols);
  // What a kernel only reads cannot take part in a race.
  for (const Array& array : launch.arrays) {
    launch.globals[array.slot].watch(symbols.is_written(array.memory) ? array.width : 0);
  }
  for (std::int32_t index = 0; index < launch.ctas / kernel.cluster; ++index) {
    ClusterRun(launch, index, symbols, code).run();
  }
}

}  // namespace tilewright::simulator
