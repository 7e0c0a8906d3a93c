#include "frontend/domain.h"

#include <algorithm>
#include <charconv>

#include "index/weight.h"

namespace tilewright {
namespace {

using syntax::fail_at;
using syntax::Node;

/// An index with no quotient among its terms, which is negative wherever `index` is. Ranges alone
/// cannot see that `M - 2 * (M / 2)` is never negative; after this they can.
Index without_quotients(Index index) {
  const auto is_quotient = [](const Term& term) {
    return term.lower != 1 && term.extent == Term::kUnbounded;
  };
  for (;;) {
    const auto found = std::ranges::find_if(index.terms(), is_quotient);
    if (found == index.terms().end()) return index;
    const Term& term = *found;
    // `lower * (x / lower)` lies between `x - slack` and x.
    const int64_t slack = term.lower - 1;
    const Index bound = Index({Term{term.source}}) - (term.scale > 0 ? slack : 0);
    index = (index - Index({term})) * term.lower + bound * term.scale + slack;
  }
}

bool is_never_negative(const Index& index) {
  return index.range().min >= 0 || without_quotients(index).range().min >= 0;
}

bool lies_within(const Index& index, int64_t limit) {
  return index.range().min >= -limit && index.range().max <= limit;
}

Index apply_to_indices(const syntax::Word& op, const Index& left, const Index& right) {
  if (op.text == "+") return left + right;
  if (op.text == "-") return left - right;
  const std::optional<int64_t> constant = right.as_constant();
  if (op.text == "*") {
    if (constant) return left * *constant;
    if (left.as_constant()) return right * left.constant();
    fail_at(op.at, "an index or extent can only be multiplied by a constant");
  }
  if (!constant || *constant <= 0) {
    fail_at(op.at, "an index or extent can only be divided by a positive constant, not by {}",
            to_string(right));
  }
  return op.text == "/" ? left / *constant : left % *constant;
}

/// Gives a place to an overflow in the index algebra.
template <typename Compute>
Index placed(syntax::Position at, Compute compute) {
  try {
    Index index = compute();
    if (weight_of(index) > syntax::kMaxIndexWeight) {
      fail_at(at, "an index or extent has at most {} terms, once its sizes are written out",
              syntax::kMaxIndexWeight);
    }
    // A lookup is any i32 until its read has narrowed it.
    const int64_t limit = has_lookup(index) ? syntax::kMaxIterations : syntax::kMaxElements;
    if (lies_within(index, limit)) return index;
  } catch (const syntax::SourceError&) {
    throw;
  } catch (const InputError& overflow) {
    fail_at(at, "this is too large: {}", overflow.what());
  }
  fail_at(at, "this is too large: index arithmetic stays within {}", syntax::kMaxElements);
}

}  // namespace

int64_t integer_of(const Node& node) {
  const std::string_view text = node.word.text;
  int64_t value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ec != std::errc{}) {
    fail_at(node.word.at, "{} overflows 64 bits", text);
  }
  return value;
}

void Domain::add_size(syntax::Word name, Index value) {
  if (!names_.emplace(name.text, std::move(value)).second) {
    fail_at(name.at, "{} is already the name of a size or an iterator", name.text);
  }
}

void Domain::add_iterator(syntax::Word name, Index extent, bool reduces) {
  const Var var = Var::below(std::string(name.text), extent);
  add_size(name, var);
  iterators_.push_back({var, std::move(extent), reduces});
}

const Index* Domain::find(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &found->second;
}

Index Domain::combine(const Node& node, const Elements& elements) const {
  const auto& [text, at] = node.word;
  const bool is_arithmetic = text.size() == 1 && text.find_first_of("+-*/%") == 0;
  return placed(at, [&]() -> Index {
    if (node.kind == Node::Kind::kInteger) return integer_of(node);
    if (node.kind == Node::Kind::kName) {
      if (const Index* value = find(text)) return *value;
      fail_at(at, "there is no size{} named {}", iterators_.empty() ? "" : " or iterator", text);
    }
    if (node.kind == Node::Kind::kElement && elements) return elements(node);
    if (!is_arithmetic) {
      fail_at(at,
              "an index or extent is made of integers, sizes, iterators and + - * / %, not '{}'",
              text);
    }
    const Index left =
        node.kind == Node::Kind::kUnary ? 0 : combine(node.operands.front(), elements);
    return apply_to_indices(node.word, left, combine(node.operands.back(), elements));
  });
}

Index Domain::index(const Node& node, const Elements& elements) const {
  Index value = combine(node, elements);
  if (!has_lookup(value) && !lies_within(value, syntax::kMaxExtent)) {
    fail_at(node.word.at, "{} is too large: sizes, extents and indices stay within {}",
            to_string(value), syntax::kMaxExtent);
  }
  return value;
}

Index Domain::extent(const Node& node, std::string_view what) const {
  Index value = index(node);
  if (!proves(value)) {
    fail_at(node.word.at, "{} cannot be negative, but is {}", what, to_string(value));
  }
  return value;
}

int64_t Domain::count(const Node& node, std::string_view what) const {
  const Index value = combine(node);
  if (!value.as_constant() || value.constant() < 0) {
    fail_at(node.word.at, "{} must be a constant that is not negative, but is {}", what,
            to_string(value));
  }
  return value.constant();
}

Index Domain::extreme(const Index& index, bool upper) const {
  Index total = index.constant();
  for (const Term& term : index.terms()) {
    const bool largest = (term.scale > 0) == upper;
    const auto iterator = std::ranges::find(iterators_, term.var(), &Iterator::var);
    Index bound = Index({Term{term.source, 1, term.lower, term.extent}});
    if (term.extent != Term::kUnbounded) {
      const auto iterates = [&](const Iterator& it) { return bound.mentions(it.var); };
      if (std::ranges::any_of(iterators_, iterates)) bound = largest ? term.extent - 1 : 0;
    } else if (term.sum() != nullptr) {
      bound = extreme(*term.sum(), largest) / term.lower;
    } else if (iterator != iterators_.end()) {
      bound = largest ? (iterator->extent - 1) / term.lower : 0;
    }
    total += bound * term.scale;
  }
  return total;
}

bool Domain::proves(const Index& index) const {
  const auto holds = [&](const Index& claim) {
    const Index least = extreme(claim, false);
    // Wherever there is a point at all, each extent is at least 1.
    return is_never_negative(least) || std::ranges::any_of(iterators_, [&](const Iterator& it) {
             return it.extent == 0 || is_never_negative(least - (it.extent - 1));
           });
  };
  try {
    return holds(index) || holds(without_quotients(index));
  } catch (const InputError&) {
    return false;  // A proof that overflows is no proof.
  }
}

}  // namespace tilewright
