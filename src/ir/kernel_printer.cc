#include "ir/kernel_printer.h"

#include <algorithm>
#include <utility>

#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright::kir {
namespace {

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Text that can neither end a line comment nor continue it on the next line.
std::string comment_from(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~' || c == '\\'; }, '_');
  return text;
}

/// The `left` of `left op right`, if the expression is that.
const Expr* left_of(const Expr& expr, BitOp op, int64_t right) {
  const auto* node = expr.as<Bitwise>();
  const bool matches = node != nullptr && node->op == op && node->operands.back().as_int() == right;
  return matches ? node->operands.data() : nullptr;
}

}  // namespace

std::string identifier_from(std::string_view hint) {
  constexpr size_t kLongest = 48;
  std::string name;
  for (const char c : hint.substr(0, kLongest)) {
    if (is_ascii_letter(c) || is_ascii_digit(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || is_ascii_digit(name.front()) ? "v" + name : name;
}

std::string Code::at(Precedence level) const {
  return precedence < level ? fmt::format("({})", text) : text;
}

Code infix(const Code& a, std::string_view symbol, Precedence level, const Code& b) {
  // Few readers know where C ranks the operators on bits.
  const bool obscure =
      (level >= Precedence::kUnion && level <= Precedence::kMask) || level == Precedence::kShift;
  const Precedence left = obscure ? Precedence::kUnary : level;
  const auto right = obscure ? left : static_cast<Precedence>(static_cast<int>(level) + 1);
  return {fmt::format("{} {} {}", a.at(left), symbol, b.at(right)), level};
}

Code prefix(std::string_view symbol, const Code& operand) {
  return {fmt::format("{}{}", symbol, operand.at(Precedence::kPrimary)), Precedence::kUnary};
}

Code function_call(std::string_view function, const std::vector<Code>& arguments) {
  return {fmt::format("{}({})", function, join(arguments, ", ", &Code::text))};
}

void for_each_statement(const Body& body, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : body) {
    visit(stmt);
    if (const auto* loop = std::get_if<For>(&stmt.kind)) for_each_statement(loop->body, visit);
    if (const auto* branch = std::get_if<If>(&stmt.kind)) {
      for_each_statement(branch->then, visit);
      for_each_statement(branch->otherwise, visit);
    }
  }
}

// ---- Names ----

std::string KernelPrinter::declare(const void* object, std::string_view hint) {
  const std::string stem = identifier_from(hint);
  std::string name;
  for (int64_t copy = std::ranges::count(bindings_, stem, &Binding::stem) + 1;
       name.empty() || is_declared(name); ++copy) {
    name = avoid_reserved(copy == 1 ? stem : fmt::format("{}_{}", stem, copy));
  }
  bindings_.push_back({object, stem, name});
  return name;
}

KernelPrinter::Binding* KernelPrinter::binding_of(const void* object) {
  const auto found =
      std::ranges::find(bindings_.rbegin(), bindings_.rend(), object, &Binding::object);
  return found == bindings_.rend() ? nullptr : &*found;
}

std::string KernelPrinter::name_of(const void* object, std::string_view hint) {
  Binding* binding = binding_of(object);
  if (binding == nullptr) return outer_name(object, hint);
  binding->used = true;
  return binding->name;
}

std::string KernelPrinter::outer_name(const void* /*object*/, std::string_view /*hint*/) const {
  bug("a kernel uses only what it has declared");
}

bool KernelPrinter::is_used(const void* object) {
  const Binding* binding = binding_of(object);
  return binding != nullptr && binding->used;
}

bool KernelPrinter::is_declared(std::string_view name) const {
  return std::ranges::find(bindings_, name, &Binding::name) != bindings_.end();
}

// ---- Expressions ----

Code KernelPrinter::print(const Expr& expr) {
  return match(
      expr.node().kind, [&](const Scalar& value) { return constant(value); },
      [&](const Variable& variable) { return Code{name_of(variable.get(), variable->name)}; },
      [&](Builtin which) { return builtin(which); },
      [&](const Address& address) { return load(address); },
      [&](const Arithmetic& node) { return arithmetic(node, expr.type()); },
      [&](const Bitwise& node) { return bitwise(node, expr.type()); },
      [&](const Compute& node) { return compute(node, expr.type()); });
}

std::vector<Code> KernelPrinter::print(const std::vector<Expr>& exprs) {
  std::vector<Code> codes;
  codes.reserve(exprs.size());
  for (const Expr& expr : exprs) codes.push_back(print(expr));
  return codes;
}

Code KernelPrinter::element(const Address& address) {
  ensure(!address.rank, "another CTA's memory is only read, and by ordinary code");
  return {fmt::format("{}[{}]", name_of(address.memory.get(), address.memory->name),
                      print(address.offset).text)};
}

Code KernelPrinter::arithmetic(const Arithmetic& node, DType result) {
  const std::vector<Code> x = print(node.operands);
  switch (node.op) {
    case IntOp::kAdd:
      return infix(x[0], "+", Precedence::kSum, x[1]);
    case IntOp::kSub:
      return infix(x[0], "-", Precedence::kSum, x[1]);
    case IntOp::kMul:
      return infix(x[0], "*", Precedence::kProduct, x[1]);
    case IntOp::kDiv:
      return infix(x[0], "/", Precedence::kProduct, x[1]);
    case IntOp::kMod:
      return infix(x[0], "%", Precedence::kProduct, x[1]);
    case IntOp::kMin:
      return minimum(x[0], x[1]);
    case IntOp::kXor:
      return infix(x[0], "^", Precedence::kXor, x[1]);
    case IntOp::kShiftLeft:
      return infix(x[0], "<<", Precedence::kShift, x[1]);
    case IntOp::kLess:
      return native(Op::kLess, x);
    case IntOp::kEqual:
      return native(Op::kEqual, x);
    case IntOp::kAnd:
      return native(Op::kAnd, x);
    case IntOp::kResize:
      break;
  }
  return resize(result, x[0]);
}

Code KernelPrinter::bitwise(const Bitwise& node, DType result) {
  const std::vector<Code> x = print(node.operands);
  switch (node.op) {
    case BitOp::kAnd:
      return infix(x[0], "&", Precedence::kMask, x[1]);
    case BitOp::kOr:
      return infix(x[0], "|", Precedence::kUnion, x[1]);
    case BitOp::kShiftLeft:
      return infix(x[0], "<<", Precedence::kShift, x[1]);
    case BitOp::kShiftRight:
      return infix(x[0], ">>", Precedence::kShift, x[1]);
    case BitOp::kAdd:
      return bit_function("wrapping_add_i64", x);
    case BitOp::kMul:
      return bit_function("wrapping_mul_i64", x);
    case BitOp::kCount:
      return bit_function("count_bits", x);
    case BitOp::kAddF16Pair:
      return bit_function("add_f16x2", x);
    case BitOp::kMulF16Pair:
      return bit_function("mul_f16x2", x);
    case BitOp::kAddBf16Pair:
      return bit_function("add_bf16x2", x);
    case BitOp::kMulBf16Pair:
      return bit_function("mul_bf16x2", x);
    case BitOp::kReinterpret:
      break;
  }
  if (byte_size(node.operands[0].type()) == 2) return resize(result, x[0]);
  if (byte_size(result) == 2) {
    // A compiler sees through a word that is taken apart and put together again only by name.
    const Expr* low = left_of(node.operands[0], BitOp::kAnd, 0xFFFF);
    const Expr* high = low != nullptr ? left_of(*low, BitOp::kShiftRight, 16) : nullptr;
    return high != nullptr ? bit_function("high_half", {print(*high)})
                           : bit_function("low_half", {low != nullptr ? print(*low) : x[0]});
  }
  return bit_function(result == DType::kF32 ? "f32_of_bits" : "bits_of_f32", x);
}

Code KernelPrinter::native(Op op, const std::vector<Code>& operands) {
  const auto binary = [&](std::string_view symbol, Precedence level) {
    return infix(operands[0], symbol, level, operands[1]);
  };
  switch (op) {
    case Op::kAdd:
      return binary("+", Precedence::kSum);
    case Op::kSub:
      return binary("-", Precedence::kSum);
    case Op::kMul:
      return binary("*", Precedence::kProduct);
    case Op::kDiv:
      return binary("/", Precedence::kProduct);
    case Op::kShiftRight:
      return binary(">>", Precedence::kShift);
    case Op::kBitAnd:
      return binary("&", Precedence::kMask);
    case Op::kLess:
      return binary("<", Precedence::kOrder);
    case Op::kLessEqual:
      return binary("<=", Precedence::kOrder);
    case Op::kEqual:
      return binary("==", Precedence::kEquality);
    case Op::kNotEqual:
      return binary("!=", Precedence::kEquality);
    case Op::kAnd:
      return binary("&&", Precedence::kAnd);
    case Op::kOr:
      return binary("||", Precedence::kOr);
    case Op::kNeg:
      return prefix("-", operands[0]);
    case Op::kNot:
      return prefix("!", operands[0]);
    case Op::kSelect:
      return {fmt::format("{} ? {} : {}", operands[0].at(Precedence::kOr),
                          operands[1].at(Precedence::kOr), operands[2].text),
              Precedence::kSelect};
    default:
      return {};
  }
}

// ---- Statements ----

void KernelPrinter::line(std::string_view text) {
  lines_.append(2 * static_cast<size_t>(depth_), ' ').append(text).push_back('\n');
}

std::string KernelPrinter::defining(const Variable& variable, const Code& value) {
  if (!variable) return value.text;
  return fmt::format("{} {} = {}", variable_type(variable), declare(variable.get(), variable->name),
                     value.text);
}

std::string KernelPrinter::take_lines() { return std::exchange(lines_, {}); }

void KernelPrinter::print(const Body& body) {
  const size_t outer = bindings_.size();
  ++depth_;
  for (const Stmt& stmt : body) print(stmt);
  --depth_;
  bindings_.resize(outer);
}

void KernelPrinter::print(const Stmt& stmt) {
  match(
      stmt.kind, [&](const Let& let) { line(defining(let.variable, print(let.value)) + ";"); },
      [&](const Assign& assign) {
        line(fmt::format("{} = {};", name_of(assign.variable.get(), assign.variable->name),
                         print(assign.value).text));
      },
      [&](const Store& store) { print_store(store); }, [&](const For& loop) { print_loop(loop); },
      [&](const If& branch) { print_branch(branch); },
      [&](const Comment& comment) { line("// " + comment_from(comment.text)); },
      [&](const auto&) { special(stmt); });
}

void KernelPrinter::print_store(const Store& store) {
  const Code value = print(store.value);
  line(fmt::format("{} = {};", element(store.to).text, value.text));
}

void KernelPrinter::print_loop(const For& loop) {
  const Code begin = print(loop.begin);
  const std::string name = declare(loop.variable.get(), loop.variable->name);
  const Code test = native(Op::kLess, {{name}, print(loop.end)});
  const std::string step =
      loop.step.as_int() == 1 ? "++" + name : fmt::format("{} += {}", name, print(loop.step).text);
  if (loop.unrolled) line(unroll_directive());
  line(fmt::format("for ({} {} = {}; {}; {}) {{", variable_type(loop.variable), name, begin.text,
                   test.text, step));
  print(loop.body);
  line("}");
  bindings_.pop_back();
}

void KernelPrinter::print_branch(const If& branch) {
  line(fmt::format("if ({}) {{", print(branch.condition).text));
  print(branch.then);
  if (!branch.otherwise.empty()) {
    line("} else {");
    print(branch.otherwise);
  }
  line("}");
}

}  // namespace tilewright::kir
