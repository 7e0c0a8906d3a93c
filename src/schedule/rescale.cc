// hoist_factors and rebase: the two rewrites of unscheduled sums that `allow rescale` permits. They
// free a sum's terms from the other reductions of its row, so that one pass can take them all.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "analysis/dataflow.h"
#include "analysis/masks.h"
#include "analysis/weights.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A scale beyond this power of two, either way, stays in the terms.
constexpr int kWidestScale = 60;

Expr real(double value) { return Expr::constant(Scalar::of(f32, value)); }
Expr times(const Expr& a, const Expr& b) { return Expr::apply(Op::kMul, {a, b}); }

bool varies_along_terms(const Expr& value, const Block& block) {
  return std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    return iterator.reduces && mentions(value, iterator.var);
  });
}

/// An empty sum is 0, whatever factor its terms would have had.
bool may_be_empty(const Block& block) {
  return std::ranges::any_of(block.iterators, [](const Iterator& iterator) {
    return iterator.reduces && iterator.extent.range().min < 1;
  });
}

void require_rescalable(const Program& program, const BlockSite& block, Op combine) {
  if (!program.allow.rescale) refuse("the workload does not allow rescale");
  require_unscheduled(program, block);
  if (block->combine != combine || block->value.type() != f32) {
    refuse("block {} is no {} of floats", block->name, combine == Op::kAdd ? "sum" : "maximum");
  }
  if (may_be_empty(*block)) refuse("block {} may have no terms", block->name);
}

/// Computes `value`, which is in terms of `iterators`, in a new block before the nest `nest`.
/// Returns the load that stands for it.
Expr add_block(Program& program, size_t nest, const std::string& name,
               const std::vector<Iterator>& iterators, const Expr& value) {
  Cache cache = add_cache(program, name, f32, Scope::kGlobal, iterators);
  cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
  cache.twin.value = substitute(value, cache.to_twin);
  insert_nest(program, nest, std::move(cache.twin));
  return program.load(cache.access);
}

/// Has a reduction take `term` into a new buffer, and a new block after it make the old result by
/// `finish`, which is in terms of the reduction's iterators. Returns the new buffer's element.
Expr finish_later(Program& program, NodeId id, std::string_view suffix, const Expr& term,
                  const std::function<Expr(const Expr& result)>& finish) {
  const BlockSite site = locate<Block>(program, id);
  const Buffer result = program.buffer(site->target.buffer);
  const Cache cache = add_cache(program, fmt::format("{}_{}", result.name, suffix), term.type(),
                                Scope::kGlobal, result_axes(*site));
  Block reduction = *site;
  reduction.value = term;
  if (term.type() != result.type) reduction.init = identity_of(*site->combine, term.type());
  Block last = divert_result(program, reduction, cache);
  last.value = substitute(finish(program.load(cache.access)), cache.to_twin);
  update(program, std::move(reduction));
  insert_nest(program, site.nest + 1, std::move(last));
  return program.load(cache.access);
}

// ---- rebase ----

/// A maximum's term as `value`, times or over a positive constant. Rounding keeps the order of
/// numbers, so the same operation on the maximum of the values gives the same bits.
struct Scaled {
  Expr value;
  Op op = Op::kMul;
  Expr constant = real(1);

  double scale() const {
    const double number = constant.as<Scalar>()->as_double();
    return op == Op::kMul ? number : 1 / number;
  }
};

/// Looks through masks that give -inf.
Scaled without_scale(const Expr& term) {
  const auto hides = [](const Expr& side) {
    return is_constant(side, -std::numeric_limits<double>::infinity());
  };
  if (const auto* where = term.as<Where>(); where != nullptr && hides(where->outside)) {
    Scaled inner = without_scale(where->inside);
    inner.value = Expr::where(where->guard, inner.value, where->outside);
    return inner;
  }
  const auto* apply = term.as<Apply>();
  if (apply == nullptr) return {term};
  std::vector<Expr> operands = apply->operands;
  if (apply->op == Op::kSelect && (hides(operands[1]) || hides(operands[2]))) {
    Expr& shown = operands[hides(operands[1]) ? 2 : 1];
    Scaled inner = without_scale(shown);
    shown = inner.value;
    inner.value = with_operands(term, operands);
    return inner;
  }
  if (apply->op != Op::kMul && apply->op != Op::kDiv) return {term};
  for (size_t i = apply->op == Op::kDiv ? 1 : 0; i < 2; ++i) {
    const Expr constant = folded(operands[i]);
    const double number = constant.as<Scalar>() != nullptr ? constant.as<Scalar>()->as_double() : 0;
    if (number > 0 && std::abs(std::log2(number)) <= kWidestScale) {
      return {operands[1 - i], apply->op, constant};
    }
  }
  return {term};
}

