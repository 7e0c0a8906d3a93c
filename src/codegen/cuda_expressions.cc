#include "codegen/cuda_expressions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace tilewright {
namespace {

using kir::Code;

/// What no local name may be: keywords, CUDA's variables, the types that kernels mention, and the
/// macros that have lower-case letters. Functions are absent, since calls can reach past a
/// variable.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default defined delete do double dynamic_cast else enum explicit"
    " export extern false float for friend goto if inline int long mutable namespace new noexcept"
    " not not_eq nullptr operator or or_eq private protected public register reinterpret_cast"
    " requires restrict return short signed sizeof static static_assert static_cast struct switch"
    " template this thread_local throw true try typedef typeid typename typeof union unsigned using"
    " virtual void volatile wchar_t while xor xor_eq"
    " blockDim blockIdx gridDim threadIdx warpSize TensorMap uint2 uint4"
    " assert linux offsetof unix va_arg va_copy va_end va_start"
    " L_ctermid L_cuserid L_tmpnam P_tmpdir errno math_errhandling stderr stdin stdout ";

bool may_be_macro(std::string_view name) {
  // Such as M_PIf, which nvcc sees in <math.h>.
  const bool constant =
      name.starts_with("M_") && name.find_first_of("EILS", 2) != std::string_view::npos;
  return constant || name.starts_with("cuda");
}

/// The function for an operation on i32 that is not C's operator; else empty.
std::string_view integer_function(Op op) {
  switch (op) {
    case Op::kAdd:
      return "wrapping_add";
    case Op::kSub:
      return "wrapping_sub";
    case Op::kMul:
      return "wrapping_mul";
    case Op::kNeg:
      return "wrapping_neg";
    case Op::kAbs:
      return "wrapping_abs";
    case Op::kMod:
      return "mod_i32";
    case Op::kMin:
      return "min";
    case Op::kMax:
      return "max";
    case Op::kFromE2M1:
      return "from_e2m1_i32";
    case Op::kFromE8M0:
      return "from_e8m0_i32";
    default:
      return {};
  }
}

/// Likewise on f32.
std::string_view float_function(Op op) {
  switch (op) {
    case Op::kMod:
      return "mod_f32";
    case Op::kMin:
      return "min_f32";
    case Op::kMax:
      return "max_f32";
    case Op::kAbs:
      return "fabsf";
    case Op::kExp:
      return "exp_f32";
    case Op::kExp2:
      return "exp2f";
    case Op::kQuickExp2:
      return "quick_exp2";
    case Op::kExpm1:
      return "expm1f";
    case Op::kPow:
      return "powf";
    case Op::kLog:
      return "logf";
    case Op::kLog1p:
      return "log1p_f32";
    case Op::kSin:
      return "sin_f32";
    case Op::kCos:
      return "cos_f32";
    case Op::kSqrt:
      return "sqrtf";
    case Op::kRsqrt:
      return "rsqrtf";
    case Op::kTanh:
      return "tanh_f32";
    case Op::kErf:
      return "erf_f32";
    case Op::kRound:
      return "rintf";
    case Op::kFloor:
      return "floorf";
    case Op::kGelu:
      return "gelu_f32";
    case Op::kGeluTanh:
      return "gelu_tanh_f32";
    case Op::kSilu:
      return "silu_f32";
    case Op::kSigmoid:
      return "sigmoid_f32";
    case Op::kRoundTf32:
      return "round_tf32";
    case Op::kToE2M1:
      return "to_e2m1_f32";
    case Op::kToE8M0:
      return "to_e8m0_f32";
    default:
      return {};
  }
}

/// Whether `divide_by_whole` takes a divisor of this size. A power of two becomes one exact
/// product.
bool is_quick_divisor(double size) {
  int exponent = 0;
  return size >= 3 && size <= 0x1p20 && size == std::floor(size) &&
         std::frexp(size, &exponent) != 0.5;
}

/// Visits the loads and the operations of an expression, but for those within an index. Unless
/// `all`, it leaves out those that a condition may skip.
template <typename Visit>
void for_each_value(const kir::Expr& expr, bool all, const Visit& visit) {
  visit(expr);
  const auto* node = expr.as<kir::Compute>();
  if (node == nullptr) return;
  for (const kir::Expr& operand : node->operands) {
    for_each_value(operand, all, visit);
    if (!all && (node->op == Op::kSelect || node->op == Op::kAnd || node->op == Op::kOr)) return;
  }
}

Code converted(DType type, const Code& value) {
  return kir::prefix(fmt::format("({})", cuda_element_type(type)), value);
}

}  // namespace

