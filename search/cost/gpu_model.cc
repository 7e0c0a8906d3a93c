#include "search/cost/gpu_model.h"

#include <algorithm>
#include <cmath>

#include "analysis/constants.h"

namespace tilewright {
namespace {

/// A kernel that spills is dropped, so one that is likely to counts as so many times slower.
constexpr double kSpillPenalty = 1.2;

/// The cycles that each limit alone would give the kernel.
struct Limits {
  double matrix = 0;
  double shared = 0;
  double issue = 0;
  double l2 = 0;
  double latency = 0;
  double producer = 0;
  double starts = 0;
  /// With ping-pong, or in phases: one warpgroup's main loops and epilogues, end to end.
  double chain = 0;
  double epilogue = 0;
  double dram = 0;
  double power = 0;
  double fixed = 0;
};

double join_limits(double sharpness, std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += limit > 0 ? std::pow(limit, sharpness) : 0;
  return std::pow(sum, 1 / sharpness);
}

class KernelModel {
 public:
  KernelModel(const KernelProfile& kernel, const Target& target, const Costs& costs)
      : resources_(kernel.resources),
        counts_(kernel.counts),
        target_(target),
        costs_(costs),
        is_dependent_(kernel.is_dependent),
        loads_ahead_(kernel.loads_ahead),
        cluster_(static_cast<double>(resources_.cluster)),
        ctas_per_sm_(std::ceil(counts_.workers * cluster_ / std::round(counts_.processors))),
        warpgroups_(static_cast<double>(resources_.threads.consumers) / kWarpgroupThreads /
                    counts_.turns) {
    if (!resources_.pipelines.empty()) {
      const auto& pipeline = std::get<Pipelined>(resources_.pipelines.back()->mode);
      stages_ = static_cast<double>(pipeline.depth);
      lag_ = static_cast<double>(pipeline.lag);
    }
    // A grid's CTAs start as others end, so only what one SM runs comes in whole numbers.
    tiles_per_sm_ = std::ceil(counts_.tiles * cluster_ / std::round(counts_.processors));
    waves_ = std::ceil(counts_.tiles / counts_.workers);
    if (!resources_.distribution)
      waves_ = (waves_ + std::max(1.0, tiles_per_sm_ / ctas_per_sm_)) / 2;
    if (resources_.distribution)
      tiles_per_sm_ = std::max(tiles_per_sm_, waves_ * (ctas_per_sm_ + 1) / 2);
    tiles_per_sm_ *= counts_.imbalance;
    waves_ *= counts_.imbalance;
    limit_dram();
    limit_units();
    limit_power();
    limit_latency();
    limit_the_rest();
    if (counts_.is_phased) limit_phases();
    const Limits& l = limits_;
    const double sharpness = counts_.is_phased ? costs_.phase_sharpness : costs_.sharpness;
    const double joined = join_limits(
        sharpness, {l.matrix, l.shared, l.issue, l.l2, l.latency, l.producer, l.starts, l.chain});
    const double main = std::max(joined, tiles_per_sm_ * counts_.main.matrix_cycles);
    cycles_ = l.fixed + join_limits(costs_.card_sharpness, {main + l.epilogue, l.dram, l.power});
    if (may_spill()) cycles_ *= kSpillPenalty;
  }

  double seconds() const { return cycles_ / target_.clock_hz; }

  std::vector<Feature> features() const {
    const Limits& l = limits_;
    return {
        {"matrix_share", l.matrix / cycles_},
        {"shared_share", l.shared / cycles_},
        {"issue_share", l.issue / cycles_},
        {"l2_share", l.l2 / cycles_},
        {"latency_share", l.latency / cycles_},
        {"producer_share", l.producer / cycles_},
        {"starts_share", l.starts / cycles_},
        {"epilogue_share", l.epilogue / cycles_},
        {"dram_share", l.dram / cycles_},
        {"power_share", l.power / cycles_},
        {"launch_share", l.fixed / cycles_},
        {"dependent", is_dependent_ ? costs_.launch / cycles_ : 0},
        {"cluster", std::log2(cluster_)},
        {"shares_processor", ctas_per_sm_ > 1 ? 1.0 : 0.0},
        {"last_wave", counts_.tiles / std::max(waves_ * counts_.workers, 1.0)},
        {"busy_processors", counts_.workers * cluster_ / ctas_per_sm_ / counts_.processors},
        {"single_team", warpgroups_ <= 1 ? 1.0 : 0.0},
        {"teams", warpgroups_ / 4},
        {"shallow_ring", 2 / std::max(stages_, 2.0)},
        {"lag", lag_},
        {"loads_ahead", loads_ahead_ ? 1.0 : 0.0},
        {"step_overhead", waves_ * counts_.steps * costs_.drain / cycles_},
        {"ordinary_stores", waves_ * counts_.rest.global_passes / cycles_},
    };
  }

