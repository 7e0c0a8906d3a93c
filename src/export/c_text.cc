#include "export/dialect.h"

#include <algorithm>

#include "ir/kernel_printer.h"

namespace tilewright::exporting {
namespace {

using kir::Code;
using kir::IntOp;
using kir::Precedence;

Code apply_operator(IntOp op, const Code& a, const Code& b) {
  switch (op) {
    case IntOp::kAdd:
      return infix(a, "+", Precedence::kSum, b);
    case IntOp::kSub:
      return infix(a, "-", Precedence::kSum, b);
    case IntOp::kMul:
      return infix(a, "*", Precedence::kProduct, b);
    case IntOp::kDiv:
      return infix(a, "/", Precedence::kProduct, b);
    case IntOp::kMod:
      return infix(a, "%", Precedence::kProduct, b);
    case IntOp::kMin:
      return kir::function_call("lesser", {a, b});
    case IntOp::kXor:
      return infix(a, "^", Precedence::kXor, b);
    case IntOp::kShiftLeft:
      return infix(prefix("(int64_t)", a), "<<", Precedence::kShift, b);
    case IntOp::kLess:
      return infix(a, "<", Precedence::kOrder, b);
    case IntOp::kEqual:
      return infix(a, "==", Precedence::kEquality, b);
    case IntOp::kAnd:
      return infix(a, "&&", Precedence::kAnd, b);
    case IntOp::kResize:
      break;
  }
  bug("a resize has one operand");
}

Code print_on_host(const kir::Plan& plan, const kir::Expr& expr) {
  if (const std::optional<int64_t> constant = expr.as_int()) {
    return {std::to_string(*constant), *constant < 0 ? Precedence::kUnary : Precedence::kPrimary};
  }
  if (const auto* variable = expr.as<kir::Variable>()) {
    const auto size = std::ranges::find(plan.sizes, *variable, &kir::Size::variable);
    ensure(size != plan.sizes.end(), "a plan's expressions mention only its sizes");
    return {fmt::format("sizes[{}]", size - plan.sizes.begin())};
  }
  const auto* node = expr.as<kir::Arithmetic>();
  ensure(node != nullptr, "a plan's expressions are arithmetic");
  Code first = print_on_host(plan, node->operands[0]);
  if (node->op == IntOp::kResize) return first;
  return apply_operator(node->op, first, print_on_host(plan, node->operands[1]));
}

/// Text that means the same in a comment and between quotes. A question mark may start a trigraph.
std::string inert(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](char c) { return c < ' ' || c > '~' || c == '\\' || c == '"' || c == '?'; }, '_');
  return result;
}

}  // namespace

std::string host_code(const kir::Plan& plan, const kir::Expr& expr) {
  return print_on_host(plan, expr).text;
}

std::string comment(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines += line.empty() ? "//\n" : fmt::format("// {}\n", inert(line));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return lines;
}

int Refusals::status(const std::string& message) {
  const auto position = std::ranges::find(messages_, message) - messages_.begin();
  if (position == std::ssize(messages_)) messages_.push_back(message);
  return static_cast<int>(-1 - position);
}

std::string Refusals::refuse_if(std::string_view condition, const std::string& message) {
  return fmt::format("  if ({}) return {};\n", condition, status(message));
}

std::string Refusals::cases() const {
  std::string text = "  if (status == 0) return \"no error\";\n";
  for (size_t i = 0; i < messages_.size(); ++i) {
    text += fmt::format("  if (status == -{}) return \"{}\";\n", i + 1, inert(messages_[i]));
  }
  return text;
}

}  // namespace tilewright::exporting
