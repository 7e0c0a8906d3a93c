#include "codegen/c_expressions.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/c_library.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

using kir::Code;
using kir::Precedence;

/// What no local name may be, besides the library's: keywords, and macros with lower-case letters.
constexpr std::string_view kReservedInC =
    " alignas alignof asm auto bool break case char const constexpr continue default defined do"
    " double else enum extern false float for goto if inline int long nullptr register restrict"
    " return short signed sizeof static static_assert struct switch thread_local true typedef"
    " typeof union unsigned void volatile while i386 linux unix ";

/// The library's function for an operation that C's operator would not do; else empty.
std::string_view c_function(Op op, DType type) {
  if (op == Op::kQuickExp2) return "quick_exp2";
  if (is_unary_function(op) || op == Op::kPow || is_decoding(op) || is_encoding(op))
    return to_string(op);
  if (op == Op::kMin || op == Op::kMax || op == Op::kAbs) return to_string(op);
  if (op == Op::kMod) return "mod";
  if (type != DType::kI32) return {};
  if (op == Op::kAdd) return "add";
  if (op == Op::kSub) return "sub";
  if (op == Op::kMul) return "mul";
  return op == Op::kNeg ? "neg" : "";
}

/// The type in which a vector holds values.
std::string_view lane_type(DType type) {
  return type == DType::kBool ? "i32" : c_element_type(type);
}

Code is_not_zero(const Code& value) {
  return kir::infix(value, "!=", Precedence::kEquality, {"0"});
}
Code lowest_bit(const Code& value) { return kir::infix(value, "&", Precedence::kMask, {"1"}); }

/// Goes by way of f32 or i32 wherever that step cannot change the result.
Code c_cast(const Code& value, DType from, DType to, std::string_view width) {
  if (from == to) return value;
  const auto direct = [&] {
    return kir::function_call(fmt::format("{}_from_{}{}", to_string(to), to_string(from), width),
                              {value});
  };
  const auto by_way_of = [&](DType step) {
    return c_cast(c_cast(value, from, step, width), step, to, width);
  };

  if (is_float(from) && from != DType::kF32) {
    return to == DType::kF32 ? direct() : by_way_of(DType::kF32);
  }
  if (to == DType::kBool) return byte_size(from) == 1 ? by_way_of(DType::kI32) : is_not_zero(value);
  if (from == DType::kBool) return c_cast(lowest_bit(value), DType::kI32, to, width);
  if (byte_size(from) == 1) {
    const Code wide =
        kir::function_call(fmt::format("widen_{}{}", to_string(from), width), {value});
    return c_cast(wide, DType::kI32, to, width);
  }
  if (from != DType::kI32 && !is_float(to) && byte_size(to) == 1) return by_way_of(DType::kI32);
  if (from == DType::kF32) return direct();
  // From i32 or i64. What f32 cannot hold is beyond the range of each narrow float but bf16.
  if (to == DType::kI64 || (to == DType::kF32 && width.empty())) {
    return kir::prefix(fmt::format("({})", to_string(to)), value);
  }
  return is_float(to) && to != DType::kF32 && to != DType::kBF16 ? by_way_of(DType::kF32)
                                                                 : direct();
}

/// Whether the low half of each NaN that the f32 may be is zero. Arithmetic passes on an operand's
/// NaN, or makes one with no payload.
bool has_short_nans(const kir::Expr& value) {
  const auto* node = value.as<kir::Compute>();
  if (node == nullptr) return false;
  if (node->op == Op::kCast)
    return node->operands[0].type() == bf16 || !is_float(node->operands[0].type());
  const bool is_plain = node->op == Op::kAdd || node->op == Op::kSub || node->op == Op::kMul;
  return is_decoding(node->op) || (is_plain && std::ranges::all_of(node->operands, has_short_nans));
}

/// The lanes of a vector that can be the table of a code.
constexpr int64_t kTableLanes = 16;

/// A value that depends on nothing but the low bits of `word`, and what it is for each code.
struct CodeTable {
  kir::Expr word;
  std::vector<Scalar> values;
};

