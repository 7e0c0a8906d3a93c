#include "search/physics.h"

#include <algorithm>
#include <cmath>

#include "search/work.h"

namespace tilewright {
namespace {

// Rates of one processor in a cycle, and of the whole L2 for each processor that the card has.
constexpr double kSharedBytesPerCycle = 128;
constexpr double kOperationsPerCycle = 128;
constexpr double kLinkBytesPerCycle = 56;
constexpr double kL2BytesPerCycle = 26;
/// The share of their peak that DRAM and, held back by power, the matrix units sustain.
constexpr double kDramEfficiency = 0.9;
constexpr double kMatrixEfficiency = 0.78;
/// What is read again stays cached if it is no more than this share of L2.
constexpr double kUsableL2 = 0.5;

// Latencies, in cycles.
constexpr double kLoadLatency = 1300;
constexpr double kProducerLoadCycles = 60;
constexpr double kDrainCycles = 110;
constexpr double kCopyIssueCycles = 60;
constexpr double kStoreHandoverCycles = 120;
constexpr double kLaunchCycles = 4400;
constexpr double kDependentLaunchCycles = 2400;
constexpr double kClusterLaunchCycles = 900;

/// The cycles that each limit alone would give one wave, or the whole kernel.
struct Bounds {
  double matrix = 0;
  double shared = 0;
  double threads = 0;
  double l2 = 0;
  double latency = 0;
  double rest = 0;
  double dram = 0;
  double fixed = 0;
};

/// Near the largest of its arguments. Limits that are close also hinder one another.
double soft_maximum(std::initializer_list<double> values) {
  constexpr double kSharpness = 6;
  double sum = 0;
  for (const double value : values) sum += std::pow(value, kSharpness);
  return std::pow(sum, 1 / kSharpness);
}

class KernelModel {
 public:
  KernelModel(const Program& program, size_t nest, const Target& target,
              std::span<const int64_t> sizes)
      : target_(target),
        resources_(resources_of(program, nest)),
        work_(work_of(program, nest, resources_, target, sizes)),
        ring_(resources_.pipelined ? std::get<Pipelined>(resources_.pipelined->mode) : Pipelined{}),
        is_dependent_(program.dependent_launch),
        ctas_(work_.workers * static_cast<double>(resources_.cluster)),
        resident_(std::ceil(ctas_ / static_cast<double>(target.processors))),
        waves_(std::ceil(work_.tiles / work_.workers)) {
    check_limits(resources_, target);
    bound();
  }

  double cycles() const {
    const Bounds& b = bounds_;
    const double main = soft_maximum({b.matrix, b.shared, b.threads, b.l2, b.latency});
    // Another CTA on the processor covers for the one that is storing, except at the very end.
    const double exposed = resident_ > 1 ? b.rest * (1 + 0.4 * (waves_ - 1)) / waves_ : b.rest;
    return b.fixed + soft_maximum({main + exposed, b.dram});
  }

  std::vector<Feature> features() const {
    const double total = cycles();
    const auto consumers = static_cast<double>(resources_.threads.consumers);
    const auto depth = static_cast<double>(ring_.depth);
    return {
        {"matrix_share", bounds_.matrix / total},
        {"shared_share", bounds_.shared / total},
        {"thread_share", bounds_.threads / total},
        {"l2_share", bounds_.l2 / total},
        {"latency_share", bounds_.latency / total},
        {"epilogue_share", bounds_.rest / total},
        {"dram_share", bounds_.dram / total},
        {"launch_share", bounds_.fixed / total},
        {"dependent_share", is_dependent_ ? kLaunchCycles / total : 0},
        {"cluster", std::log2(static_cast<double>(resources_.cluster))},
        {"shares_processor", resident_ > 1 ? 1.0 : 0.0},
        {"last_wave", work_.tiles / std::max(waves_ * work_.workers, 1.0)},
        {"busy_processors", ctas_ / resident_ / static_cast<double>(target_.processors)},
        {"single_team", consumers <= kWarpgroupThreads ? 1.0 : 0.0},
        {"teams", consumers / (4 * kWarpgroupThreads)},
        {"shallow_ring", 2 / depth},
        {"lag", static_cast<double>(ring_.lag)},
        {"step_overhead", waves_ * work_.steps * kDrainCycles / total},
        {"ordinary_stores", waves_ * work_.rest.global_requests / total},
    };
  }

 private:
  void bound() {
    const Phase& main = work_.main;
    const Phase& rest = work_.rest;
    const double turns = waves_ * resident_;
    const double tiles_per_processor = work_.tiles * static_cast<double>(resources_.cluster) /
                                       static_cast<double>(target_.processors);

    bounds_.matrix = turns * main.matrix_cycles / kMatrixEfficiency;
    if (ring_.lag == 0) {
      const double teams =
          resident_ * static_cast<double>(resources_.threads.consumers) / kWarpgroupThreads;
      bounds_.matrix += waves_ * work_.steps * kDrainCycles / teams;
    }
    bounds_.shared = turns * main.shared_bytes / kSharedBytesPerCycle / kMatrixEfficiency;
    bounds_.threads = turns * (main.thread_operations / kOperationsPerCycle + main.global_requests);
    bounds_.l2 = std::max(turns * main.l2_bytes / kLinkBytesPerCycle,
                          tiles_per_processor * main.l2_bytes / kL2BytesPerCycle);
    // While one slot is read, the others are on their way.
    const double ahead = std::max(static_cast<double>(ring_.depth - 1), 1.0);
    const double refills = work_.steps * kLoadLatency + main.l2_bytes / kLinkBytesPerCycle;
    bounds_.latency = waves_ * std::max(work_.steps == 0 ? 0 : refills / ahead,
                                        main.producer_loads * kProducerLoadCycles +
                                            main.handovers * kCopyIssueCycles);
    bounds_.rest =
        waves_ * (rest.thread_operations / kOperationsPerCycle + 3 * rest.global_requests +
                  rest.shared_bytes / kSharedBytesPerCycle + rest.handovers * kStoreHandoverCycles);

    const bool stays_cached = work_.read_bytes <= kUsableL2 * static_cast<double>(target_.l2_bytes);
    const double read = std::max(work_.read_bytes, stays_cached ? 0 : waves_ * work_.wave_bytes);
    bounds_.dram = (read + work_.written_bytes) * target_.clock_hz /
                   (target_.dram_bytes_per_second * kDramEfficiency);
    bounds_.fixed = (is_dependent_ ? kDependentLaunchCycles : kLaunchCycles) + kLoadLatency +
                    (resources_.cluster > 1 ? kClusterLaunchCycles : 0);
  }

  const Target& target_;
  Resources resources_;
  Work work_;
  Pipelined ring_;
  bool is_dependent_;
  double ctas_;
  double resident_;
  double waves_;
  Bounds bounds_;
};

}  // namespace

Estimate estimate(const Program& program, const Target& target, std::span<const int64_t> sizes) {
  Estimate total;
  double longest = 0;
  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    const KernelModel model(program, nest, target, sizes);
    total.seconds += model.cycles() / target.clock_hz;
    if (model.cycles() <= longest) continue;
    longest = model.cycles();
    total.features = model.features();
  }
  return total;
}

}  // namespace tilewright