 private:
  /// A warpgroup tiling leaves registers for an epilogue's results, but not for what it reads.
  bool may_spill() const {
    if (resources_.threads.producers == 0) return false;
    const double reading = counts_.rest.source_registers;
    const RegisterBudget budget = resources_.threads.budget(resources_.resident_ctas(target_));
    return reading > 0 && static_cast<double>(budget.consumer - resources_.registers) < reading;
  }

  /// How long one epilogue waits for its sources, beyond their bytes if it reads them in place. The
  /// mainloop hides a fetch.
  double source_wait() const {
    const Phase& rest = counts_.rest;
    const double trip = costs_.refill + costs_.dram_refill;
    const double fetch = trip + (rest.fetched_bytes / counts_.turns * costs_.awaited_byte);
    const double mainloop = std::max(counts_.main.matrix_cycles / counts_.turns, costs_.refill);
    // In a plain launch, the compiler may start some loads of a chunk during the one before.
    return (rest.tile_trips * (is_dependent_ ? trip : costs_.round_trip)) +
           (rest.fetched_bytes > 0 ? costs_.barrier_step + std::max(0.0, fetch - mainloop) : 0);
  }

  double shared_cycles(const Phase& phase) const {
    return phase.tile_passes * costs_.tile_pass + phase.warp_passes * costs_.warp_pass +
           phase.shared_passes * costs_.shared_pass + phase.global_passes * costs_.global_pass;
  }

  /// An SM has four schedulers, and each warpgroup gives every one of them a warp.
  double issue_cycles(const Phase& phase, double ctas) const {
    return phase.product_instructions * costs_.instruction +
           (phase.instructions * costs_.instruction + phase.index_steps * costs_.index_step) *
               std::max(1.0, costs_.lone_warp / (ctas * warpgroups_));
  }

  /// The share of so many bytes that is still in L2 when they are read again.
  double cached(double bytes) const {
    const double cache = costs_.usable_l2 * static_cast<double>(target_.l2_bytes);
    return 1 / join_limits(costs_.card_sharpness, {1, bytes / cache});
  }

  void limit_dram() {
    const double kept = cached(counts_.read_bytes);
    const double again =
        std::max(0.0, counts_.tiles / counts_.workers * counts_.wave_bytes - counts_.read_bytes);
    dram_bytes_ = counts_.read_bytes - kept * counts_.workspace_bytes + (1 - kept) * again +
                  (1 - cached(counts_.wave_bytes)) * counts_.reread_bytes;
    limits_.dram = (dram_bytes_ * costs_.dram_read + counts_.written_bytes * costs_.dram_write) *
                   target_.clock_hz / target_.dram_bytes_per_second;
  }

