// The search strategy: which point to build next.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <unordered_set>
#include <variant>

#include "database/records.h"
#include "search/evolve/budget.h"
#include "search/evolve/population.h"

namespace tilewright {

/// A compiled candidate that has never been measured.
struct Proposal {
  Candidate candidate;
  const Individual* individual = nullptr;
};

/// As `try_compile`, but a compiler that overruns the limit is stopped, which counts as a failure.
bool compiles_in_time(const DesignSpace& space, Candidate& candidate, CompileLimit& compile_limit,
                      Rejections& rejections);

/// Breeds, picks and builds the candidates that are worth measuring. Safe to share between threads.
class Proposer {
 public:
  /// Teaches `model` the stored trials, and will propose none of their sources. `warm_starts` are
  /// tried early.
  Proposer(const DesignSpace& space, LearnedModel& model, Rejections& rejections,
           std::span<const Trial> stored, std::uint64_t seed,
           std::span<const Decisions> warm_starts = {});

  /// Tries one point, and gives nothing if it does not build or is a duplicate. Attempts are
  /// numbered from 0, and the first is the default schedule. Throws Interrupted.
  std::optional<Proposal> attempt(int64_t number, const std::stop_token& stop);

  /// Whether further attempts are pointless: no point is left, or a long run of them gave nothing.
  bool spent() const;
  /// Whether a point that has not been tried is likely to beat all those that have.
  bool expects_gain() const;
  /// The attempts since the last that gave something new.
  int64_t fruitless() const { return fruitless_; }
  /// Null until the first attempt has found it.
  const Individual* default_individual() const { return default_individual_; }
  /// How many points the model has ranked.
  int64_t ranked() const { return population_.size(); }

 private:
  /// What one of the first attempts is for: a point, or a look into a branch.
  using Opening = std::variant<Decisions, std::string>;

  void plan_openings(std::span<const Decisions> warm_starts);
  const Individual* pick(int64_t number);
  /// If ranking takes too much of the time limit, picks among the points that are known by then.
  const Individual* pick_in_time(int64_t number);
  const Individual* take(const Decisions& decisions);
  const Individual* take_from(Evolution& evolution, const std::string& branch, Random& random);
  bool is_new_source(const Candidate& candidate);
  std::nullopt_t drop(const Individual& individual);

  const DesignSpace* space_;
  LearnedModel* model_;
  Rejections* rejections_;
  std::uint64_t seed_;
  Population population_;
  std::vector<Opening> openings_;
  std::optional<Seconds> longest_ranking_;
  CompileLimit compile_limit_;

  std::atomic<const Individual*> default_individual_ = nullptr;
  std::atomic<bool> exhausted_ = false;
  std::atomic<int64_t> fruitless_ = 0;

  std::mutex mutex_;
  std::unordered_set<std::uint64_t> stored_sources_;
  std::unordered_set<std::uint64_t> seen_sources_;
};

}  // namespace tilewright
