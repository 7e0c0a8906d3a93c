#include "lower/held_lookups.h"

#include <algorithm>
#include <ranges>

#include "analysis/lookups.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

/// The registers that one lookup may take. Beyond them, it is loaded further in.
constexpr int64_t kMostHeldValues = 16;

void for_each_own_index(const Node& node, const std::function<void(const Index&)>& visit) {
  const auto in_all = [&](const std::vector<Index>& indices) {
    std::ranges::for_each(indices, std::cref(visit));
  };
  match(
      node.kind, [&](const When& branch) { in_all(branch.guard.conditions()); },
      [&](const Assign& assign) {
        in_all(assign.guard.conditions());
        in_all(assign.target.indices);
        for_each_index(assign.value, visit);
      },
      [&](const Move& move) {
        in_all(move.to.indices);
        in_all(move.from.indices);
      },
      [&](const Issue& issue) {
        for (const TileOperand& operand : issue.operands) {
          in_all(operand.access.indices);
          in_all(operand.predicate.conditions());
        }
      },
      [](const auto&) {});
}

/// Finds the lookups that can be loaded before some nodes.
class LookupFinder {
 public:
  struct Found {
    Index lookup;
    /// The indices of the unrolled loops that it follows.
    std::vector<Var> steps;
  };

  explicit LookupFinder(Symbols& symbols) : symbols_(symbols) {}

  std::vector<Found> in(std::span<const Node> nodes) && {
    for (const Node& node : nodes) visit(node);
    std::erase_if(found_, [&](const Found& each) {
      return each.lookup.mentions(
          [&](const Var& var) { return std::ranges::count(set_, symbols_.variable(var)) != 0; });
    });
    return std::move(found_);
  }

 private:
  void visit(const Node& node) {
    if (const auto* let = node.statement<kir::Let>()) set_.push_back(let->variable);
    if (const auto* assign = node.statement<kir::Assign>()) set_.push_back(assign->variable);
    // No table may be read before the previous kernel has ended.
    has_awaited_ = has_awaited_ || node.statement<kir::AwaitPreviousKernel>() != nullptr;
    // A tile scheduler defines variables of its own, and each of a CPU's threads has its registers.
    if (has_awaited_ || has_mode<Distributed>(node) || has_mode<Parallel>(node)) return;
    for_each_own_index(node, [&](const Index& index) {
      for_each_whole_lookup(index, [&](const Index& lookup) { note(lookup); });
    });
    if (node.as<For>() != nullptr) loops_.push_back(&node);
    for (const Node& child : node.body) visit(child);
    if (node.as<For>() != nullptr) loops_.pop_back();
  }

  void note(const Index& lookup) {
    Found found{lookup};
    int64_t values = 1;
    for (const Node* loop : loops_) {
      const Var& var = loop->as<For>()->var;
      if (!lookup.mentions(var)) continue;
      values *= found.steps.emplace_back(var).range().count();
      if (!has_mode<Unrolled>(*loop) || values > kMostHeldValues) return;
    }
    if (!symbols_.is_held(lookup) && std::ranges::count(found_, lookup, &Found::lookup) == 0) {
      found_.push_back(std::move(found));
    }
  }

  Symbols& symbols_;
  std::vector<const Node*> loops_;
  /// The variables that the nodes set.
  std::vector<kir::Variable> set_;
  bool has_awaited_ = false;
  std::vector<Found> found_;
};

bool reads_memory(const kir::Expr& value) {
  if (const auto* sum = value.as<kir::Arithmetic>()) {
    return std::ranges::any_of(sum->operands, reads_memory);
  }
  const auto* operation = value.as<kir::Compute>();
  return operation != nullptr ? std::ranges::any_of(operation->operands, reads_memory)
                              : value.as<kir::Address>() != nullptr;
}

}  // namespace

kir::Body HeldLookups::load_before(std::span<const Node> rest) {
  const bool waits = rest.front().statement<kir::MbarrierWait>() != nullptr ||
                     rest.front().statement<kir::Wait>() != nullptr;
  kir::Body loads;
  for (const auto& [lookup, steps] : LookupFinder(symbols_).in(waits ? rest : rest.first(1))) {
    const std::string name = lookup.terms().front().lookup()->name + "_held";
    const kir::Expr value = symbols_.value(lookup);
    if (steps.empty()) {
      symbols_.hold(lookup, named(name, value, loads));
      continue;
    }
    Index place;
    for (const Var& step : steps) place = (place * step.range().count()) + step;
    const kir::Address own{make_array(name, value.type(), Scope::kRegister, place.range().count()),
                           symbols_.value(place)};
    kir::Stmt fill{kir::Store{own, value}};
    for (const Var& step : std::views::reverse(steps)) {
      kir::For loop = counted_loop(symbols_.variable(step), 0, step.range().count(), 1, {fill});
      loop.unrolled = true;
      fill = {std::move(loop)};
    }
    extend(loads, {{kir::Declare{own.memory}}, std::move(fill)});
    symbols_.hold(lookup, kir::load(own));
  }
  return loads;
}

bool has_own_lookup(const Node& node) {
  bool found = false;
  for_each_own_index(node, [&](const Index& index) { found = found || has_lookup(index); });
  return found;
}

kir::Expr loaded_once(const kir::Expr& bound, kir::Body& body) {
  return reads_memory(bound) ? named("end", bound, body) : bound;
}

}  // namespace tilewright::lowering