/// A factor of a sum's term that weighs the terms of the maximum.
struct Use {
  BlockSite sum;
  Expr factor;
  /// Takes the maximum's iterators to the sum's.
  Substitution renamed;
  /// Set if the factor is a weight against the maximum of several maxima.
  std::optional<Weight> weight;
};

/// Takes the iterators of `maximum` to what stands in their places in `term`, if that is then the
/// maximum's own term, and `sum` runs over just the same ones.
std::optional<Substitution> unify_terms(const Block& maximum, const Block& sum, const Expr& term) {
  const std::vector<Access> own = loads_of(maximum);
  std::vector<Access> other;
  for_each_load(term, [&](const Access& load, const Guard&) { other.push_back(load); });
  if (!std::ranges::equal(own, other, {}, &Access::buffer, &Access::buffer)) return std::nullopt;
  Substitution renamed;
  for (size_t i = 0; i < own.size(); ++i) {
    for (size_t axis = 0; axis < own[i].indices.size(); ++axis) {
      if (!iterator_at(maximum, own[i].indices[axis])) continue;
      const Var var = *own[i].indices[axis].as_var();
      if (renamed.find(var) == nullptr) renamed.set(var, other[i].indices[axis]);
    }
  }
  for (const Iterator& iterator : maximum.iterators) {
    const Index* value = renamed.find(iterator.var);
    const std::optional<size_t> twin = value != nullptr ? iterator_at(sum, *value) : std::nullopt;
    if (!twin || sum.iterators[*twin].reduces != iterator.reduces ||
        sum.iterators[*twin].extent != iterator.extent) {
      return std::nullopt;
    }
  }
  const auto reducing = [](const Block& block) {
    return std::ranges::count_if(block.iterators, &Iterator::reduces);
  };
  const bool is_same =
      reducing(maximum) == reducing(sum) && substitute(maximum.value, renamed) == term;
  return is_same ? std::optional(renamed) : std::nullopt;
}

/// Whether the value is an element of a maximum over the results of `maximum`.
bool is_maximum_of(const Program& program, const Expr& value, const Block& maximum) {
  if (value.as<Access>() == nullptr) return false;
  return std::ranges::any_of(writers_of(program, value.as<Access>()->buffer),
                             [&](const BlockSite& writer) {
                               const auto* term = writer->value.as<Access>();
                               return writer->combine == Op::kMax && term != nullptr &&
                                      term->buffer == maximum.target.buffer;
                             });
}

/// The load of the original, if the value is an element of a plain copy, as an output is.
Expr original_of(const Program& program, const Expr& value) {
  const auto* load = value.as<Access>();
  if (load == nullptr) return value;
  const std::vector<BlockSite> writers = writers_of(program, load->buffer);
  const bool is_copy = writers.size() == 1 && !writers[0]->combine &&
                       writers[0]->value.as<Access>() != nullptr && has_plain_target(*writers[0]);
  return is_copy ? substitute(writers[0]->value, iterators_at(*writers[0], *load)) : value;
}

std::optional<Use> as_use(const Program& program, const Block& maximum, const BlockSite& sum,
                          const Expr& factor) {
  if (const std::optional<Weight> weight = as_weight(factor)) {
    const auto renamed = unify_terms(maximum, *sum, weight->term);
    const bool is_whole = is_maximum_of(program, weight->maximum, maximum) &&
                          !varies_along_terms(weight->maximum, *sum);
    return renamed && is_whole ? std::optional(Use{sum, factor, *renamed, weight}) : std::nullopt;
  }
  const auto* exponential = factor.as<Apply>();
  if (exponential == nullptr || exponential->op != Op::kExp) return std::nullopt;
  const auto* below = exponential->operands[0].as<Apply>();
  if (below == nullptr || below->op != Op::kSub) return std::nullopt;
  const auto renamed = unify_terms(maximum, *sum, below->operands[0]);
  if (!renamed || original_of(program, below->operands[1]) !=
                      substitute(program.load(maximum.target), *renamed)) {
    return std::nullopt;
  }
  return Use{sum, factor, *renamed};
}