std::optional<CodeTable> as_table(const kir::Expr& value) {
  const auto* node = value.as<kir::Compute>();
  if (node == nullptr) return std::nullopt;
  const std::vector<kir::Expr>& operands = node->operands;
  if (node->op == Op::kBitAnd && operands[1].as_int() == kTableLanes - 1) {
    CodeTable table{operands[0], {}};
    for (int code = 0; code < kTableLanes; ++code) table.values.push_back(Scalar::of(i32, code));
    return table;
  }
  const auto varies = [](const kir::Expr& operand) { return operand.as<Scalar>() == nullptr; };
  if (std::ranges::count_if(operands, varies) != 1) return std::nullopt;
  std::optional<CodeTable> table = as_table(*std::ranges::find_if(operands, varies));
  if (!table) return std::nullopt;
  for (Scalar& entry : table->values) {
    const auto given = [&](const kir::Expr& each) {
      return varies(each) ? entry : *each.as<Scalar>();
    };
    entry = apply(node->op, value.type(), map_to_vector(operands, given));
  }
  return table;
}

bool is_lane(const kir::Expr& expr, const kir::For& loop) {
  const auto* node = expr.as<kir::Arithmetic>();
  if (node != nullptr) return node->op == kir::IntOp::kResize && is_lane(node->operands[0], loop);
  return expr.as<kir::Variable>() != nullptr && *expr.as<kir::Variable>() == loop.variable;
}

/// The `first` of an offset `first + lane`; null for one that ignores the lane.
kir::Expr first_offset(const kir::Expr& offset, const kir::For& loop) {
  if (is_lane(offset, loop)) return 0;
  const auto* sum = offset.as<kir::Arithmetic>();
  const bool steps =
      sum != nullptr && sum->op == kir::IntOp::kAdd && is_lane(sum->operands[1], loop);
  return steps ? sum->operands[0] : kir::Expr();
}

bool differs_by_lane(const kir::Expr& expr, const kir::For& loop) {
  if (const auto* load = expr.as<kir::Address>()) {
    return static_cast<bool>(first_offset(load->offset, loop));
  }
  const auto* node = expr.as<kir::Compute>();
  return node != nullptr && std::ranges::any_of(node->operands, [&](const kir::Expr& operand) {
           return differs_by_lane(operand, loop);
         });
}

/// Whether the lanes that do not run may be read, and written back, all the same.
bool has_whole_vector(const kir::Address& address, const kir::For& loop) {
  return address.memory->scope == Scope::kRegister && loop.begin.as_int() == 0;
}

/// Such as `load_f32x16(...)`.
Code vector_call(std::string_view family, std::string_view type, const kir::For& loop,
                 const std::vector<Code>& arguments) {
  return kir::function_call(fmt::format("{}_{}x{}", family, type, loop.lanes), arguments);
}

}  // namespace

std::string_view c_element_type(DType type) {
  if (type == DType::kI8 || byte_size(type) > 2) return to_string(type);
  return byte_size(type) == 2 ? "u16" : "u8";
}

std::string CExpressionPrinter::avoid_reserved(std::string identifier) const {
  const bool reserved =
      is_taken(identifier, kReservedInC) || identifier == kActiveLanes || CLibrary::has(identifier);
  return reserved ? "v_" + identifier : identifier;
}

std::string CExpressionPrinter::variable_type(const kir::Variable& variable) const {
  return std::string(c_element_type(variable->type));
}

Code CExpressionPrinter::builtin(kir::Builtin builtin) {
  ensure(builtin == kir::Builtin::kCta, "a CPU tells a thread only its number");
  return kir::function_call("omp_get_thread_num", {});
}

Code CExpressionPrinter::load(const kir::Address& address) {
  return address.memory->type == DType::kBool ? is_not_zero(element(address)) : element(address);
}

Code CExpressionPrinter::resize(DType type, const Code& value) {
  return kir::prefix(fmt::format("({})", to_string(type)), value);
}

Code CExpressionPrinter::minimum(const Code& a, const Code& b) {
  return kir::function_call("min_i64", {a, b});
}

Code CExpressionPrinter::compute(const kir::Compute& node, DType result) {
  if (const kir::Expr* value = rounded_by_way_of_bf16(node, result)) {
    return kir::function_call("round_to_bf16", {print(*value)});
  }
  return operation(node, result, print(node.operands), "");
}

