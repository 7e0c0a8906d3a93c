#include "analysis/cases.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "analysis/masks.h"

namespace tilewright {
namespace {

/// Each case is a copy of its code, and may take two tensor maps of a kernel's 4 KB of parameters.
constexpr size_t kMostCases = 8;

bool has_load(const Expr& value) {
  bool found = false;
  for_each_load(value, [&](const Access&, const Guard&) { found = true; });
  return found;
}

/// A select or a padding whose indices choose between two values that both load.
std::optional<Where> as_choice(const Expr& value) {
  std::optional<Where> choice;
  if (const auto* where = value.as<Where>()) {
    if (where->outside.as<Scalar>() == nullptr) choice = *where;
  } else if (const auto* select = value.as<Apply>();
             select != nullptr && select->op == Op::kSelect) {
    if (std::optional<Guard> guard = as_guard(select->operands[0])) {
      choice = Where{std::move(*guard), select->operands[1], select->operands[2]};
    }
  }
  return choice && has_load(choice->outside) && has_load(choice->inside) ? choice : std::nullopt;
}

Index negation_of(const Index& condition) { return (condition * -1) - 1; }

std::optional<Index> first_seam(const Expr& value,
                                const std::function<bool(const Index&)>& wanted) {
  if (const std::optional<Where> choice = as_choice(value)) {
    // Ranges have decided this choice, so its seam is one that always holds.
    if (choice->guard.empty()) return Index(0);
    for (const Index& condition : choice->guard.conditions()) {
      if (!wanted || wanted(condition)) return condition;
    }
  }
  if (const auto* where = value.as<Where>()) {
    const std::optional<Index> seam = first_seam(where->inside, wanted);
    return seam ? seam : first_seam(where->outside, wanted);
  }
  if (const auto* apply = value.as<Apply>()) {
    for (const Expr& operand : apply->operands) {
      if (std::optional<Index> seam = first_seam(operand, wanted)) return seam;
    }
  }
  return std::nullopt;
}

bool follows(const Index& condition, const Guard& known) {
  return known.implies(Guard().require(condition));
}

}  // namespace

std::vector<Case> cases_of(const Expr& value, const std::function<bool(const Index&)>& wanted) {
  std::vector<Case> cases;
  std::vector<Case> open{{Guard(), value}};
  while (!open.empty()) {
    Case next = std::move(open.back());
    open.pop_back();
    const std::optional<Index> seam = first_seam(next.value, wanted);
    if (!seam) {
      cases.push_back(std::move(next));
      continue;
    }
    for (const Index& side : {negation_of(*seam), *seam}) {
      if (side.range().max < 0) continue;
      const Guard guard = Guard(next.guard).require(side);
      open.push_back({guard, assuming(next.value, guard)});
    }
    if (cases.size() + open.size() > kMostCases) return {{Guard(), value}};
  }
  return cases;
}

BlockSite with_last_case(BlockSite block) {
  const Expr value = cases_of(block->value).back().value;
  if (value == block->value) return block;
  Block last = *block;
  last.value = value;
  block.node = std::make_shared<const Block>(std::move(last));
  return block;
}

Guard beyond(const Guard& guard, const Guard& known) {
  Guard rest;
  for (const Index& condition : guard.conditions()) {
    if (!follows(condition, known)) rest.require(condition);
  }
  return rest;
}

Expr assuming(const Expr& value, const Guard& known) {
  if (const std::optional<Where> choice = as_choice(value)) {
    if (beyond(choice->guard, known).empty()) return assuming(choice->inside, known);
    const auto fails = [&](const Index& part) { return follows(negation_of(part), known); };
    if (std::ranges::any_of(choice->guard.conditions(), fails)) {
      return assuming(choice->outside, known);
    }
  }
  if (const auto* where = value.as<Where>()) {
    const Guard rest = beyond(where->guard, known);
    Expr inside = assuming(where->inside, Guard(known).require_all(rest));
    return rest.empty() ? inside : Expr::where(rest, inside, assuming(where->outside, known));
  }
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  std::vector<Expr> operands = apply->operands;
  for (Expr& operand : operands) operand = assuming(operand, known);
  return with_operands(value, std::move(operands));
}

Index coarsened(const Index& condition) {
  std::vector<Term> terms = condition.terms();
  std::erase_if(terms, [](const Term& term) { return term.digit_range().count() == 1; });
  std::ranges::sort(terms, std::greater{}, [](const Term& term) { return std::abs(term.scale); });
  int64_t unit = 0;
  for (const Term& last : terms) {
    unit = std::gcd(unit, last.scale);
    std::vector<Term> large = terms;
    std::erase_if(large, [&](const Term& term) { return term.scale % unit != 0; });
    const Interval rest = (condition - Index(large)).range();
    if (floor_div(rest.min, unit) != floor_div(rest.max, unit)) continue;
    for (Term& term : large) term.scale /= unit;
    return Index(std::move(large), floor_div(rest.min, unit));
  }
  return condition.range().min;
}

Guard coarsened(const Guard& guard) {
  Guard coarse;
  for (const Index& condition : guard.conditions()) coarse.require(coarsened(condition));
  return coarse;
}

int64_t seamless_run(const std::vector<Case>& cases, const Var& var, int64_t extent) {
  if (cases.size() == 1) return extent;
  for (int64_t run = extent; run > 1; --run) {
    if (extent % run != 0) continue;
    const Var within = Var::below("within", run);
    const Var runs = Var::below("runs", ceil_div(var.range().count(), run));
    const Substitution in_runs(var, (runs * run) + within);
    const auto is_crossed = [&](const Case& each) {
      return coarsened(each.guard.substituted(in_runs)).mentions([&](const Var& other) {
        return other == within;
      });
    };
    if (std::ranges::none_of(cases, is_crossed)) return run;
  }
  return 1;
}

}  // namespace tilewright
