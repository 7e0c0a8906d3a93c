#include "frontend/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "frontend/codes.h"
#include "frontend/reads.h"

namespace tilewright {
namespace {

using syntax::fail_at;
using syntax::Node;
using syntax::Word;

/// What an operation's operands are converted to.
enum class Operands : std::uint8_t { kNumbers, kFloats, kConditions };

/// An operator or a function that is one Op, and is spelled as that Op prints.
struct Builtin {
  Op op;
  size_t arity;
  Operands operands;
};

constexpr std::array<Builtin, 33> kBuiltins{{
    {Op::kAdd, 2, Operands::kNumbers},     {Op::kSub, 2, Operands::kNumbers},
    {Op::kMul, 2, Operands::kNumbers},     {Op::kMod, 2, Operands::kNumbers},
    {Op::kMin, 2, Operands::kNumbers},     {Op::kMax, 2, Operands::kNumbers},
    {Op::kLess, 2, Operands::kNumbers},    {Op::kLessEqual, 2, Operands::kNumbers},
    {Op::kEqual, 2, Operands::kNumbers},   {Op::kNotEqual, 2, Operands::kNumbers},
    {Op::kAbs, 1, Operands::kNumbers},     {Op::kDiv, 2, Operands::kFloats},
    {Op::kExp, 1, Operands::kFloats},      {Op::kLog, 1, Operands::kFloats},
    {Op::kSqrt, 1, Operands::kFloats},     {Op::kRsqrt, 1, Operands::kFloats},
    {Op::kTanh, 1, Operands::kFloats},     {Op::kErf, 1, Operands::kFloats},
    {Op::kRound, 1, Operands::kFloats},    {Op::kGelu, 1, Operands::kFloats},
    {Op::kGeluTanh, 1, Operands::kFloats}, {Op::kSilu, 1, Operands::kFloats},
    {Op::kSigmoid, 1, Operands::kFloats},  {Op::kAnd, 2, Operands::kConditions},
    {Op::kOr, 2, Operands::kConditions},   {Op::kNot, 1, Operands::kConditions},
    {Op::kPow, 2, Operands::kFloats},      {Op::kFloor, 1, Operands::kFloats},
    {Op::kExp2, 1, Operands::kFloats},     {Op::kExpm1, 1, Operands::kFloats},
    {Op::kSin, 1, Operands::kFloats},      {Op::kCos, 1, Operands::kFloats},
    {Op::kLog1p, 1, Operands::kFloats},
}};

Expr integer_constant(int64_t value) {
  const bool fits = value == static_cast<std::int32_t>(value);
  return Expr::constant(Scalar::of_int(fits ? i32 : DType::kI64, value));
}

Expr real_constant(const Word& word) {
  float value = 0;
  if (std::from_chars(word.text.begin(), word.text.end(), value).ec != std::errc{}) {
    fail_at(word.at, "{} is outside the range of f32", word.text);
  }
  return Expr::constant(Scalar::of(f32, value));
}

/// f32 if any operand is a float, else i32.
DType arithmetic_type(std::span<const Expr> operands, const Word& operation) {
  if (std::ranges::any_of(operands, is_float, &Expr::type)) return f32;
  if (std::ranges::find(operands, DType::kI64, &Expr::type) != operands.end()) {
    fail_at(operation.at, "'{}' cannot take an i64; convert it first, with i32() or f32()",
            operation.text);
  }
  return i32;
}

/// Any number but zero is true.
Expr as_condition(const Expr& value) {
  if (value.type() == DType::kBool) return value;
  const DType type = is_float(value.type()) ? f32 : i32;
  return Expr::apply(Op::kNotEqual, {converted(type, value), converted(type, integer_constant(0))});
}

/// Whether `value` is a constant that means the same as a value of `type`.
bool is_exact_in(DType type, const Expr& value) {
  if (value.as<Scalar>() == nullptr || (is_float(value.type()) && !is_float(type))) return false;
  const Expr narrow = converted(type, value);
  return narrow.as<Scalar>()->as_double() == value.as<Scalar>()->as_double();
}

/// The type in which to choose between two values. Choosing needs no arithmetic, so it stays narrow
/// if it can, and a padded operand can still be copied as it is.
DType choice_type(const Expr& a, const Expr& b, const Word& operation) {
  if (a.type() == b.type() || is_exact_in(a.type(), b)) return a.type();
  return is_exact_in(b.type(), a) ? b.type() : arithmetic_type(std::array{a, b}, operation);
}

void require_arity(const Node& node, size_t arity) {
  if (node.operands.size() == arity) return;
  fail_at(node.word.at, "{} takes {} argument{}, not {}", node.word.text, arity,
          arity == 1 ? "" : "s", node.operands.size());
}

Expr apply_builtin(const Builtin& builtin, std::vector<Expr> operands, const Word& word) {
  const DType type = builtin.operands == Operands::kNumbers ? arithmetic_type(operands, word) : f32;
  for (Expr& operand : operands) {
    operand = builtin.operands == Operands::kConditions ? as_condition(operand)
                                                        : converted(type, operand);
  }
  return Expr::apply(builtin.op, std::move(operands));
}

Expr negated(const Expr& value, const Word& word) {
  const auto* constant = value.as<Scalar>();
  if (constant == nullptr) return Expr::apply(Op::kNeg, {widened(value, word)});
  if (is_float(constant->type)) return Expr::constant(Scalar::of(f32, -constant->as_double()));
  return integer_constant(checked_mul(constant->as_int(), -1));
}

Expr translate_bits(const Node& node, const Names& names) {
  require_arity(node, 3);
  const Expr word = translate_value(node.operands[0], names);
  if (word.type() != i32 && word.type() != i8 && word.type() != u8) {
    fail_at(node.word.at, "bits takes an i8, a u8 or an i32, not {}", to_string(word.type()));
  }
  const Index first = names.domain.index(node.operands[1]);
  const int64_t count = names.domain.count(node.operands[2], "a count of bits");
  if (count < 1 || count > 31) fail_at(node.word.at, "bits takes 1 to 31 bits, not {}", count);
  const int64_t width = 8 * byte_size(word.type());
  if (!names.domain.proves(first) || !names.domain.proves(Index(width - count) - first)) {
    fail_at(node.word.at, "the {} bits from {} on do not always lie within the {} of its {}", count,
            to_string(first), width, to_string(word.type()));
  }
  return bit_field(word, first, count);
}

Expr translate_pad(const Node& node, const Names& names) {
  require_arity(node, 2);
  if (node.operands[0].kind != Node::Kind::kElement) {
    fail_at(node.word.at, "pad takes an element of a tensor first, as in pad(X[i - 1], 0)");
  }
  const auto [load, bounds] = translate_read(node.operands[0], names, true);
  const Expr outside = translate_value(node.operands[1], names);
  const DType type = choice_type(load, outside, node.word);
  return Expr::where(bounds, converted(type, load), converted(type, outside));
}

Expr translate_name(const Word& word, const Names& names) {
  if (const Index* value = names.domain.find(word.text)) {
    return value->as_constant() ? integer_constant(value->constant()) : Expr::index(*value);
  }
  if (word.text == "inf") {
    return Expr::constant(Scalar::of(f32, std::numeric_limits<double>::infinity()));
  }
  if (names.tensors.contains(word.text)) {
    fail_at(word.at, "{0} is a tensor, so it needs brackets; a scalar is read as {0}[]", word.text);
  }
  if (word.text == "nan") {
    return Expr::constant(Scalar::of(f32, std::numeric_limits<double>::quiet_NaN()));
  }
  fail_at(word.at, "there is no size or iterator named {}", word.text);
}

Expr translate_operation(const Node& node, const Names& names) {
  std::string name(node.word.text);
  if (name == "pad") return translate_pad(node, names);
  if (name == "bits") return translate_bits(node, names);
  std::vector<Expr> operands;
  operands.reserve(node.operands.size());
  for (const Node& operand : node.operands) operands.push_back(translate_value(operand, names));

  if (name == "-" && operands.size() == 1) return negated(operands[0], node.word);
  if (const std::optional<DType> type = parse_dtype(name)) {
    require_arity(node, 1);
    return converted(*type, operands[0]);
  }
  if (const std::optional<Coding> coding = parse_coding(name)) {
    require_arity(node, 1);
    return value_held(*coding, held_as(*coding, operands[0]));
  }
  if (name == "select") {
    require_arity(node, 3);
    const DType type = choice_type(operands[1], operands[2], node.word);
    return Expr::apply(Op::kSelect, {as_condition(operands[0]), converted(type, operands[1]),
                                     converted(type, operands[2])});
  }
  if (name == "relu") {
    require_arity(node, 1);
    const Expr value = widened(operands[0], node.word);
    return Expr::apply(Op::kMax, {value, converted(value.type(), integer_constant(0))});
  }
  if (name.starts_with('>')) {
    name[0] = '<';
    std::swap(operands[0], operands[1]);
  }
  for (const Builtin& builtin : kBuiltins) {
    if (to_string(builtin.op) != name) continue;
    require_arity(node, builtin.arity);
    return apply_builtin(builtin, std::move(operands), node.word);
  }
  fail_at(node.word.at, "there is no function named {}", name);
}

}  // namespace

Expr converted(DType type, const Expr& value) {
  const auto* constant = value.as<Scalar>();
  if (constant == nullptr) return Expr::cast(type, value);
  return Expr::constant(apply(Op::kCast, type, std::span(constant, 1)));
}

Expr widened(const Expr& value, const Word& operation) {
  return converted(arithmetic_type({&value, 1}, operation), value);
}

Expr translate_value(const Node& node, const Names& names) {
  switch (node.kind) {
    case Node::Kind::kInteger:
      return integer_constant(integer_of(node));
    case Node::Kind::kReal:
      return real_constant(node.word);
    case Node::Kind::kName:
      return translate_name(node.word, names);
    case Node::Kind::kElement:
      return translate_read(node, names, false).value;
    default:
      return translate_operation(node, names);
  }
}

}  // namespace tilewright
