#include "intrinsics/swizzled_address.h"

#include <algorithm>

#include "ir/target.h"

namespace tilewright {
namespace {

const std::vector<kir::Expr>* operands_under(kir::IntOp op, const kir::Expr& value) {
  const auto* arithmetic = value.as<kir::Arithmetic>();
  return arithmetic != nullptr && arithmetic->op == op ? &arithmetic->operands : nullptr;
}

void collect_addends(const kir::Expr& sum, std::vector<kir::Expr>& addends) {
  if (const auto* operands = operands_under(kir::IntOp::kAdd, sum)) {
    for (const kir::Expr& operand : *operands) collect_addends(operand, addends);
  } else {
    addends.push_back(sum);
  }
}

bool is_whole_periods(const kir::Expr& term, int64_t period) {
  if (const std::optional<int64_t> constant = term.as_int()) return *constant % period == 0;
  const auto* factors = operands_under(kir::IntOp::kMul, term);
  return factors != nullptr && std::ranges::any_of(*factors, [&](const kir::Expr& factor) {
           return is_whole_periods(factor, period);
         });
}

}  // namespace

kir::Address swizzled_address(const kir::Memory& memory, const kir::Expr& offset, int64_t swizzle) {
  std::vector<kir::Expr> addends;
  collect_addends(offset, addends);
  // Without the other terms, a difference could be negative.
  const auto is_difference = [](const kir::Expr& term) {
    return operands_under(kir::IntOp::kSub, term) != nullptr;
  };
  if (swizzle == 0 || std::ranges::any_of(addends, is_difference)) {
    return {memory, kir::swizzled(offset, memory->type, swizzle)};
  }
  const int64_t period = swizzle_period(swizzle) / byte_size(memory->type);
  kir::Expr periods = 0;
  kir::Expr within = 0;
  for (const kir::Expr& term : addends) {
    kir::Expr& part = is_whole_periods(term, period) ? periods : within;
    part = part + term;
  }
  return {memory, kir::swizzled(within, memory->type, swizzle) + periods};
}

}  // namespace tilewright