Code CExpressionPrinter::operation(const kir::Compute& node, DType result,
                                   const std::vector<Code>& operands, std::string_view width) {
  const DType type = node.operands.front().type();
  if (node.op == Op::kCast) return c_cast(operands.front(), type, result, width);
  if (const std::string_view function = c_function(node.op, type); !function.empty()) {
    return kir::function_call(fmt::format("{}_{}{}", function, to_string(type), width), operands);
  }
  // C has no logical operators for vectors.
  if (!width.empty()) {
    if (node.op == Op::kNot) return kir::prefix("~", operands[0]);
    if (node.op == Op::kAnd) return kir::infix(operands[0], "&", Precedence::kMask, operands[1]);
    if (node.op == Op::kOr) return kir::infix(operands[0], "|", Precedence::kUnion, operands[1]);
    if (node.op == Op::kSelect) {
      return kir::function_call(fmt::format("select_{}{}", lane_type(result), width), operands);
    }
  }
  Code code = native(node.op, operands);
  ensure(!code.text.empty(), "an operation's operands have a type that it takes");
  return code;
}

// ---- Vectors ----

bool CExpressionPrinter::runs_all_lanes(const kir::For& loop) {
  return loop.begin.as_int() == 0 && loop.end.as_int() == loop.lanes;
}

Code CExpressionPrinter::first_element(const kir::Address& address, const kir::For& loop) {
  const kir::Expr first = first_offset(address.offset, loop);
  ensure(static_cast<bool>(first), "the lanes of a vector store to consecutive elements");
  return kir::prefix("&", element({address.memory, first}));
}

Code CExpressionPrinter::vector_load(const kir::Address& address, const kir::For& loop) {
  const std::string_view type = c_element_type(address.memory->type);
  const Code first = first_element(address, loop);
  if (runs_all_lanes(loop) || has_whole_vector(address, loop)) {
    return vector_call("load", type, loop, {first});
  }
  return vector_call("load_some", type, loop, {first, {std::string(kActiveLanes)}});
}

Code CExpressionPrinter::in_lanes(const kir::Expr& expr, const kir::For& loop) {
  const DType type = expr.type();
  const auto as_value = [&](const Code& bits) {
    return type == DType::kBool ? is_not_zero(bits) : bits;
  };
  if (!differs_by_lane(expr, loop)) {
    return as_value(vector_call("splat", lane_type(type), loop, {print(expr)}));
  }
  if (const auto* address = expr.as<kir::Address>()) {
    const Code held = vector_load(*address, loop);
    return as_value(type == DType::kBool ? vector_call("widen", "u8", loop, {held}) : held);
  }
  const kir::Compute& node = *expr.as<kir::Compute>();
  const std::vector<kir::Expr>& given = node.operands;
  // The side that no lane takes may read out of bounds.
  if (node.op == Op::kSelect && !differs_by_lane(given[0], loop)) {
    // GCC takes the result of an operator for another type than its operands'.
    const std::string cast = fmt::format("({}x{})", lane_type(type), loop.lanes);
    return native(node.op, {print(given[0]), kir::prefix(cast, in_lanes(given[1], loop)),
                            kir::prefix(cast, in_lanes(given[2], loop))});
  }
  if (const auto table = type == f32 && loop.lanes == kTableLanes ? as_table(expr) : std::nullopt) {
    const auto text = [&](Scalar entry) { return print(kir::Expr(entry)).text; };
    const Code values{fmt::format("(f32x{}){{{}}}", loop.lanes,
                                  fmt::join(map_to_vector(table->values, text), ", "))};
    return kir::function_call(fmt::format("look_up_x{}", loop.lanes),
                              {values, in_lanes(table->word, loop)});
  }
  if (const kir::Expr* value = rounded_by_way_of_bf16(node, type)) {
    const std::string_view name = has_short_nans(*value) ? "round_short_to_bf16" : "round_to_bf16";
    return kir::function_call(fmt::format("{}x{}", name, loop.lanes), {in_lanes(*value, loop)});
  }
  std::vector<Code> operands;
  operands.reserve(given.size());
  for (const kir::Expr& operand : given) operands.push_back(in_lanes(operand, loop));
  return operation(node, type, operands, fmt::format("x{}", loop.lanes));
}

Code CExpressionPrinter::vector_store(const kir::For& loop) {
  const auto& [to, value] = std::get<kir::Store>(loop.body.at(0).kind);
  const std::string_view type = c_element_type(value.type());
  Code held = in_lanes(value, loop);
  if (value.type() == DType::kBool) held = vector_call("narrow", type, loop, {lowest_bit(held)});
  const Code first = first_element(to, loop);
  if (runs_all_lanes(loop)) return vector_call("store", type, loop, {first, held});
  return vector_call(has_whole_vector(to, loop) ? "blend" : "store_some", type, loop,
                     {first, held, {std::string(kActiveLanes)}});
}

}  // namespace tilewright
