#include "search/evolve/proposer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "search/records/queries.h"
#include "search/space/mutators.h"
#include "support/log.h"
#include "support/overloaded.h"

namespace tilewright {
namespace {

// The points bred for each candidate. One costs a millisecond, and compiling the candidate 500.
constexpr int64_t kChildrenAtFirst = 128;
constexpr int64_t kChildren = 40;
constexpr int64_t kFewChildren = 6;
constexpr int64_t kYoungPopulation = 600;
constexpr int64_t kFullPopulation = 10'000;

/// Attempts take these degrees of exploration in turn: most refine the best guess, and a few doubt
/// the analytical model outright.
constexpr std::array kExploration{0.0, 0.3, 0.6, 0.15, 1.0, 0.3, 0.0, 0.6, 0.15, 2.0};
/// They are scaled up from 0 over so many attempts, since the first are picked before any time is
/// known, when a draw only adds noise to the estimates.
constexpr double kAttemptsToFullExploration = 32;

/// In a narrowed range, one of so many attempts looks for a kernel that is also fast at lesser
/// sizes.
constexpr int64_t kAttemptsPerBroadOne = 3;

/// Each branch gets so many of the first trials, unless the analytical model puts its best so many
/// times behind the best of all.
constexpr int64_t kTrialsPerBranch = 3;
constexpr double kFarBehind = 2;

/// A gain is likely if most of so many draws of the model, with this exploration, predict one of
/// this size.
constexpr int kDraws = 3;
constexpr double kExplorationOfDraws = 0.4;
constexpr double kWorthwhileGain = 0.015;

/// Picking one candidate may take this share of the time to the deadline, and at least that long.
constexpr double kRankingShare = 0.4;
constexpr Seconds kLeastRankingLimit{2};

constexpr int64_t kFruitlessLimit = 200;
/// After each run of so many fruitless attempts, the next look one step further afield.
constexpr double kFruitlessPerExploration = 25;

}  // namespace

bool compiles_in_time(const DesignSpace& space, Candidate& candidate, CompileLimit& compile_limit,
                      Rejections& rejections) {
  const auto began = std::chrono::steady_clock::now();
  const auto took = [began] { return Seconds(std::chrono::steady_clock::now() - began); };
  // The limit falls while this compiler runs, as others finish.
  const Deadline limit = Deadline::current().asking([&] { return took() < compile_limit.get(); });
  bool is_built = false;
  if (finishes(limit, [&] { is_built = try_compile(space, candidate, rejections); })) {
    if (is_built) compile_limit.note_success(took());
    return is_built;
  }
  check_deadline();
  compile_limit.note_overrun(took());
  const std::string reason = fmt::format("the compiler was stopped after {:.0f} s", took().count());
  log(LogLevel::kDebug, "dropped: {}: {}",
      to_string(decisions_of(state_of(candidate.schedule).trace)), reason);
  rejections.add(reason);
  return false;
}

Proposer::Proposer(const DesignSpace& space, LearnedModel& model, Rejections& rejections,
                   std::span<const Trial> stored, std::uint64_t seed,
                   std::span<const Decisions> warm_starts)
    : space_(&space),
      model_(&model),
      rejections_(&rejections),
      // Mixed with the count, so that a resumed search does not retrace the steps of the last.
      seed_(Random(Random(seed).next() + stored.size()).next()),
      population_(space, rejections),
      compile_limit_(space.target.is_cpu()) {
  if (const std::optional<Seconds> left = Deadline::current().left()) {
    longest_ranking_ = std::max(kLeastRankingLimit, *left * kRankingShare);
  }
  for (const Trial& trial : stored) stored_sources_.insert(trial.source_hash);
  for (const Trial& trial : stored.last(std::min(stored.size(), kObservationsKept))) {
    const Decisions decisions = decisions_of(trial);
    const Individual* individual = population_.visit(decisions);
    // A trial of other rules, or of none, says nothing of this space.
    if (individual == nullptr || individual->decisions != decisions) continue;
    if (trial.time) {
      model.learn_time(individual->features, trial.time->microseconds);
    } else {
      model.learn_failure(individual->features);
    }
  }
  plan_openings(warm_starts);
}

void Proposer::plan_openings(std::span<const Decisions> warm_starts) {
  openings_.assign(warm_starts.begin(), warm_starts.end());
  const std::vector<std::string> branches = branches_of(*space_);
  if (branches.size() < 2) return;
  for (int64_t round = 0; round < kTrialsPerBranch; ++round) {
    for (const std::string& branch : branches) {
      if (round == 0) population_.enter(branch);
      if (round + model_->times_in(branch) < kTrialsPerBranch) openings_.emplace_back(branch);
    }
  }
}

const Individual* Proposer::take(const Decisions& decisions) {
  const Individual* individual = population_.visit(decisions);
  return individual != nullptr && population_.take(*individual) ? individual : nullptr;
}

const Individual* Proposer::take_from(Evolution& evolution, const std::string& branch,
                                      Random& random) {
  const Individual* start = evolution.enter(branch);
  if (start == nullptr) return nullptr;
  const double own = evolution.climb(*start).features.log_microseconds;
  if (own - evolution.best({})->features.log_microseconds > std::log(kFarBehind)) return nullptr;
  Ranking ranking = model_->draw(1, random);
  ranking.favoured = branch;
  evolution.breed(ranking, kChildren, random);
  return evolution.take_best(ranking, random);
}

std::optional<Proposal> Proposer::attempt(int64_t number, const std::stop_token& stop) {
  const Individual* individual = pick_in_time(number);
  if (individual == nullptr) {
    exhausted_ = true;
    return std::nullopt;
  }
  std::optional<Candidate> candidate = try_lower(*space_, individual->decisions, *rejections_);
  if (!candidate) return drop(*individual);
  if (!is_new_source(*candidate) || stop.stop_requested()) return std::nullopt;
  if (!compiles_in_time(*space_, *candidate, compile_limit_, *rejections_))
    return drop(*individual);
  fruitless_ = 0;
  population_.note_built(*individual);
  return Proposal{std::move(*candidate), individual};
}

bool Proposer::spent() const { return exhausted_ || fruitless_ >= kFruitlessLimit; }

bool Proposer::expects_gain() const {
  Random random(seed_);
  int hopeful = 0;
  for (int i = 0; i < kDraws; ++i) {
    if (population_.promise(model_->draw(kExplorationOfDraws, random)) > kWorthwhileGain) ++hopeful;
  }
  return 2 * hopeful > kDraws;
}

const Individual* Proposer::pick(int64_t number) {
  if (number == 0) {
    const Individual* individual = population_.default_individual();
    default_individual_ = individual;
    if (individual != nullptr && population_.take(*individual)) return individual;
  }
  Random random(Random(seed_ + number).next());
  if (number >= 1 && number <= std::ssize(openings_)) {
    const Individual* individual = match(
        openings_[number - 1], [&](const Decisions& warm_start) { return take(warm_start); },
        [&](const std::string& branch) {
          const auto enter = [&](Evolution& evolution) {
            return take_from(evolution, branch, random);
          };
          return population_.vary_one_group(enter, {}, random);
        });
    if (individual != nullptr) return individual;
  }
  const int64_t fruitless = fruitless_;
  const double ramp = std::min(1.0, static_cast<double>(number) / kAttemptsToFullExploration);
  const double exploration = (ramp * kExploration.at(number % kExploration.size())) +
                             (static_cast<double>(fruitless) / kFruitlessPerExploration);
  Ranking ranking = model_->draw(exploration, random);
  ranking.is_broad = number % kAttemptsPerBroadOne == 1;

  const auto breed = [&](Evolution& evolution) {
    const int64_t population = evolution.size();
    int64_t children = population < kYoungPopulation ? kChildrenAtFirst : kChildren;
    if (fruitless > 0 || population > kFullPopulation) children = kFewChildren;
    // Every search may start from the first options, which are a fair choice.
    if (population < kYoungPopulation) evolution.visit(keeping({}));
    evolution.breed(ranking, children, random);
    return evolution.take_best(ranking, random);
  };
  return population_.vary_one_group(breed, ranking, random);
}

const Individual* Proposer::pick_in_time(int64_t number) {
  const Individual* individual = nullptr;
  if (finishes(Deadline::current().within(longest_ranking_), [&] { individual = pick(number); })) {
    return individual;
  }
  check_deadline();
  Random random(seed_ + number);
  return population_.take_known(model_->draw(0, random), random);
}

bool Proposer::is_new_source(const Candidate& candidate) {
  const std::uint64_t hash = source_hash(candidate);
  const std::scoped_lock lock(mutex_);
  if (!seen_sources_.insert(hash).second) {
    // Only a repeat is fruitless: a resumed search must first get past all the stored sources.
    ++fruitless_;
    rejections_->add("the same source as another candidate");
    return false;
  }
  if (!stored_sources_.contains(hash)) return true;
  rejections_->add("already in the database");
  return false;
}

std::nullopt_t Proposer::drop(const Individual& individual) {
  ++fruitless_;
  model_->learn_failure(individual.features);
  return std::nullopt;
}

}  // namespace tilewright
