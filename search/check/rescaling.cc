#include "search/check/rescaling.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "analysis/weights.h"
#include "search/check/products.h"

namespace tilewright {
namespace {

/// A chain of lets that each read the last one twice would double the term at each step.
constexpr int kMostInlinedLets = 256;
/// The rounding errors of many terms are independent of their signs, and cancel as those do. Each
/// is on average under half of its bound, so this is about ten standard deviations.
constexpr double kRoundingDeviations = 4;

bool has_exponential(const Expr& expr) {
  bool has = false;
  for_each_part(expr, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    has = has || (apply != nullptr && (apply->op == Op::kExp || apply->op == Op::kExp2));
  });
  return has;
}

/// Whether the value is computed from an exponential, and from a maximum.
bool may_be_weighted(const Statements& statements, const Expr& value) {
  std::set<BufferId> sources;
  bool is_exponential = false;
  const auto visit = [&](const Expr& expr) {
    is_exponential = is_exponential || has_exponential(expr);
    for_each_load(expr, [&](const Access& load, const Guard&) { sources.insert(load.buffer); });
  };
  visit(value);
  bool has_maximum = false;
  for (const BlockPtr& block : std::views::reverse(statements.all())) {
    if (!sources.contains(block->target.buffer)) continue;
    has_maximum = has_maximum || block->combine == Op::kMax;
    if (!block->combine) visit(block->value);
  }
  return is_exponential && has_maximum;
}

class TermSplitter {
 public:
  TermSplitter(const Statements& statements, const Block& sum)
      : statements_(statements), sum_(sum) {}

  std::optional<RescaledTerm> split() && {
    if (!varies(sum_.value)) return std::nullopt;
    const Part part = part_of(sum_.value);
    term_.varying = part.value();
    term_.has_runs = part.of_run.has_value();
    return changes() > 0 ? std::optional(std::move(term_)) : std::nullopt;
  }

 private:
  struct Part {
    /// What stays under the sum, as f32.
    Expr rest;
    /// Whether a kernel may compute it at another scale.
    bool moves = false;
    /// The factors that are the same for a run of terms. They are no part of `rest`.
    std::optional<Expr> of_run;

    Expr value() const { return of_run ? Expr::apply(Op::kMul, {rest, *of_run}) : rest; }
  };

  static Expr one() { return Expr::constant(Scalar::of(f32, 1)); }
  size_t changes() const { return term_.factors.size() + term_.roundings.size() + runs_; }

  bool varies(const Expr& expr) const {
    return std::ranges::any_of(sum_.iterators, [&](const Iterator& iterator) {
      return iterator.reduces && mentions(expr, iterator.var);
    });
  }

  Part part_of(const Expr& expr) {
    const Expr whole = Expr::cast(f32, expr);
    if (!varies(expr)) {
      term_.factors.push_back(whole);
      return {one(), true};
    }
    if (steady_run(expr, sum_)) {
      ++runs_;
      return {one(), true, whole};
    }
    // An 8-bit float saturates, so nothing moves through it.
    if (!is_float(expr.type()) || byte_size(expr.type()) == 1) return {whole};
    const size_t before = changes();
    const auto untouched = std::pair(term_, runs_);
    const Part part = within(expr);
    // Only an 8-bit value, and an exponential against a maximum, are sure to be in f16's range.
    if (expr.type() == f16 && !widened_byte(part.rest) && !may_be_weighted(statements_, expr)) {
      std::tie(term_, runs_) = untouched;
      return {whole};
    }
    // A let that stays whole is read, and so is computed only once.
    return changes() > before ? part : Part{whole, part.moves};
  }

  Part within(const Expr& expr) {
    if (const auto* access = expr.as<Access>()) {
      const std::optional<Expr> value = inlined(statements_, *access);
      return value && ++inlined_ <= kMostInlinedLets ? part_of(*value) : Part{expr};
    }
    const auto* apply = expr.as<Apply>();
    if (apply == nullptr) return {expr, has_exponential(expr)};
    const std::vector<Expr>& operands = apply->operands;
    switch (apply->op) {
      case Op::kCast: {
        const Part part = part_of(operands[0]);
        if (part.moves && expr.type() != f32)
          term_.roundings.push_back({part.value(), expr.type()});
        return part;
      }
      case Op::kNeg: {
        const Part part = part_of(operands[0]);
        return {Expr::apply(Op::kNeg, {part.rest}), part.moves, part.of_run};
      }
      case Op::kMul:
        return product_of(operands[0], operands[1]);
      case Op::kDiv:
        return quotient_of(operands[0], operands[1]);
      default:
        return {expr, has_exponential(expr)};
    }
  }

