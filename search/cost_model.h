// The second half of the cost model: what measurements show that the physics missed.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "search/regression.h"
#include "search/space.h"

namespace tilewright {

/// All that the model sees of a point.
struct Traits {
  /// By the physics.
  double log_microseconds = 0;
  /// The physics' features, each decision, and each pair of decisions.
  SparseVector features;
  /// Its choice of a branch, if any.
  std::string branch;
  /// As in its Derivation.
  double log_share_below = 0;
};

Traits traits_of(const Estimate& estimate, const Decisions& decisions);

struct GroupTraits {
  const Traits* traits = nullptr;
  /// How often the program has that group.
  size_t count = 1;
};

/// Those of a whole program. Each group's features count by its share of the time, so the weights
/// that are learned from the program's times also rank each group alone.
Traits traits_of_groups(std::span<const GroupTraits> groups);

/// One opinion of how long each point takes. A default one is the physics alone.
struct Ranking {
  Weights residual;
  Weights risk;
  /// If set, every point of this branch comes before any of another.
  std::optional<std::string> favoured;
  /// Whether a point's times at the space's lesser sizes count too.
  bool is_broad = false;

  /// The logarithm of its time, plus a penalty if it is likely to fail. Only differences count.
  double cost(const Traits& traits) const;
};

/// Safe to share between threads.
class CostModel {
 public:
  void learn_time(const Traits& traits, double microseconds);
  /// For a candidate that did not build, or was not right.
  void learn_failure(const Traits& traits);

  /// From now on, times are of the same program at other sizes. What was learned still counts, but
  /// for less.
  void turn_to_other_sizes();
  /// How many of the times that it remembers are of this branch.
  int64_t times_in(std::string_view branch);

  /// The best guess at boldness 0. Above that, an opinion that the evidence allows, which favours
  /// what has not been tried: following a new one for each candidate is Thompson sampling.
  Ranking draw(double boldness, Random& random);

 private:
  struct Lesson {
    Traits traits;
    /// Nothing for a failure.
    std::optional<double> log_microseconds;
    /// Its place among all that were ever learned.
    int64_t serial = 0;
    /// How often the sizes had changed before it.
    int64_t era = 0;
  };
  struct Fit {
    Posterior residual;
    std::optional<Posterior> risk;
  };

  void learn(const Traits& traits, std::optional<double> log_microseconds);
  std::shared_ptr<const Fit> fit();

  std::mutex mutex_;
  std::deque<Lesson> lessons_;
  int64_t era_ = 0;
  /// Null when a lesson has come since.
  std::shared_ptr<const Fit> fit_;
};

/// The model forgets all but this many lessons, so that fitting stays quick.
inline constexpr size_t kLessonsKept = 256;

}  // namespace tilewright