  void limit_units() {
    const Phase& main = counts_.main;
    const bool has_producer = resources_.threads.producers != 0;
    const double steps = waves_ * counts_.steps;
    limits_.shared =
        tiles_per_sm_ * shared_cycles(main) * (loads_ahead_ ? costs_.exposed_ahead : 1);
    limits_.issue = tiles_per_sm_ * issue_cycles(main, ctas_per_sm_);
    if (has_producer) {
      // What threads do between batches of MMAs overlaps only with the other warpgroups' batches.
      const double between = steps * (costs_.step + (lag_ == 0 ? costs_.drain : 0)) + limits_.issue;
      limits_.matrix = tiles_per_sm_ * main.matrix_cycles * costs_.warpgroup_matrix +
                       between / (ctas_per_sm_ * warpgroups_);
    } else {
      // A warp's instructions reach only its own scheduler's matrix unit.
      limits_.matrix = tiles_per_sm_ * main.matrix_cycles * costs_.warp_matrix /
                           std::min(1.0, ctas_per_sm_ * warpgroups_) +
                       steps * costs_.barrier_step;
    }
    const double bytes = main.loaded_bytes + main.stored_bytes + counts_.rest.fetched_bytes;
    limits_.l2 = std::max(
        tiles_per_sm_ * (bytes * costs_.link_byte + main.received_bytes * costs_.received_byte),
        counts_.tiles * cluster_ / counts_.processors * bytes * costs_.l2_byte);
    limits_.producer = tiles_per_sm_ * (main.box_lines * costs_.box_line +
                                        main.gathered_lines * costs_.gathered_line +
                                        main.extra_lines * costs_.extra_line +
                                        main.producer_instructions * costs_.producer_instruction) +
                       waves_ * main.boxes * costs_.box + counts_.outside_rows * costs_.outside_row;
    if (resources_.distribution) return;
    limits_.starts =
        tiles_per_sm_ * (costs_.cta_start + (is_dependent_ ? costs_.dependent_cta_start : 0));
  }

  void limit_power() {
    const Phase& main = counts_.main;
    const double energy = main.matrix_cycles * costs_.matrix_energy +
                          (main.tile_passes + main.warp_passes) * costs_.pass_energy +
                          main.loaded_bytes * costs_.l2_byte_energy;
    limits_.power = (counts_.tiles * cluster_ * energy +
                     (dram_bytes_ + counts_.written_bytes) * costs_.dram_byte_energy) /
                    static_cast<double>(target_.processors);
  }

  /// A stage is filled, then read, then filled again; the pipeline's stages do so side by side. A
  /// CTA with no pipeline is like one with a single stage.
  void limit_latency() {
    const Phase& main = counts_.main;
    const double asked = std::max(1.0, counts_.tiles * cluster_ * main.loaded_bytes);
    const double refill = costs_.refill + costs_.dram_refill * std::min(1.0, dram_bytes_ / asked);
    const double filling = counts_.steps * refill + main.loaded_bytes * costs_.link_byte;
    const double reading =
        std::max({main.matrix_cycles, shared_cycles(main), issue_cycles(main, 1)}) *
        (costs_.stage_hold + lag_ * costs_.lag_hold);
    limits_.latency =
        waves_ * ((filling + reading) / stages_ + main.round_trips * costs_.round_trip +
                  (resources_.distribution ? 0 : costs_.cta_life));
  }

  void limit_the_rest() {
    limits_.fixed = costs_.launch + (is_dependent_ ? 0 : costs_.plain_launch) +
                    (cluster_ > 1 ? costs_.cluster_launch : 0);
    if (resources_.pipelines.empty()) return;
    limits_.fixed += costs_.pipeline_start;

    const Phase& rest = counts_.rest;
    const double moving = rest.stored_bytes * costs_.stored_byte +
                          rest.mapped_stored_bytes * costs_.mapped_stored_byte +
                          rest.box_lines * costs_.stored_line +
                          rest.remote_bytes * costs_.remote_byte;
    const double waiting = rest.loaded_bytes / counts_.turns * costs_.awaited_byte +
                           rest.boxes * costs_.store_handover + costs_.tile + source_wait() +
                           std::min(rest.round_trips, 1.0) * costs_.round_trip +
                           (rest.remote_bytes > 0 ? costs_.cluster_sum : 0);
    // CTAs that share an SM wait at the same time.
    const double each =
        (issue_cycles(rest, ctas_per_sm_) + shared_cycles(rest) + moving) / counts_.turns +
        waiting / ctas_per_sm_;
    const double epilogues = std::ceil(tiles_per_sm_) * counts_.turns;
    double exposed = ctas_per_sm_ > 1 ? costs_.exposed_to_cta : 1;
    if (counts_.turns > 1) {
      // However well its epilogues are hidden, a warpgroup must run them and its own main loops.
      exposed = costs_.exposed_to_ping_pong;
      limits_.chain = limits_.matrix / counts_.turns + (waves_ - 1) * each;
    }
    limits_.epilogue = each * (1 + exposed * (epilogues - 1));
  }

