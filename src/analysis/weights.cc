#include "analysis/weights.h"

#include <limits>
#include <numeric>

namespace tilewright {
namespace {

/// The terms of the shortest tensor-core instruction for 16-bit factors.
constexpr int64_t kShortestSteadyRun = 16;

Expr lowest_f32() { return Expr::constant(Scalar::of(f32, std::numeric_limits<float>::lowest())); }

/// Null unless the value applies `op`.
const std::vector<Expr>* operands_if(Op op, const Expr& value) {
  const auto* apply = value.as<Apply>();
  return apply != nullptr && apply->op == op ? &apply->operands : nullptr;
}

}  // namespace

Expr Weight::value() const {
  const Expr below = Expr::apply(Op::kSub, {term, base_of(maximum)});
  return Expr::apply(Op::kQuickExp2, {Expr::apply(Op::kMul, {below, rate})});
}

std::optional<Weight> as_weight(const Expr& value) {
  const auto* exponent = operands_if(Op::kQuickExp2, value);
  const auto* scaled = exponent != nullptr ? operands_if(Op::kMul, exponent->front()) : nullptr;
  const auto* below = scaled != nullptr ? operands_if(Op::kSub, scaled->front()) : nullptr;
  const std::optional<Expr> maximum = below != nullptr ? as_base(below->back()) : std::nullopt;
  if (!maximum) return std::nullopt;
  return Weight{below->front(), *maximum, scaled->back()};
}

Expr base_of(const Expr& maximum) { return Expr::apply(Op::kMax, {maximum, lowest_f32()}); }

std::optional<Expr> as_base(const Expr& value) {
  const auto* operands = operands_if(Op::kMax, value);
  if (operands == nullptr || operands->back() != lowest_f32()) return std::nullopt;
  return operands->front();
}

Expr rewrite_factors(const Expr& term,
                     const std::function<std::optional<Expr>(const Expr&)>& rewrite) {
  if (!is_float(term.type()) || byte_size(term.type()) == 1) return term;
  if (std::optional<Expr> rewritten = rewrite(term)) return *rewritten;
  const auto* apply = term.as<Apply>();
  if (apply == nullptr) return term;
  const Op op = apply->op;
  if (op != Op::kMul && op != Op::kDiv && op != Op::kCast && op != Op::kNeg) return term;
  std::vector<Expr> operands = apply->operands;
  operands[0] = rewrite_factors(operands[0], rewrite);
  if (op == Op::kMul) operands[1] = rewrite_factors(operands[1], rewrite);
  return with_operands(term, std::move(operands));
}

std::optional<int64_t> steady_run(const Expr& factor, const Block& sum) {
  if (sum.iterators.empty()) return std::nullopt;
  const Iterator& last = sum.iterators.back();
  if (!last.reduces || last.extent.range().max < kShortestSteadyRun) return std::nullopt;
  if (!mentions(factor, last.var)) return 0;
  int64_t run = 0;
  for_each_load(factor, [&](const Access& load, const Guard&) {
    for (const Index& index : load.indices) {
      for (const Term& term : index.terms()) {
        if (term.var() == last.var) run = std::gcd(run, term.lower);
      }
    }
  });
  if (run < kShortestSteadyRun) return std::nullopt;
  const Var within = Var::below("within", run);
  const Index place = (Var::below("run", ceil_div(last.extent, run)) * run) + within;
  return mentions(substitute(factor, {last.var, place}), within) ? std::nullopt
                                                                 : std::optional(run);
}

std::optional<Expr> widened_byte(const Expr& value) {
  const auto* operands = operands_if(Op::kCast, value);
  if (operands == nullptr || !is_float(value.type()) || byte_size(value.type()) == 1) {
    return std::nullopt;
  }
  const Expr& source = operands->front();
  const bool is_byte = byte_size(source.type()) == 1 && source.type() != DType::kBool;
  return is_byte ? std::optional(source) : widened_byte(source);
}

}  // namespace tilewright
