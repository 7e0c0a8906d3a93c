#include "search/evolve/evolution.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "search/space/mutators.h"

namespace tilewright {
namespace {

constexpr size_t kParents = 12;
constexpr double kChanceOfStranger = 0.1;
constexpr double kChanceOfCrossing = 0.15;
constexpr int kClimbingRounds = 4;
/// Each visit derives the whole schedule anew, so an undivided program of very many kernels is
/// climbed in part.
constexpr size_t kDecisionsClimbed = 64;
constexpr int kForksRetaken = 2;
constexpr int kEntrancesTried = 24;
/// Climbing does not make up for a start that is so many times slower than another branch's.
constexpr double kHopelessStart = 5;
/// Where this many random points in a row are invalid, the rest are taken to be.
constexpr int kInvalidPointsTolerated = 1000;

double log_estimate_of(const Individual* individual) {
  return individual->features.log_microseconds;
}

}  // namespace

const Individual* Evolution::visit(const Chooser& chooser) {
  std::unique_lock lock(mutex_);
  auto leaf = tree_.follow(chooser);
  if (!leaf) {
    lock.unlock();
    const Derivation derived = derive(*space_, chooser, *rejections_);
    Individual individual{decisions_of(derived.path)};
    if (derived.estimate)
      individual.features = features_of(*derived.estimate, individual.decisions);
    individual.features.log_share_below = derived.log_share_below;
    lock.lock();

    individual.number = individuals_.size();
    const auto number = derived.estimate ? std::optional(individual.number) : std::nullopt;
    // Another thread may have come first.
    if (tree_.insert(derived.path, number) && number) {
      individuals_.push_back(std::move(individual));
      taken_.push_back(false);
    }
    leaf = tree_.follow(chooser);
  }
  return leaf && leaf->number ? &individuals_[*leaf->number] : nullptr;
}

const Individual* Evolution::enter(const std::string& branch) {
  const Decisions prefix = entering(branch);
  const Individual* individual = visit(keeping(prefix));
  for (int seed = 0; individual == nullptr && seed < kEntrancesTried; ++seed) {
    individual = visit(completing(prefix, Random(seed).next()));
  }
  return individual;
}

const Individual& Evolution::climb(const Individual& start) {
  return *std::ranges::min({climb_one_way(start, false), climb_one_way(start, true)}, {},
                           log_estimate_of);
}

const Individual* Evolution::climb_one_way(const Individual& start, bool backwards,
                                           std::string_view pinned) {
  const Individual* best = &start;
  const Individual* before = nullptr;
  for (int round = 0; round < kClimbingRounds && best != before; ++round) {
    before = best;
    for (size_t step = 0; step < std::min(best->decisions.size(), kDecisionsClimbed); ++step) {
      Path path = path_of(*best);
      const size_t i = backwards ? path.size() - 1 - step : step;
      if (is_branch_decision(path[i].name) || path[i].name == pinned) continue;
      for (path[i].position = 0; path[i].position < path[i].options.size(); ++path[i].position) {
        const Individual* other = visit(keeping(decisions_of(path)));
        if (other != nullptr && log_estimate_of(other) < log_estimate_of(best)) best = other;
      }
    }
  }
  return best;
}

/// An early decision with two options, such as which factor gives the rows, changes what the later
/// ones mean. Its other side looks bad until they have all been taken again.
void Evolution::climb_other_side(const Individual& top) {
  const Path path = path_of(top);
  const auto branch = fork_of(path);
  int forks = 0;
  for (auto choice = branch; choice != path.end() && forks < kForksRetaken; ++choice) {
    if (choice == branch || choice->options.size() != 2) continue;
    ++forks;
    Path other(path.begin(), choice + 1);
    other.back().position = 1 - choice->position;
    if (const Individual* start = visit(keeping(decisions_of(other)))) {
      climb_one_way(*start, false, choice->name);
    }
  }
}

void Evolution::climb_each_branch() {
  std::vector<const Individual*> starts;
  for (const std::string& branch : branches_of(*space_)) {
    if (const Individual* start = enter(branch)) starts.push_back(start);
  }
  std::ranges::stable_sort(starts, {}, log_estimate_of);
  for (const Individual* start : starts) {
    if (log_estimate_of(start) - log_estimate_of(starts.front()) < std::log(kHopelessStart))
      climb(*start);
  }
  if (!starts.empty()) climb_other_side(*best({}));
}

void Evolution::breed(const Ranking& ranking, int64_t children, Random& random) {
  std::vector<Ranked> parents = best_individuals(ranking, kParents);
  // The better of two.
  const auto parent = [&]() -> const Individual& {
    const int64_t first = random.below(std::ssize(parents));
    return *parents[std::min(first, random.below(std::ssize(parents)))].individual;
  };
  const auto conceive = [&]() -> std::optional<Chooser> {
    if (parents.empty() || random.chance(kChanceOfStranger)) return unvisited(random);
    const Individual& first = parent();
    if (!random.chance(kChanceOfCrossing)) return keeping(mutate(path_of(first), random));
    return keeping(cross(first.decisions, parent().decisions, random));
  };

  for (int64_t i = 0; i < children; ++i) {
    const std::optional<Chooser> chooser = conceive();
    if (!chooser) return;
    const Individual* child = visit(*chooser);
    if (child == nullptr || std::ranges::count(parents, child, &Ranked::individual) > 0) continue;
    const Ranked ranked{ranking.cost(child->features), child->number, child};
    parents.insert(std::ranges::upper_bound(parents, ranked), ranked);
    if (parents.size() > kParents) parents.pop_back();
  }
}

const Individual* Evolution::take_best(const Ranking& ranking, Random& random) {
  for (int attempt = 0; attempt < kInvalidPointsTolerated; ++attempt) {
    if (const Individual* individual = take_best_waiting(ranking)) return individual;
    const std::optional<Chooser> chooser = unvisited(random);
    if (!chooser) break;
    visit(*chooser);
  }
  return take_best_waiting(ranking);
}

bool Evolution::take(const Individual& individual) {
  const std::scoped_lock lock(mutex_);
  if (taken_[individual.number]) return false;
  taken_[individual.number] = true;
  return true;
}

const Individual* Evolution::best(const Ranking& ranking) const {
  const std::vector<Ranked> first = best_individuals(ranking, 1);
  return first.empty() ? nullptr : first.front().individual;
}

double Evolution::promise(const Ranking& ranking) const {
  const std::scoped_lock lock(mutex_);
  return best_among(ranking, /*taken=*/true).cost - best_among(ranking, /*taken=*/false).cost;
}

int64_t Evolution::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(individuals_);
}

