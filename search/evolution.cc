#include "search/evolution.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "search/mutators.h"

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

double physics_of(const Member* member) { return member->traits.log_microseconds; }

}  // namespace

const Member* Evolution::visit(const Chooser& chooser) {
  std::unique_lock lock(mutex_);
  auto leaf = tree_.follow(chooser);
  if (!leaf) {
    lock.unlock();
    const Derivation derived = derive(*space_, chooser, *rejections_);
    Member member{decisions_of(derived.path)};
    if (derived.estimate) member.traits = traits_of(*derived.estimate, member.decisions);
    member.traits.log_share_below = derived.log_share_below;
    lock.lock();

    member.number = members_.size();
    const auto number = derived.estimate ? std::optional(member.number) : std::nullopt;
    // Another thread may have come first.
    if (tree_.insert(derived.path, number) && number) {
      members_.push_back(std::move(member));
      taken_.push_back(false);
    }
    leaf = tree_.follow(chooser);
  }
  return leaf && leaf->number ? &members_[*leaf->number] : nullptr;
}

const Member* Evolution::enter(const std::string& branch) {
  const Decisions prefix = entering(branch);
  const Member* member = visit(keeping(prefix));
  for (int seed = 0; member == nullptr && seed < kEntrancesTried; ++seed) {
    member = visit(completing(prefix, Random(seed).next()));
  }
  return member;
}

const Member& Evolution::climb(const Member& start) {
  return *std::ranges::min({climb_one_way(start, false), climb_one_way(start, true)}, {},
                           physics_of);
}

const Member* Evolution::climb_one_way(const Member& start, bool backwards,
                                       std::string_view pinned) {
  const Member* best = &start;
  const Member* before = nullptr;
  for (int round = 0; round < kClimbingRounds && best != before; ++round) {
    before = best;
    for (size_t step = 0; step < std::min(best->decisions.size(), kDecisionsClimbed); ++step) {
      Path path = path_of(*best);
      const size_t i = backwards ? path.size() - 1 - step : step;
      if (is_branch_decision(path[i].name) || path[i].name == pinned) continue;
      for (path[i].position = 0; path[i].position < path[i].options.size(); ++path[i].position) {
        const Member* other = visit(keeping(decisions_of(path)));
        if (other != nullptr && physics_of(other) < physics_of(best)) best = other;
      }
    }
  }
  return best;
}

/// An early decision with two options, such as which factor gives the rows, changes what the later
/// ones mean. Its other side looks bad until they have all been taken again.
void Evolution::climb_other_side(const Member& top) {
  Path path = path_of(top);
  const auto branch = std::ranges::find_if(path, is_branch_decision, &Choice::name);
  int forks = 0;
  for (auto choice = branch; choice != path.end() && forks < kForksRetaken; ++choice) {
    if (choice == branch || choice->options.size() != 2) continue;
    ++forks;
    Path other(path.begin(), choice + 1);
    other.back().position = 1 - choice->position;
    if (const Member* start = visit(keeping(decisions_of(other)))) {
      climb_one_way(*start, false, choice->name);
    }
  }
}

void Evolution::climb_each_branch() {
  std::vector<const Member*> starts;
  for (const std::string& branch : branches_of(*space_)) {
    if (const Member* start = enter(branch)) starts.push_back(start);
  }
  std::ranges::stable_sort(starts, {}, physics_of);
  for (const Member* start : starts) {
    if (physics_of(start) - physics_of(starts.front()) < std::log(kHopelessStart)) climb(*start);
  }
  if (!starts.empty()) climb_other_side(*best({}));
}

void Evolution::breed(const Ranking& ranking, int64_t children, Random& random) {
  std::vector<Ranked> parents = best_members(ranking, kParents);
  // The better of two.
  const auto parent = [&]() -> const Member& {
    const int64_t first = random.below(std::ssize(parents));
    return *parents[std::min(first, random.below(std::ssize(parents)))].member;
  };
  const auto conceive = [&]() -> std::optional<Chooser> {
    if (parents.empty() || random.chance(kChanceOfStranger)) return unvisited(random);
    const Member& first = parent();
    if (!random.chance(kChanceOfCrossing)) return keeping(mutate(path_of(first), random));
    return keeping(cross(first.decisions, parent().decisions, random));
  };

  for (int64_t i = 0; i < children; ++i) {
    const std::optional<Chooser> chooser = conceive();
    if (!chooser) return;
    const Member* child = visit(*chooser);
    if (child == nullptr || std::ranges::count(parents, child, &Ranked::member) > 0) continue;
    const Ranked ranked{ranking.cost(child->traits), child->number, child};
    parents.insert(std::ranges::upper_bound(parents, ranked), ranked);
    if (parents.size() > kParents) parents.pop_back();
  }
}

const Member* Evolution::take_best(const Ranking& ranking, Random& random) {
  for (int attempt = 0; attempt < kInvalidPointsTolerated; ++attempt) {
    if (const Member* member = take_best_waiting(ranking)) return member;
    const std::optional<Chooser> chooser = unvisited(random);
    if (!chooser) break;
    visit(*chooser);
  }
  return take_best_waiting(ranking);
}

bool Evolution::take(const Member& member) {
  const std::scoped_lock lock(mutex_);
  if (taken_[member.number]) return false;
  taken_[member.number] = true;
  return true;
}

const Member* Evolution::best(const Ranking& ranking) const {
  const std::vector<Ranked> first = best_members(ranking, 1);
  return first.empty() ? nullptr : first.front().member;
}

double Evolution::promise(const Ranking& ranking) const {
  const std::scoped_lock lock(mutex_);
  double taken = std::numeric_limits<double>::max();
  double waiting = taken;
  for (const Member& member : members_) {
    double& least = taken_[member.number] ? taken : waiting;
    least = std::min(least, ranking.cost(member.traits));
  }
  return taken - waiting;
}

int64_t Evolution::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(members_);
}

std::vector<Evolution::Ranked> Evolution::best_members(const Ranking& ranking, size_t count) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Ranked> ranked;
  ranked.reserve(members_.size());
  for (const Member& member : members_) {
    ranked.push_back({ranking.cost(member.traits), member.number, &member});
  }
  std::vector<Ranked> best(std::min(count, ranked.size()));
  std::ranges::partial_sort_copy(ranked, best);
  return best;
}

const Member* Evolution::take_best_waiting(const Ranking& ranking) {
  const std::scoped_lock lock(mutex_);
  std::optional<Ranked> best;
  for (const Member& member : members_) {
    if (taken_[member.number]) continue;
    const Ranked ranked{ranking.cost(member.traits), member.number, &member};
    if (!best || ranked < *best) best = ranked;
  }
  if (!best) return nullptr;
  taken_[best->number] = true;
  return best->member;
}

Path Evolution::path_of(const Member& member) const {
  const std::scoped_lock lock(mutex_);
  auto leaf = tree_.follow(keeping(member.decisions));
  if (!leaf) bug("a member's decisions lead back to it");
  return std::move(leaf->path);
}

std::optional<Chooser> Evolution::unvisited(Random& random) const {
  const std::scoped_lock lock(mutex_);
  if (tree_.exhausted()) return std::nullopt;
  return tree_.unvisited(random);
}

}  // namespace tilewright
