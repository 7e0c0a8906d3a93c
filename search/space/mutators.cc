#include "search/space/mutators.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <utility>

#include "support/numerals.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr double kChanceOfAnotherChange = 0.45;
constexpr double kChanceOfNeighbour = 0.6;

/// By ratio, since options are mostly sizes. Infinite between options of different forms.
double distance_between(const Numerals& a, const Numerals& b) {
  if (a.pattern != b.pattern || a.numbers.size() != b.numbers.size()) {
    return std::numeric_limits<double>::infinity();
  }
  double distance = 0;
  for (size_t i = 0; i < a.numbers.size(); ++i) {
    distance += std::abs(std::log1p(a.numbers[i]) - std::log1p(b.numbers[i]));
  }
  return distance;
}

size_t nearest_option(const std::string& wanted, std::span<const std::string> options) {
  auto found = std::ranges::find(options, wanted);
  if (found == options.end()) {
    const Numerals goal = split_numerals(wanted);
    found = std::ranges::min_element(options, {}, [&](const std::string& option) {
      return distance_between(goal, split_numerals(option));
    });
  }
  return static_cast<size_t>(found - options.begin());
}

Chooser following(Decisions decisions, Chooser otherwise) {
  // Shared, since a chooser is copied for each group of a program.
  const auto kept = std::make_shared<std::map<std::string, std::string, std::less<>>>();
  for (Decision& decision : decisions)
    kept->emplace(std::move(decision.name), std::move(decision.choice));
  return [kept, otherwise = std::move(otherwise)](std::string_view name,
                                                  std::span<const std::string> options) {
    auto found = kept->find(name);
    if (found == kept->end()) found = kept->find(without_group(name));
    return found == kept->end() ? otherwise(name, options) : nearest_option(found->second, options);
  };
}

void move_to_another_option(Choice& choice, Random& random) {
  const int64_t count = std::ssize(choice.options);
  const auto from = static_cast<int64_t>(choice.position);
  int64_t to = (from + random.between(1, count - 1)) % count;
  if (random.chance(kChanceOfNeighbour)) {
    const bool up = from == 0 || (from < count - 1 && random.chance(0.5));
    to = up ? from + 1 : from - 1;
  }
  choice.position = static_cast<size_t>(to);
}

}  // namespace

Chooser keeping(Decisions decisions) {
  return following(std::move(decisions),
                   [](std::string_view, std::span<const std::string>) { return size_t{0}; });
}

Chooser completing(Decisions prefix, std::uint64_t seed) {
  return following(std::move(prefix),
                   [seed](std::string_view name, std::span<const std::string> options) {
                     return Random(seed ^ stable_hash(name)).next() % options.size();
                   });
}

Decisions mutate(Path path, Random& random) {
  std::vector<Choice*> open;
  for (Choice& choice : path) {
    if (choice.options.size() > 1) open.push_back(&choice);
  }
  while (!open.empty()) {
    Choice* choice = random.pick(open);
    move_to_another_option(*choice, random);
    std::erase(open, choice);
    if (!random.chance(kChanceOfAnotherChange)) break;
  }
  return decisions_of(path);
}

Decisions cross(Decisions first, const Decisions& second, Random& random) {
  for (Decision& decision : first) {
    const auto other = std::ranges::find(second, decision.name, &Decision::name);
    if (other != second.end() && random.chance(0.5)) decision = *other;
  }
  return first;
}

}  // namespace tilewright