/// One for each unscheduled sum that has just one such factor.
std::vector<Use> uses_of(const Program& program, const Block& maximum) {
  std::vector<Use> uses;
  for (const BlockSite& sum : blocks_of(program)) {
    if (sum->combine != Op::kAdd || !is_unscheduled(program, sum)) continue;
    std::vector<Use> own;
    rewrite_factors(sum->value, [&](const Expr& factor) -> std::optional<Expr> {
      if (std::optional<Use> use = as_use(program, maximum, sum, factor)) own.push_back(*use);
      return std::nullopt;
    });
    const auto rate_of = [](const Use& use) { return use.weight ? use.weight->rate : real(0); };
    if (own.size() == 1 && (uses.empty() || rate_of(own[0]) == rate_of(uses[0]))) {
      uses.push_back(own[0]);
    }
  }
  return uses;
}

/// rebase of M:
///   for i, j: M[i] max= S[i, j] * 0.5
///   for i, j: T[i] += exp(S[i, j] * 0.5 - M[i])
/// becomes, with `weight(x, m)` for that of analysis/weights.h,
///   for i, j: M_term[i, j] = S[i, j]
///   for i, j: M_unscaled[i] max= M_term[i, j]
///   for i, j: M_weight[i, j] = weight(M_term[i, j], M_unscaled[i])
///   for i: M[i] = M_unscaled[i] * 0.5
///   for i, j: T_rebased[i] += M_weight[i, j]
///   for i: T[i] = T_rebased[i] * select(M_unscaled[i] == -inf, nan, 1.0)
///
/// Where T's weights were against the maximum G of several M, its last factor is weight(M, G).
NodeId rebase_sums(Program& program, const BlockSite& maximum) {
  require_rescalable(program, maximum, Op::kMax);
  require_plain_target(*maximum);
  const std::vector<Use> uses = uses_of(program, *maximum);
  if (uses.empty()) refuse("no sum has a factor exp(x - m) for block {}", maximum->name);

  const std::optional<Weight>& before = uses[0].weight;
  const Scaled scaled = before ? Scaled{maximum->value} : without_scale(maximum->value);
  Weight weight{scaled.value, program.load(maximum->target),
                before ? before->rate : real(scaled.scale() * std::numbers::log2e)};
  if (!before) {
    weight.term =
        add_block(program, maximum.nest, maximum->name + "_term", maximum->iterators, scaled.value);
    weight.maximum = finish_later(
        program, maximum->id, "unscaled", weight.term,
        [&](const Expr& m) { return folded(Expr::apply(scaled.op, {m, scaled.constant})); });
  }
  const size_t nest = locate<Block>(program, maximum->id).nest + 1;
  const Expr weights =
      add_block(program, nest, maximum->name + "_weight", maximum->iterators, weight.value());
  const NodeId added = blocks_in_nest(program, nest).front()->id;

  for (const Use& use : uses) {
    const Expr own = substitute(weight.maximum, use.renamed);
    // A row of nothing but -inf has the weights exp(-inf + inf).
    const Expr is_hidden =
        Expr::apply(Op::kEqual, {own, real(-std::numeric_limits<double>::infinity())});
    const Expr repair = use.weight
                            ? Weight{own, use.weight->maximum, weight.rate}.value()
                            : Expr::apply(Op::kSelect, {is_hidden, real(std::nan("")), real(1)});
    const Expr term = rewrite_factors(use.sum->value, [&](const Expr& factor) {
      return factor == use.factor ? std::optional(substitute(weights, use.renamed)) : std::nullopt;
    });
    finish_later(program, use.sum->id, "rebased", term,
                 [&](const Expr& result) { return times(result, repair); });
  }
  return added;
}

// ---- hoist_factors ----

class Hoister {
 public:
  Hoister(const Program& program, const BlockSite& sum) : program_(program), sum_(sum) {}

  /// The term without its steady factors and divisors, which join `scale`.
  Expr without_factors(const Expr& term, Expr& scale) const {
    return rewrite_factors(term, [&](const Expr& part) -> std::optional<Expr> {
      const auto* apply = part.as<Apply>();
      if (apply == nullptr) return std::nullopt;
      if (apply->op == Op::kCast && part.type() == f16) {
        Expr wider = scale;
        const Expr rest = without_factors(apply->operands[0], wider);
        if (!fits_f16(rest)) return part;
        scale = wider;
        return with_operands(part, {rest});
      }
      if (apply->op != Op::kMul && apply->op != Op::kDiv) return std::nullopt;
      for (size_t i = apply->op == Op::kDiv ? 1 : 0; i < 2; ++i) {
        if (!is_steady(apply->operands[i])) continue;
        scale = Expr::apply(apply->op, {scale, apply->operands[i]});
        return without_factors(apply->operands[1 - i], scale);
      }
      return std::nullopt;
    });
  }

