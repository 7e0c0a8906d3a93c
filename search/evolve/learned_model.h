// The learned cost model: a Bayesian linear regression of what the analytical model misses, which
// is the logarithm of a measured time over its estimate. A second one learns which points fail.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "search/evolve/regression.h"
#include "search/space/design_space.h"

namespace tilewright {

/// All that the model sees of a point.
struct Features {
  /// By the analytical model.
  double log_microseconds = 0;
  /// The analytical model's features, each decision, and each pair of decisions.
  SparseVector sparse;
  /// Its choice of a branch, if any.
  std::string branch;
  /// Derivation::log_share_below.
  double log_share_below = 0;
};

Features features_of(const Estimate& estimate, const Decisions& decisions);

struct GroupFeatures {
  const Features* features = nullptr;
  /// How often the program has that group.
  size_t count = 1;
};

/// Those of a whole program. Each group's features count by its share of the time, so the weights
/// that are learned from the program's times also rank each group alone.
Features features_of_groups(std::span<const GroupFeatures> groups);

/// One draw of the model's weights, by which points are ranked. A default one is the analytical
/// model alone.
struct Ranking {
  Weights residual;
  Weights risk;
  /// If set, every point of this branch comes before any of another.
  std::optional<std::string> favoured;
  /// Whether a point's times at the space's lesser sizes count too.
  bool is_broad = false;

  /// The logarithm of its time, plus a penalty if it is likely to fail. Only differences count.
  double cost(const Features& features) const;
};

/// Safe to share between threads.
class LearnedModel {
 public:
  void learn_time(const Features& features, double microseconds);
  /// For a candidate that did not build, or was not right.
  void learn_failure(const Features& features);

  /// From now on, times are of the same program at other sizes. What was learned still counts, but
  /// for less.
  void turn_to_other_sizes();
  /// How many of the times that it remembers are of this branch.
  int64_t times_in(std::string_view branch);

  /// The posterior's mean if `exploration` is 0, and a draw from it at 1; the spread grows in
  /// proportion. Drawing anew for each candidate is Thompson sampling.
  Ranking draw(double exploration, Random& random);

 private:
  struct Observation {
    Features features;
    /// Nothing for a failure.
    std::optional<double> log_microseconds;
    /// Its place among all that were ever learned.
    int64_t serial = 0;
    /// How often the sizes had changed before it.
    int64_t size_group = 0;
  };
  struct Fit {
    Posterior residual;
    std::optional<Posterior> risk;
  };

  void learn(const Features& features, std::optional<double> log_microseconds);
  std::shared_ptr<const Fit> fit();

  std::mutex mutex_;
  std::deque<Observation> observations_;
  int64_t size_group_ = 0;
  /// Null when an observation has come since.
  std::shared_ptr<const Fit> fit_;
};

/// The model forgets all but this many observations, so that fitting stays quick.
inline constexpr size_t kObservationsKept = 256;

}  // namespace tilewright