  /// The units are busy only while some warpgroup is in their phase, so what counts is each unit's
  /// total, and how long one warpgroup takes for all its phases.
  void limit_phases() {
    const Phase& main = counts_.main;
    const auto issuing = [&](const Phase& phase) {
      return ((phase.instructions + phase.index_steps) * costs_.phased_instruction) +
             (phase.special_instructions * costs_.special_instruction);
    };
    double exposed = 1;
    if (const std::optional<Overlapped>& overlap = counts_.overlap) {
      exposed = overlap->takes_turns ? costs_.exposed_in_turns : costs_.exposed_overlapped;
    }
    limits_.matrix = tiles_per_sm_ * main.matrix_cycles * costs_.phased_matrix;
    limits_.issue = tiles_per_sm_ * (issuing(main) + issuing(counts_.rest));
    const double own = (main.matrix_cycles * exposed) +
                       ((issuing(main) + issuing(counts_.rest)) * costs_.phase_latency);
    // With one stage of the first A, a tile's load waits for the last product of the tile before.
    const bool is_single = std::get<Pipelined>(resources_.pipelines.front()->mode).depth == 1;
    const double per_tile = costs_.phase_tile + (is_single ? costs_.phase_reload : 0);
    if (resources_.prefetched_steps() != 0) limits_.fixed -= costs_.prefetch_gain;
    limits_.chain = waves_ * ((own / warpgroups_) + (counts_.steps * costs_.phase_step) + per_tile +
                              (main.round_trips * costs_.round_trip));
    limits_.latency *= costs_.phase_hold;
    // One warpgroup's epilogue hides behind the others' phases, but for the last.
    limits_.epilogue /= std::max(tiles_per_sm_, 1.0);
  }

  const Resources& resources_;
  const GpuCounts& counts_;
  const Target& target_;
  const Costs& costs_;
  bool is_dependent_;
  bool loads_ahead_;
  double cluster_;
  double ctas_per_sm_;
  /// The consumers that work on one stage, in warpgroups.
  double warpgroups_;
  double stages_ = 1;
  double lag_ = 0;
  /// The tiles that one CTA, or its place on an SM, runs in turn; and that an SM does.
  double waves_ = 1;
  double tiles_per_sm_ = 1;
  double dram_bytes_ = 0;
  Limits limits_;
  double cycles_ = 0;
};

}  // namespace

std::vector<KernelProfile> profiles_of(const Program& program, const Target& target,
                                       std::span<const int64_t> sizes) {
  std::vector<KernelProfile> kernels;
  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    if (prepares(program, nest)) continue;
    Resources resources = resources_of(program, nest);
    check_limits(resources, target);
    const GpuCounts counts = gpu_counts_of(program, nest, resources, target, sizes);
    const bool is_ahead = std::ranges::any_of(resources.allocations, [&](const Allocation& a) {
      // What the pipelined loop itself declares comes from global memory.
      return loads_ahead(program.buffer(a.buffer)) &&
             !std::holds_alternative<Pipelined>(a.loops.back()->mode);
    });
    kernels.push_back({std::move(resources), counts, program.dependent_launch, is_ahead});
  }
  return kernels;
}

Estimate time_of(std::span<const KernelProfile> kernels, const Target& target, const Costs& costs) {
  Estimate total;
  double longest = 0;
  for (const KernelProfile& kernel : kernels) {
    const KernelModel model(kernel, target, costs);
    total.seconds += model.seconds();
    if (model.seconds() <= longest) continue;
    longest = model.seconds();
    total.features = model.features();
  }
  return total;
}

double seconds_of(std::span<const KernelProfile> kernels, const Target& target,
                  const Costs& costs) {
  double seconds = 0;
  for (const KernelProfile& kernel : kernels)
    seconds += KernelModel(kernel, target, costs).seconds();
  return seconds;
}

Estimate gpu_estimate(const Program& program, const Target& target,
                      std::span<const int64_t> sizes) {
  return time_of(profiles_of(program, target, sizes), target, {});
}

}  // namespace tilewright