  Part product_of(const Expr& left, const Expr& right) {
    const Part a = part_of(left);
    const Part b = part_of(right);
    for (const Part& part : {a, b}) {
      if (part.moves && statements_.program().allow.tf32)
        term_.roundings.push_back({part.value(), f32});
    }
    std::optional<Expr> of_run = a.of_run ? a.of_run : b.of_run;
    if (a.of_run && b.of_run) of_run = Expr::apply(Op::kMul, {*a.of_run, *b.of_run});
    if (a.rest == one() || b.rest == one())
      return {b.rest == one() ? a.rest : b.rest, true, of_run};
    return {Expr::apply(Op::kMul, {a.rest, b.rest}), a.moves || b.moves, of_run};
  }

  Part quotient_of(const Expr& dividend, const Expr& divisor) {
    const Part part = part_of(dividend);
    if (!varies(divisor)) {
      term_.factors.push_back(Expr::apply(Op::kDiv, {one(), divisor}));
      return {part.rest, true, part.of_run};
    }
    if (!steady_run(divisor, sum_)) {
      return {Expr::apply(Op::kDiv, {part.rest, divisor}), part.moves, part.of_run};
    }
    ++runs_;
    return {part.rest, true, Expr::apply(Op::kDiv, {part.of_run.value_or(one()), divisor})};
  }

  const Statements& statements_;
  const Block& sum_;
  RescaledTerm term_;
  size_t runs_ = 0;
  int inlined_ = 0;
};

double least_magnitude(const Enclosure& value) { return std::max({value.low, -value.high, 0.0}); }

Enclosure times(const Enclosure& value, double positive) {
  return {value.low * positive, value.high * positive};
}

}  // namespace

std::optional<RescaledTerm> rescaled_term(const Statements& statements, const Block& block) {
  if (!statements.program().allow.rescale || block.combine != Op::kAdd || block.value.type() != f32)
    return std::nullopt;
  return TermSplitter(statements, block).split();
}

bool may_rebase(const Statements& statements) {
  const auto has = [&](const auto& wanted) {
    return std::ranges::any_of(statements.all(), wanted);
  };
  return statements.program().allow.rescale &&
         has([](const BlockPtr& block) { return block->combine == Op::kMax; }) &&
         has([](const BlockPtr& block) { return has_exponential(block->value); });
}

void RescaledSum::multiply(const Enclosure& factor) {
  factor_ = enclose(Op::kMul, f32, factor_, factor);
  least_scale_ *= std::min(least_magnitude(factor), 1.0);
  greatest_scale_ *= std::max(factor.magnitude(), 1.0);
  slack_ += 0x1p-22;
}

double RescaledSum::rounding_error(DType type, const Enclosure& part) const {
  if (type == f16 && part.magnitude() * greatest_scale_ > 65504)
    return std::numeric_limits<double>::infinity();
  const double of_normal = type == bf16 ? 0x1p-8 : 0x1p-11;
  // Half of the step between subnormals. At worst, the value is rounded to zero.
  const double of_subnormal = type == f16 ? 0x1p-25 : 0x1p-134;
  return std::clamp(of_subnormal / (part.magnitude() * least_scale_), of_normal, 1.0);
}

void RescaledSum::add(const Enclosure& term, double magnitude, double error) {
  const Enclosure loose = term.widened(slack_ * term.magnitude());
  bare_.add(loose, magnitude);
  scaled_.add(times(loose, factor_.magnitude()), magnitude * factor_.magnitude());
  // The second order is for one rounding after another.
  const Enclosure most = times(term, error * (1 + std::min(error, 0x1p-7)));
  errors_.add(most, most.magnitude());
}

Enclosure RescaledSum::total(const Accumulators& narrow) const {
  const double scale = factor_.magnitude();
  const Enclosure bare = bare_.total(narrow);
  const Enclosure scaled = scaled_.total(narrow);
  const double error = errors_.reach(kRoundingDeviations * std::sqrt(repeats_));
  if (!std::isfinite(scale + bare.magnitude() + scaled.magnitude() + error))
    return Enclosure::anything();
  if (scale == 0) return {};
  return enclose(Op::kMul, f32, hull(bare, times(scaled, 1 / scale)).widened(error), factor_);
}

}  // namespace tilewright
