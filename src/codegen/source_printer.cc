#include "codegen/source_printer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tilewright {
namespace {

kir::Code signed_number(std::string text) {
  const bool is_negative = text.starts_with('-');
  return {std::move(text), is_negative ? kir::Precedence::kUnary : kir::Precedence::kPrimary};
}

kir::Code whole_number(int64_t value, bool wide) {
  const std::string_view suffix = wide ? "LL" : "";
  // A literal has no sign, so the least value would be the negation of one that does not fit.
  if (value == (wide ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int>::min())) {
    return {fmt::format("{}{} - 1", value + 1, suffix), kir::Precedence::kSum};
  }
  return signed_number(fmt::format("{}{}", value, suffix));
}

}  // namespace

kir::Code SourcePrinter::constant(Scalar value) {
  if (!is_float(value.type)) return whole_number(value.as_int(), value.type == DType::kI64);
  kir::Code bits{fmt::format("0x{:X}", value.bits)};
  if (value.type != DType::kF32) return bits;
  const auto number = static_cast<float>(value.as_double());
  if (!std::isfinite(number)) return bit_function("f32_of_bits", {bits});
  const std::string digits = fmt::format("{}", number);  // The shortest that read back the same.
  return signed_number(digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f"));
}

/// The compiler cannot tell that a dividend is never negative, and would correct for its sign.
kir::Code SourcePrinter::arithmetic(const kir::Arithmetic& node, DType result) {
  const bool divides = node.op == kir::IntOp::kDiv || node.op == kir::IntOp::kMod;
  const auto divisor = static_cast<std::uint64_t>(node.operands.back().as_int().value_or(0));
  if (!divides || !std::has_single_bit(divisor)) return KernelPrinter::arithmetic(node, result);
  const kir::Code dividend = print(node.operands.front());
  if (node.op == kir::IntOp::kMod) {
    return kir::infix(dividend, "&", kir::Precedence::kMask, {std::to_string(divisor - 1)});
  }
  return kir::infix(dividend, ">>", kir::Precedence::kShift,
                    {std::to_string(std::countr_zero(divisor))});
}

bool SourcePrinter::is_taken(std::string_view identifier, std::string_view words) {
  const bool capitals =
      std::ranges::none_of(identifier, [](char c) { return c >= 'a' && c <= 'z'; });
  const bool lone_letter = identifier.find_first_not_of("_0123456789", 1) == std::string_view::npos;
  return (capitals && !lone_letter) ||
         words.find(fmt::format(" {} ", identifier)) != std::string_view::npos;
}

const kir::Expr* rounded_by_way_of_bf16(const kir::Compute& node, DType result) {
  const kir::Expr& narrow = node.operands.front();
  const auto* inner = narrow.as<kir::Compute>();
  const bool rounds = node.op == Op::kCast && result == f32 && narrow.type() == bf16 &&
                      inner != nullptr && inner->op == Op::kCast &&
                      inner->operands[0].type() == f32;
  return rounds ? inner->operands.data() : nullptr;
}

}  // namespace tilewright