std::string_view cuda_element_type(DType type) {
  switch (type) {
    case DType::kI8:
      return "signed char";
    case DType::kI32:
      return "int";
    case DType::kI64:
      return "long long";
    case DType::kF32:
      return "float";
    default:
      return byte_size(type) == 2 ? "unsigned short" : "unsigned char";
  }
}

Code CudaExpressionPrinter::call(std::string_view function, const std::vector<Code>& arguments) {
  const std::string_view name = function.substr(0, function.find('<'));
  library_.require(name);
  return kir::function_call(fmt::format("{}{}", is_declared(name) ? "::" : "", function),
                            arguments);
}

std::string CudaExpressionPrinter::avoid_reserved(std::string identifier) const {
  const bool reserved = is_taken(identifier, kReservedWords);
  return reserved || may_be_macro(identifier) ? "v_" + identifier : identifier;
}

std::string CudaExpressionPrinter::variable_type(const kir::Variable& variable) const {
  return std::string(variable->type == DType::kBool ? "bool" : cuda_element_type(variable->type));
}

Code CudaExpressionPrinter::constant(Scalar value) {
  if (value.type == DType::kBool) return {value.bits != 0 ? "true" : "false"};
  return SourcePrinter::constant(value);
}

Code CudaExpressionPrinter::builtin(kir::Builtin builtin) {
  if (builtin == kir::Builtin::kLane) return call("lane_index");
  if (builtin == kir::Builtin::kWarp)
    return call(warps_ == 0 ? "warp_index" : fmt::format("warp_among<{}>", warps_));
  if (builtin == kir::Builtin::kUnelected) return call("is_unelected");
  return converted(DType::kI32, {builtin == kir::Builtin::kCta ? "blockIdx.x" : "gridDim.x"});
}

Code CudaExpressionPrinter::readable(const kir::Address& address) {
  if (!address.rank) return element(address);
  const Code array = call("array_in_rank", {{name_of(address.memory.get())}, print(address.rank)});
  return {fmt::format("{}[{}]", array.text, print(address.offset).text)};
}

Code CudaExpressionPrinter::load(const kir::Address& address) {
  const Code value = readable(address);
  return address.memory->type == DType::kBool ? cast(value, DType::kU8, DType::kBool) : value;
}

/// An instruction has room for one constant, so ptxas makes two of `x & a | b`.
Code CudaExpressionPrinter::bitwise(const kir::Bitwise& node, DType result) {
  const auto* masked = node.operands.front().as<kir::Bitwise>();
  if (result != DType::kI32 || node.op != kir::BitOp::kOr || !node.operands[1].as_int() ||
      masked == nullptr || masked->op != kir::BitOp::kAnd || !masked->operands[1].as_int()) {
    return SourcePrinter::bitwise(node, result);
  }
  return call("mask_and_set", print({masked->operands[0], masked->operands[1], node.operands[1]}));
}

Code CudaExpressionPrinter::resize(DType type, const Code& value) { return converted(type, value); }

Code CudaExpressionPrinter::minimum(const Code& a, const Code& b) { return call("min", {a, b}); }

/// A compiler branches around a function, which keeps it from interleaving the elements of an
/// unrolled loop. Both sides are safe to compute if they read only what the condition does.
bool CudaExpressionPrinter::computes_both_sides(const kir::Compute& select) {
  bool has_function = false;
  for (const kir::Expr& side : {select.operands[1], select.operands[2]}) {
    for_each_value(side, /*all=*/true, [&](const kir::Expr& part) {
      const auto* node = part.as<kir::Compute>();
      has_function |= node != nullptr && is_approximated(node->op);
    });
  }
  if (!has_function) return false;
  std::set<std::string> computed;
  for_each_value(select.operands[0], /*all=*/false,
                 [&](const kir::Expr& part) { computed.insert(print(part).text); });
  const std::function<bool(const kir::Expr&)> is_safe = [&](const kir::Expr& part) {
    if (part.as<Scalar>() != nullptr || part.as<kir::Variable>() != nullptr) return true;
    const auto* node = part.as<kir::Compute>();
    return computed.contains(print(part).text) ||
           (node != nullptr && std::ranges::all_of(node->operands, is_safe));
  };
  return is_safe(select.operands[1]) && is_safe(select.operands[2]);
}

