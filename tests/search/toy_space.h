// A design space and a card that are made up, so that a search can be tested without a compiler.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "frontend/ranges.h"
#include "search/measure/measurer.h"
#include "search/space/design_space.h"
#include "support/random.h"

namespace tilewright {

inline int64_t choice_of(const Schedule& schedule, std::string_view name) {
  const Decisions decisions = decisions_of(state_of(schedule).trace);
  return std::stoll(std::ranges::find(decisions, name, &Decision::name)->choice);
}

/// Some 2,000 points. The depths on offer depend on the tile.
inline void toy_decisions(Schedule& schedule) {
  const int64_t rows = schedule.sample_categorical("rows", {64, 128, 192, 256});
  const int64_t columns = schedule.sample_categorical("columns", {32, 64, 96, 128, 192, 256});
  std::vector<int64_t> depths;
  for (int64_t depth = 2; depth <= 8 && depth * (rows + columns) <= 1600; ++depth) {
    depths.push_back(depth);
  }
  schedule.sample_categorical("depth", depths);
  schedule.sample_categorical("cluster", {1, 2});
  schedule.sample_categorical("band", {1, 2, 4, 8, 16});
  schedule.sample_categorical("lag", {0, 1});
}

inline void toy_rule(Schedule& schedule, BlockRef /*block*/) {
  if (decisions_of(state_of(schedule).trace).empty()) toy_decisions(schedule);
}

/// In microseconds. It is least for a tile of 128 x 256 at depth 4.
inline double toy_estimate(const Schedule& schedule) {
  const auto miss = [&](std::string_view name, double best) {
    return std::abs(std::log2(static_cast<double>(choice_of(schedule, name)) / best));
  };
  return 100 *
         (1 + (0.1 * miss("rows", 128)) + (0.1 * miss("columns", 256)) + (0.03 * miss("depth", 4)));
}

/// What the analytical model misses: a cluster, a band of 8 and a lag each help.
inline double toy_truth(const Schedule& schedule) {
  return toy_estimate(schedule) * (choice_of(schedule, "cluster") == 2 ? 1 : 1.08) *
         (choice_of(schedule, "band") == 8 ? 1 : 1.04) *
         (choice_of(schedule, "lag") == 1 ? 1 : 1.05);
}
inline constexpr double kToyOptimum = 100;

inline DesignSpace toy_space(std::string card = "Toy") {
  Target target = architecture("sm_90").value_or(Target{});
  target.card = std::move(card);
  return {
      .workload = parse("matmul m=64 n=64 k=64"),
      .target = target,
      .rules = {toy_rule},
      .estimate = [](const Schedule& schedule,
                     std::span<const int64_t>) { return Estimate{toy_estimate(schedule) * 1e-6}; },
      .lower =
          [](Schedule schedule) {
            std::string source = to_string(decisions_of(state_of(schedule).trace));
            return Candidate{.schedule = std::move(schedule), .source = std::move(source)};
          },
      .compile = [](Candidate& candidate) { candidate.binary.image = "cubin"; },
  };
}

struct WaveTile {
  int64_t rows = 0;
  int64_t width = 0;

  static WaveTile of(const Schedule& schedule) {
    return {choice_of(schedule, "rows"), choice_of(schedule, "width")};
  }

  /// Tiles of a 4096 by `size` result, on 132 processors; or reading the weights, if that is
  /// slower.
  double analytical(int64_t size) const {
    const int64_t waves = ceil_div(4096 / rows * ceil_div(size, width), 132);
    const auto work = static_cast<double>(waves * (rows * width + 24 * (rows + width))) / 900;
    return 2 + std::pow(std::pow(work, 6) + std::pow(11, 6), 1.0 / 6);
  }

  /// The analytical model misses that tall tiles are slower than it thinks, and small sizes faster.
  double truth(int64_t size) const {
    return analytical(size) * (rows == 256 ? 1.12 : 1) * (0.75 + 0.03 * std::log(size));
  }
};

/// A range, on a card that has waves.
inline DesignSpace wave_space() {
  DesignSpace space = toy_space();
  space.workload = parse("matmul m=0..4096 n=64 k=64");
  // As the real rules do, it offers no tile that is wider than the largest size.
  space.rules = {[](Schedule& schedule, BlockRef) {
    if (!decisions_of(state_of(schedule).trace).empty()) return;
    const std::vector<Interval> ranges = ranges_of(schedule.workload());
    std::vector<int64_t> widths;
    for (int64_t width = 256; width > 0; width -= 16) {
      if (ranges.empty() || width < ranges[0].max + 16) widths.push_back(width);
    }
    schedule.sample_categorical("rows", {128, 64, 256});
    schedule.sample_categorical("width", widths);
  }};
  space.estimate = [](const Schedule& schedule, std::span<const int64_t> sizes) {
    return Estimate{WaveTile::of(schedule).analytical(sizes.empty() ? 1 : sizes[0]) * 1e-6};
  };
  space.lower = [lower = space.lower](Schedule schedule) {
    Candidate candidate = lower(std::move(schedule));
    candidate.source += candidate.schedule.workload().text();
    return candidate;
  };
  return space;
}

inline Measurement right_in(double microseconds) {
  return {.status = Status::kRight, .timing = Timing{microseconds, 0.01}};
}

class ToyCard : public Measurer {
 public:
  /// On a cold card, without noise.
  std::function<Measurement(const Schedule&)> behaviour = [](const Schedule& schedule) {
    return right_in(toy_truth(schedule));
  };
  /// The card ends up slower by this fraction, after 40 timings.
  double drift = 0;
  /// The most that a lone timing is off by, as a fraction. A race has a quarter of that.
  double noise = 0;
  Random random{0};
  int64_t timings = 0;
  int64_t races = 0;

  /// The sizes of each `prepare`. The last are the current ones.
  std::vector<std::vector<int64_t>> prepared;

  void prepare(const Workload& /*workload*/, std::span<const int64_t> sizes) override {
    prepared.emplace_back(sizes.begin(), sizes.end());
  }

  Measurement measure(const Candidate& candidate, std::optional<double> /*to_beat*/) override {
    ++timings;
    return time(candidate, noise);
  }

  Race race(std::span<const Candidate* const> candidates, bool with_vendor) override {
    ++races;
    Race result;
    for (const Candidate* candidate : candidates)
      result.ours.push_back(time(*candidate, noise / 4));
    if (with_vendor) {
      result.vendor = "toyBLAS";
      result.vendor_timing = Timing{90, 0};
    }
    return result;
  }

 private:
  Measurement time(const Candidate& candidate, double error) {
    ensure(!candidate.binary.image.empty(), "a candidate is compiled before it is measured");
    Measurement measurement = behaviour(candidate.schedule);
    if (measurement.timing) {
      const double warmth = std::min(1.0, static_cast<double>(timings) / 40);
      measurement.timing->microseconds *=
          (1 + (drift * warmth)) * (1 + (error * ((2 * random.uniform()) - 1)));
    }
    return measurement;
  }
};

}  // namespace tilewright
