#include "search/check/products.h"

namespace tilewright {
namespace {

/// docs/language.md promises that products of 8-bit floats reach f32 after so many.
constexpr double kFp8TermsInARow = 128;

/// The narrowest type that a value has had, with nothing but widening since.
DType narrowest_type(const Statements& statements, const Expr& value) {
  const Expr* before = nullptr;
  if (const auto* access = value.as<Access>()) {
    const Block* definition = statements.elementwise(access->buffer);
    if (definition != nullptr) before = &definition->value;
  } else if (const auto* where = value.as<Where>()) {
    before = &where->inside;
  } else if (const auto* apply = value.as<Apply>(); apply != nullptr && apply->op == Op::kCast) {
    before = apply->operands.data();
  }
  const DType earlier = before != nullptr ? narrowest_type(statements, *before) : value.type();
  return is_float(earlier) && byte_size(earlier) < byte_size(value.type()) ? earlier : value.type();
}

}  // namespace

double least_normal_of(DType type) {
  if (type == e4m3) return 0x1p-6;
  return type == f16 || type == e5m2 ? 0x1p-14 : 0;
}

std::optional<Expr> inlined(const Statements& statements, const Access& load) {
  const Block* definition = statements.elementwise(load.buffer);
  if (definition == nullptr) return std::nullopt;
  Substitution place;
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    place.set(definition->iterators[axis].var, load.indices[axis]);
  }
  return substitute(definition->value, place);
}

Expr inlined_term(const Statements& statements, const Block& sum) {
  Expr term = sum.value;
  while (const auto* access = term.as<Access>()) {
    const std::optional<Expr> value = inlined(statements, *access);
    if (!value) break;
    term = *value;
  }
  return term;
}

std::optional<SummedProduct> summed_product(const Statements& statements, const Expr& term) {
  if (const auto* where = term.as<Where>()) return summed_product(statements, where->inside);
  const auto* apply = term.as<Apply>();
  if (apply == nullptr || term.type() != f32) return std::nullopt;
  if (apply->op == Op::kSelect) {
    const std::optional<SummedProduct> first = summed_product(statements, apply->operands[1]);
    return first ? first : summed_product(statements, apply->operands[2]);
  }
  if (apply->op != Op::kMul) return std::nullopt;
  SummedProduct product{term};
  for (size_t i = 0; i < 2; ++i) {
    product.types.at(i) = narrowest_type(statements, apply->operands[i]);
    product.least_normal.at(i) = least_normal_of(product.types.at(i));
  }
  return product;
}

Accumulators accumulators_for(const Allowances& allow, const SummedProduct& product) {
  Accumulators narrow{.of_products = true, .f16 = allow.f16_sums};
  if (byte_size(product.types[0]) == 1 && byte_size(product.types[1]) == 1) {
    narrow.fp8_terms = allow.fp8_sums ? std::numeric_limits<double>::infinity() : kFp8TermsInARow;
  }
  return narrow;
}

}  // namespace tilewright