/// A compiler merges equal loads, but not those behind a guard. So each of those that an expression
/// is sure to make, and repeats, gets a name.
Code CudaExpressionPrinter::compute(const kir::Compute& node, DType result) {
  if (guarded_loads_) {
    const Code code = operation(node, result);
    const auto named = guarded_loads_->find(code.text);
    return named == guarded_loads_->end() ? code : Code{named->second};
  }
  guarded_loads_.emplace();
  Code whole = operation(node, result);
  std::string definitions;
  for_each_value(kir::Expr(kir::ExprNode{result, node}), /*all=*/false, [&](const kir::Expr& part) {
    const auto* select = part.as<kir::Compute>();
    if (select == nullptr || select->op != Op::kSelect ||
        select->operands[1].as<kir::Address>() == nullptr ||
        select->operands[2].as<Scalar>() == nullptr)
      return;
    const std::string text = print(part).text;
    if (whole.text.find(text) == whole.text.rfind(text)) return;
    std::string name = fmt::format("loaded{}", guarded_loads_->size());
    while (whole.text.find(name) != std::string::npos) name += "x";
    definitions += fmt::format("const auto {} = {}; ", name, text);
    guarded_loads_->emplace(text, name);
  });
  if (!definitions.empty())
    whole = {fmt::format("([&] {{ {}return {}; }})()", definitions, operation(node, result).text)};
  guarded_loads_.reset();
  return whole;
}

Code CudaExpressionPrinter::operation(const kir::Compute& node, DType result) {
  if (const kir::Expr* value = rounded_by_way_of_bf16(node, result)) {
    return call("round_to_bf16", {print(*value)});
  }
  const std::vector<Code> operands = print(node.operands);
  if (node.op == Op::kSelect && result == DType::kF32 && computes_both_sides(node))
    return call("select_f32", operands);
  const DType type = node.operands.front().type();
  if (node.op == Op::kCast) return cast(operands.front(), type, result);
  if (const auto* divisor = node.operands.back().as<Scalar>();
      node.op == Op::kDiv && divisor != nullptr) {
    const double value = divisor->as_double();
    if (is_quick_divisor(std::abs(value))) {
      return call("divide_by_whole",
                  {value < 0 ? native(Op::kNeg, {operands.front()}) : operands.front(),
                   constant(Scalar::of(DType::kF32, std::abs(value)))});
    }
  }
  const std::string_view function =
      type == DType::kF32 ? float_function(node.op) : integer_function(node.op);
  if (!function.empty()) return call(function, operands);
  Code code = native(node.op, operands);
  ensure(!code.text.empty(), "an operation's operands have a type that it takes");
  return code;
}

/// Goes by way of f32 or i32 wherever that step cannot change the result.
Code CudaExpressionPrinter::cast(const Code& value, DType from, DType to) {
  if (from == to) return value;
  const auto direct = [&] {
    return call(fmt::format("{}_from_{}", to_string(to), to_string(from)), {value});
  };
  const auto by_way_of = [&](DType step) { return cast(cast(value, from, step), step, to); };

  if (is_float(from) && from != DType::kF32) {
    return to == DType::kF32 ? direct() : by_way_of(DType::kF32);
  }
  if (to == DType::kBool) return native(Op::kNotEqual, {value, {"0"}});
  if (from == DType::kF32) {
    if (to == DType::kI32) return call("__float2int_rn", {value});
    return is_float(to) || to == DType::kI64 ? direct() : by_way_of(DType::kI32);
  }
  // From an integer. One that f32 cannot hold is beyond the range of each narrow float but bf16.
  if (to == DType::kF32 || to == DType::kI64) return converted(to, value);
  if (to == DType::kBF16 && byte_size(from) > 2) return call("bf16_from_integer", {value});
  if (is_float(to)) return by_way_of(DType::kF32);
  if (to == DType::kI32) return from == DType::kI64 ? direct() : converted(to, value);
  return from == DType::kI32 ? direct() : by_way_of(DType::kI32);
}

}  // namespace tilewright
