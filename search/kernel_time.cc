#include "search/kernel_time.h"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

/// The cycles that each limit alone would give the kernel.
struct Limits {
  double matrix = 0;
  double shared = 0;
  double issue = 0;
  double l2 = 0;
  double latency = 0;
  double producer = 0;
  double epilogue = 0;
  double dram = 0;
  double fixed = 0;
};

class KernelModel {
 public:
  KernelModel(const KernelProfile& kernel, const Target& target, const Costs& costs)
      : resources_(kernel.resources),
        work_(kernel.work),
        target_(target),
        costs_(costs),
        is_dependent_(kernel.is_dependent),
        processors_(static_cast<double>(target.processors)),
        cluster_(static_cast<double>(resources_.cluster)),
        resident_(std::ceil(work_.workers * cluster_ / processors_)),
        teams_(static_cast<double>(resources_.threads.consumers) / kWarpgroupThreads) {
    if (resources_.pipelined) {
      const auto& ring = std::get<Pipelined>(resources_.pipelined->mode);
      depth_ = static_cast<double>(ring.depth);
      lag_ = static_cast<double>(ring.lag);
    }
    // A grid's CTAs start as others end, so only what one processor runs comes in whole numbers.
    turns_ = std::ceil(work_.tiles * cluster_ / processors_);
    waves_ = std::ceil(work_.tiles / work_.workers);
    if (!resources_.distribution) waves_ = (waves_ + std::max(1.0, turns_ / resident_)) / 2;
    if (resources_.distribution) turns_ = std::max(turns_, waves_ * (resident_ + 1) / 2);
    limit_main_loop();
    limit_the_rest();
  }

  Estimate estimate() const {
    const Limits& l = limits_;
    const double main = join({l.matrix, l.shared, l.issue, l.l2, l.latency, l.producer});
    const double cycles = l.fixed + join({main + l.epilogue, l.dram});
    return {cycles / target_.clock_hz,
            {
                {"matrix_share", l.matrix / cycles},
                {"shared_share", l.shared / cycles},
                {"issue_share", l.issue / cycles},
                {"l2_share", l.l2 / cycles},
                {"latency_share", l.latency / cycles},
                {"producer_share", l.producer / cycles},
                {"epilogue_share", l.epilogue / cycles},
                {"dram_share", l.dram / cycles},
                {"launch_share", l.fixed / cycles},
                {"dependent_share", is_dependent_ ? costs_.launch / cycles : 0},
                {"cluster", std::log2(cluster_)},
                {"shares_processor", resident_ > 1 ? 1.0 : 0.0},
                {"last_wave", work_.tiles / std::max(waves_ * work_.workers, 1.0)},
                {"busy_processors", work_.workers * cluster_ / resident_ / processors_},
                {"single_team", teams_ <= 1 ? 1.0 : 0.0},
                {"teams", teams_ / 4},
                {"shallow_ring", 2 / std::max(depth_, 2.0)},
                {"lag", lag_},
                {"step_overhead", waves_ * work_.steps * costs_.drain / cycles},
                {"ordinary_stores", waves_ * work_.rest.ordinary_passes / cycles},
            }};
  }

 private:
  double join(std::initializer_list<double> limits) const {
    double sum = 0;
    for (const double limit : limits) sum += std::pow(limit, costs_.sharpness);
    return std::pow(sum, 1 / costs_.sharpness);
  }

  double shared_cycles(const Phase& phase) const {
    return phase.tile_passes * costs_.tile_pass + phase.ordinary_passes * costs_.ordinary_pass;
  }

  /// A processor has four schedulers, and a warp can issue to its own about every other cycle.
  double issue_cycles(const Phase& phase, double ctas) const {
    return phase.instructions * costs_.instruction / std::min(1.0, ctas * teams_ / 2);
  }

  void limit_main_loop() {
    const Phase& main = work_.main;
    const bool has_producer = resources_.threads.producers != 0;
    const double steps = waves_ * work_.steps;
    limits_.matrix =
        turns_ * main.matrix_cycles * (has_producer ? costs_.warpgroup_matrix : costs_.warp_matrix);
    limits_.matrix += steps * (costs_.step + (lag_ == 0 ? costs_.drain : 0)) / (resident_ * teams_);
    limits_.shared = turns_ * shared_cycles(main);
    limits_.issue = turns_ * issue_cycles(main, resident_);
    // What threads do between batches of MMAs overlaps only with the other teams' batches.
    if (has_producer) limits_.matrix += limits_.issue / (resident_ * teams_);

    const double bytes = main.loaded_bytes + main.stored_bytes;
    limits_.l2 = std::max(turns_ * bytes * costs_.link_byte,
                          work_.tiles * cluster_ / processors_ * bytes * costs_.l2_byte);
    limits_.producer = turns_ * (main.box_rows * costs_.box_row) +
                       waves_ * (main.boxes * costs_.box +
                                 main.producer_instructions * costs_.producer_instruction);
    // While one slot is read, the others are on their way.
    const double refills = steps * costs_.refill + waves_ * bytes * costs_.link_byte;
    limits_.latency = (steps == 0 ? 0 : refills / std::max(depth_ - 1, 1.0)) +
                      waves_ * main.round_trips * costs_.round_trip;
  }

  void limit_the_rest() {
    const Phase& rest = work_.rest;
    const double each = issue_cycles(rest, 1) + shared_cycles(rest) +
                        rest.boxes * costs_.store_handover +
                        std::min(rest.round_trips, 1.0) * costs_.round_trip + costs_.tile +
                        (rest.stored_bytes + rest.loaded_bytes) * costs_.stored_byte;
    const double exposed = resident_ > 1 ? 1 + costs_.exposed_epilogue * (turns_ - 1) : turns_;
    limits_.epilogue = resources_.pipelined ? each * exposed : 0;

    const double cache = costs_.usable_l2 * static_cast<double>(target_.l2_bytes);
    const double cached = std::min(1.0, cache / std::max(work_.read_bytes, 1.0));
    const double again = std::max(0.0, waves_ * work_.wave_bytes - work_.read_bytes);
    const double read = work_.read_bytes - cached * work_.reread_bytes + (1 - cached) * again;
    limits_.dram = (read + work_.written_bytes) * costs_.dram * target_.clock_hz /
                   target_.dram_bytes_per_second;
    limits_.fixed = (is_dependent_ ? costs_.dependent_launch : costs_.launch) +
                    std::log2(cluster_) * costs_.cluster_launch;
  }

  const Resources& resources_;
  const Work& work_;
  const Target& target_;
  const Costs& costs_;
  bool is_dependent_;
  double processors_;
  double cluster_;
  double resident_;
  /// The consumers, in warpgroups.
  double teams_;
  double depth_ = 1;
  double lag_ = 0;
  /// The tiles that one CTA, or its place on a processor, runs in turn; and that a processor does.
  double waves_ = 1;
  double turns_ = 1;
  Limits limits_;
};

}  // namespace

Estimate time_of(const KernelProfile& kernel, const Target& target, const Costs& costs) {
  return KernelModel(kernel, target, costs).estimate();
}

}  // namespace tilewright
