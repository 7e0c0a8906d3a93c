#include "analysis/contraction.h"

#include <algorithm>

namespace tilewright {

std::optional<std::array<Expr, 2>> factors_of(const Block& block) {
  const auto* product = block.value.as<Apply>();
  if (block.combine != Op::kAdd || product == nullptr || product->op != Op::kMul) {
    return std::nullopt;
  }
  const auto narrow = [](const Expr& factor) {
    const auto* cast = factor.as<Apply>();
    return cast != nullptr && cast->op == Op::kCast ? cast->operands[0] : factor;
  };
  return std::array{narrow(product->operands[0]), narrow(product->operands[1])};
}

Block with_factor(Block block, size_t which, Expr factor) {
  std::vector<Expr> operands = block.value.as<Apply>()->operands;
  operands.at(which) = Expr::cast(block.value.type(), std::move(factor));
  block.value = Expr::apply(Op::kMul, std::move(operands));
  return block;
}

std::optional<Substitution> same_domain(const Block& from, const Block& to) {
  if (from.iterators.size() != to.iterators.size()) return std::nullopt;
  Substitution renamed;
  for (size_t i = 0; i < from.iterators.size(); ++i) {
    const Iterator& own = from.iterators[i];
    const Iterator& other = to.iterators[i];
    if (own.extent != other.extent || own.reduces != other.reduces) return std::nullopt;
    renamed.set(own.var, other.var);
  }
  return renamed;
}

bool share_factor(const Block& a, const Block& b, size_t which) {
  const auto of_a = factors_of(a);
  const auto of_b = factors_of(b);
  const std::optional<Substitution> renamed = of_a && of_b ? same_domain(a, b) : std::nullopt;
  return renamed && substitute(of_a->at(which), *renamed) == of_b->at(which);
}

std::vector<IteratorClass> classify(const Block& block, const std::array<Expr, 2>& factors) {
  std::vector<IteratorClass> classes;
  for (const Iterator& iterator : block.iterators) {
    const bool first = mentions(factors[0], iterator.var);
    const bool second = mentions(factors[1], iterator.var);
    if (iterator.reduces) {
      classes.push_back(first && second ? IteratorClass::kReduced : IteratorClass::kOther);
    } else if (first == second) {
      classes.push_back(IteratorClass::kOther);
    } else {
      classes.push_back(first ? IteratorClass::kFirst : IteratorClass::kSecond);
    }
  }
  return classes;
}

int product_rank(const Block& block) {
  const auto factors = factors_of(block);
  if (!factors) return 0;
  const std::vector<IteratorClass> classes = classify(block, *factors);
  if (std::ranges::count(classes, IteratorClass::kReduced) == 0) return 0;
  const auto has_rows = [&](IteratorClass wanted) {
    for (size_t i = 0; i < classes.size(); ++i) {
      if (classes[i] == wanted && block.iterators[i].extent != 1) return 1;
    }
    return 0;
  };
  return has_rows(IteratorClass::kFirst) + has_rows(IteratorClass::kSecond);
}

}  // namespace tilewright
