// Running a search's trials: measuring and storing each candidate, and picking the winner.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "search/evolve/learned_model.h"
#include "search/records/queries.h"
#include "support/parallel.h"

namespace tilewright {

/// Measures and stores the candidates of one workload, and at the end races the best of them with
/// the stored winner.
///
/// A card slows by a tenth as it warms, which is more than lies between good kernels. So one early
/// candidate is timed again now and then as a drift reference, and trials are compared by their
/// "steady" time: what they would have taken at the start. Only a race picks the winner.
class TrialRunner {
 public:
  /// Creates the database's file, and sets the measurer preparing.
  TrialRunner(const DesignSpace& space, Store& store, Measurer& measurer, Rejections& rejections);

  /// Returns its steady time, if it was right. `features` may be null, and must outlive the runner.
  std::optional<Timing> enter(Candidate candidate, const Features* features);

  /// Races the fastest and those that `ranking` likes best, then stores the winner. A re-timing
  /// round first lets more of them take part. Returns the best that keeps to the space's families,
  /// if any is right. Only as many race as the deadline leaves time for.
  std::optional<Winner> decide(const Ranking& ranking, bool with_retiming);

  /// How many can race before the deadline.
  size_t affordable_finalists() const;

  // For a runner that is not decided, or was interrupted in `decide`.

  /// If it is held on a whole range that has no kernel yet, checks the leaders at smaller sizes,
  /// and makes the first that passes the range's one piece.
  void check_leader_for_range();
  /// If the stored winner is one of the leaders.
  void keep_winners_binary();

  int64_t trials() const { return trials_; }
  int64_t failed() const { return failed_; }
  /// Whether the drift reference's times have differed by more than good kernels do.
  bool is_card_unsteady() const;
  /// The least steady time of the candidates that were entered.
  std::optional<double> best_microseconds() const;

 private:
  struct TimedCandidate {
    Candidate candidate;
    Trial trial;
    const Features* features = nullptr;
    /// Steady until it has raced; then the race's.
    Timing time;

    double microseconds() const { return time.microseconds; }
    double both_ways() const { return tilewright::both_ways(time); }
  };
  using TimedCandidates = std::vector<TimedCandidate>;

  bool is_on_whole_range() const;
  void pin_winner_of_range();
  void unpin_winner_of_range();
  void follow_drift();
  std::optional<Winner> race_and_crown(const Ranking& ranking, bool with_retiming);
  std::vector<Trial> incumbents() const;
  TimedCandidates rebuilt(std::vector<Trial> trials) const;
  TimedCandidates take_contenders(const Ranking& ranking, size_t count);
  void add_incumbents(TimedCandidates& finalists);
  /// Those that were right, with their new times, fastest first.
  TimedCandidates race(TimedCandidates candidates, std::string_view name);
  /// The same, and those that may win are right at smaller sizes too.
  TimedCandidates hold_final(TimedCandidates finalists);
  void disqualify(const Trial& trial, const Measurement& measurement);

  const DesignSpace* space_;
  Store* store_;
  Measurer* measurer_;
  Rejections* rejections_;
  Subject subject_;
  /// What the measurer is prepared for.
  Workload measured_;
  std::vector<int64_t> sizes_;

  int64_t trials_ = 0;
  int64_t failed_ = 0;
  /// The trials that were entered, and the incumbents at the start.
  std::set<TrialId> met_;
  std::set<TrialId> disqualified_;
  /// The winner that `pin_winner_of_range` has made a piece.
  std::optional<TrialId> pinned_;
  /// The fastest few, in order.
  TimedCandidates leaders_;
  std::optional<TimedCandidate> drift_reference_;
  /// The drift reference's recent times over its steady one; and the furthest that has been from 1.
  double slowdown_ = 1;
  double widest_drift_ = 0;
  std::array<double, 2> last_slowdowns_{1, 1};
  /// The incumbents, which are the best of earlier searches; and on a GPU, the same compiled
  /// meanwhile.
  std::vector<Trial> incumbents_;
  std::optional<Background<TimedCandidates>> built_incumbents_;
};

}  // namespace tilewright