std::vector<Evolution::Ranked> Evolution::best_individuals(const Ranking& ranking,
                                                           size_t count) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Ranked> ranked;
  ranked.reserve(individuals_.size());
  for (const Individual& individual : individuals_) {
    ranked.push_back({ranking.cost(individual.features), individual.number, &individual});
  }
  std::vector<Ranked> best(std::min(count, ranked.size()));
  std::ranges::partial_sort_copy(ranked, best);
  return best;
}

Evolution::Ranked Evolution::best_among(const Ranking& ranking, bool taken) const {
  Ranked best{std::numeric_limits<double>::max()};
  for (const Individual& individual : individuals_) {
    if (taken_[individual.number] != taken) continue;
    const Ranked ranked{ranking.cost(individual.features), individual.number, &individual};
    if (best.individual == nullptr || ranked < best) best = ranked;
  }
  return best;
}

const Individual* Evolution::take_best_waiting(const Ranking& ranking) {
  const std::scoped_lock lock(mutex_);
  const Individual* best = best_among(ranking, /*taken=*/false).individual;
  if (best != nullptr) taken_[best->number] = true;
  return best;
}

Path Evolution::path_of(const Individual& individual) const {
  const std::scoped_lock lock(mutex_);
  auto leaf = tree_.follow(keeping(individual.decisions));
  if (!leaf) bug("a member's decisions lead back to it");
  return std::move(leaf->path);
}

std::optional<Chooser> Evolution::unvisited(Random& random) const {
  const std::scoped_lock lock(mutex_);
  if (tree_.exhausted()) return std::nullopt;
  return tree_.unvisited(random);
}

}  // namespace tilewright