 private:
  bool is_steady(const Expr& factor) const {
    bool is_computed = false;
    for_each_load(factor, [&](const Access& load, const Guard&) {
      is_computed = is_computed || program_.buffer(load.buffer).role != BufferRole::kInput;
    });
    return is_computed && !varies_along_terms(factor, *sum_);
  }

  /// Such a value is at most 1, and is 1 somewhere in its row.
  bool is_weight(const Expr& value) const {
    if (const auto* load = value.as<Access>()) {
      const std::vector<BlockSite> writers = writers_of(program_, load->buffer);
      return writers.size() == 1 && !writers[0]->combine && as_weight(writers[0]->value);
    }
    return std::ranges::any_of(blocks_of(program_), [&](const BlockSite& maximum) {
      return maximum->combine == Op::kMax && as_use(program_, *maximum, sum_, value);
    });
  }

  /// The range of f16 is narrow. It surely holds an 8-bit value, a weight, and a weight times an
  /// f16.
  bool fits_f16(const Expr& value) const {
    if (widened_byte(value)) return true;
    const auto* apply = value.as<Apply>();
    if (apply == nullptr || apply->op != Op::kMul) return is_weight(value);
    const auto is_f16 = [](const Expr& factor) {
      const auto* cast = factor.as<Apply>();
      return cast != nullptr && cast->op == Op::kCast && cast->operands[0].type() == f16;
    };
    const std::vector<Expr>& factors = apply->operands;
    return (is_weight(factors[0]) && is_f16(factors[1])) ||
           (is_f16(factors[0]) && is_weight(factors[1]));
  }

  const Program& program_;
  const BlockSite& sum_;
};

/// A product of two 8-bit values without the casts that change neither. Integers are multiplied as
/// such, if their sum cannot wrap.
Expr with_bare_codes(const Expr& term, const Block& sum) {
  const auto* product = term.as<Apply>();
  if (product == nullptr || product->op != Op::kMul) return term;
  const std::optional<Expr> a = widened_byte(product->operands[0]);
  const std::optional<Expr> b = widened_byte(product->operands[1]);
  if (!a || !b) return term;
  int64_t room = std::numeric_limits<std::int32_t>::max() / (255 * 255);
  for (const Iterator& iterator : sum.iterators) {
    if (iterator.reduces) room /= iterator.extent.range().max;
  }
  const DType type = is_float(a->type()) || is_float(b->type()) || room == 0 ? f32 : i32;
  return times(Expr::cast(type, *a), Expr::cast(type, *b));
}

/// hoist_factors of Y:
///   for i, j: Y[i] += bf16(E[i, j] / T[i]) * V[j]
/// becomes
///   for i: Y_scale[i] = 1.0 / T[i]
///   for i, j: Y_unscaled[i] += bf16(E[i, j]) * V[j]
///   for i: Y[i] = Y_unscaled[i] * Y_scale[i]
void hoist_steady_factors(Program& program, const BlockSite& sum) {
  require_rescalable(program, sum, Op::kAdd);
  Expr scale = real(1);
  const Expr term = Hoister(program, sum).without_factors(sum->value, scale);
  if (term == sum->value) {
    refuse("no computed factor of block {} is the same in all its terms, and free to move",
           sum->name);
  }
  std::vector<Iterator> axes = result_axes(*sum);
  std::erase_if(axes, [&](const Iterator& axis) { return !mentions(scale, axis.var); });
  const Expr factor = add_block(program, sum.nest, sum->name + "_scale", axes, folded(scale));
  finish_later(program, sum->id, "unscaled", with_bare_codes(term, *sum),
               [&](const Expr& result) { return times(Expr::cast(f32, result), factor); });
}

}  // namespace

constinit const Primitive kHoistFactors = declare<hoist_steady_factors>("hoist_factors", {"block"});
constinit const Primitive kRebase = declare<rebase_sums>("rebase", {"maximum"});

void Schedule::hoist_factors(BlockRef block) { record(*state_, kHoistFactors, block); }

BlockRef Schedule::rebase(BlockRef maximum) { return record(*state_, kRebase, maximum); }

}  // namespace tilewright
