#include "lower/loop_bounds.h"

namespace tilewright::lowering {
namespace {

/// The least of the indices, or the greatest.
kir::Expr extreme_of(const std::vector<Index>& indices, bool is_least, Symbols& symbols) {
  kir::Expr best = symbols.value(indices.front());
  for (size_t i = 1; i < indices.size(); ++i) {
    const kir::Expr next = symbols.value(indices[i]);
    best = is_least ? kir::min(best, next) : kir::select(kir::less(best, next), next, best);
  }
  return best;
}

}  // namespace

Guard LoopBounds::runs() const {
  Guard guard = steady;
  for (const Index& begin : begins) {
    for (const Index& end : ends) guard.require_less(begin, end);
  }
  return guard;
}

kir::Expr LoopBounds::begin(Symbols& symbols) const {
  return extreme_of(begins, /*is_least=*/false, symbols);
}

kir::Expr LoopBounds::end(Symbols& symbols) const {
  return extreme_of(ends, /*is_least=*/true, symbols);
}

LoopBounds take_bounds(Node& loop) {
  const Var index = loop.as<For>()->var;
  LoopBounds bounds{{0}, {loop.as<For>()->extent}};
  Guard guard;
  if (loop.body.size() == 1 && loop.body[0].as<When>() != nullptr) {
    guard = loop.body[0].as<When>()->guard;
    loop.body = Nodes(std::move(loop.body[0].body));
  }
  for (const Index& condition : guard.conditions()) {
    const auto [rest, own] = separate(condition, [&](const Var& var) { return var == index; });
    const int64_t step = own.terms().empty() ? 0 : own.terms().front().scale;
    if (own != Index(index) * step) {
      refuse("the guard of loop {} is no bound on its index", index.name());
    }
    if (step == 0) bounds.steady.require(rest);
    if (step > 0) bounds.begins.push_back(ceil_div(rest * -1, step));
    if (step < 0) bounds.ends.push_back((rest / -step) + 1);
  }
  return bounds;
}

}  // namespace tilewright::lowering
