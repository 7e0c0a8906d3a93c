#include "runtime/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <limits>

#include "support/text.h"

namespace tilewright {
namespace {

using detail::Described;

struct TypeCode {
  DType type;
  int code;
};

// The last three are kDLBool, kDLFloat8_e4m3fn and kDLFloat8_e5m2, which old headers lack.
constexpr auto kTypeCodes = std::to_array<TypeCode>({{i8, kDLInt},
                                                     {i32, kDLInt},
                                                     {i64, kDLInt},
                                                     {u8, kDLUInt},
                                                     {f16, kDLFloat},
                                                     {f32, kDLFloat},
                                                     {bf16, kDLBfloat},
                                                     {DType::kBool, 6},
                                                     {e4m3, 10},
                                                     {e5m2, 12}});

std::optional<DType> type_of(const Described& tensor) {
  const auto* found = std::ranges::find_if(kTypeCodes, [&](const TypeCode& known) {
    return known.code == tensor.type_code && 8 * byte_size(known.type) == tensor.bits;
  });
  if (found == kTypeCodes.end() || tensor.lanes != 1) return std::nullopt;
  return found->type;
}

/// By DLPack's type code, as NumPy and PyTorch spell them. A name with no digit lacks its bits.
constexpr auto kDlpackTypeNames = std::to_array<std::string_view>(
    {"int", "uint", "float", "handle", "bfloat", "complex", "bool", "float8_e3m4", "float8_e4m3",
     "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
     "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"});

std::string name_of_type(const Described& tensor) {
  if (const std::optional<DType> type = type_of(tensor)) return std::string(to_string(*type));
  if (tensor.type_code < 0 || tensor.type_code >= std::ssize(kDlpackTypeNames)) {
    return fmt::format("of DLPack's type {}, with {} bits and {} lanes", tensor.type_code,
                       tensor.bits, tensor.lanes);
  }
  std::string name(kDlpackTypeNames[tensor.type_code]);
  if (name.find_first_of("468") == std::string::npos) name += std::to_string(tensor.bits);
  return tensor.lanes == 1 ? name : fmt::format("{}_x{}", name, tensor.lanes);
}

/// DLPack's own name for a byte of a coded type, if it has one.
std::string_view name_of_coded_byte(std::optional<Coding> coding) {
  if (coding == Coding::kE2M1) return "float4_e2m1fn_x2";
  return coding == Coding::kE8M0 ? "float8_e8m0fnu" : "";
}

/// For a message: how a caller's tensor differs from the program's.
std::string packing_of(const kir::Global& global) {
  if (!is_packed(global.coding)) return "";
  return fmt::format(" (two {} to a byte, along the last axis)", to_string(*global.coding));
}

void check_type(const kir::Global& global, const Described& tensor) {
  if (type_of(tensor) == global.memory->type) return;
  const std::string name = name_of_type(tensor);
  const std::string_view other = name_of_coded_byte(global.coding);
  if (name == other && tensor.bits * tensor.lanes == 8) return;
  fail<InputError>("'{}' must be {}{}{}{}, but is {}", global.memory->name,
                   to_string(global.memory->type), other.empty() ? "" : " or ", other,
                   packing_of(global), name);
}

void check_flags(const kir::Global& global, const Described& tensor) {
  if (global.role != BufferRole::kOutput) return;
  if ((tensor.flags & kDlpackReadOnly) != 0) {
    fail<InputError>("the output '{}' is read-only", global.memory->name);
  }
  if ((tensor.flags & kDlpackCopied) != 0) {
    fail<InputError>("the output '{}' is exported as a copy, so it would stay unwritten",
                     global.memory->name);
  }
}

void check_device(const kir::Global& global, const Described& tensor, std::optional<int> gpu) {
  const int kind = tensor.device_type;
  const bool is_shared = kind == kDLCUDAHost || kind == kDLCUDAManaged;
  if (is_shared || (gpu ? kind == kDLCUDA && tensor.device_id == *gpu : kind == kDLCPU)) return;
  const auto place = [](int type, int id) -> std::string {
    if (type == kDLCPU) return "the CPU";
    if (type == kDLCUDA) return fmt::format("cuda:{}", id);
    return fmt::format("a device of DLPack's type {}", type);
  };
  fail<InputError>("'{}' is on {}, but the kernel runs on {}", global.memory->name,
                   place(kind, tensor.device_id), place(gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)));
}

std::span<const int64_t> checked_shape(const kir::Global& global, const Described& tensor) {
  if (tensor.rank != std::ssize(global.shape)) {
    fail<InputError>("'{}' must have {} axes, but has {}", global.memory->name, global.shape.size(),
                     tensor.rank);
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) {
    fail<InputError>("the shape of '{}' is null", global.memory->name);
  }
  return {tensor.shape, global.shape.size()};
}

void check_layout(const kir::Plan& plan, const kir::Global& global, const Described& tensor,
                  std::span<const int64_t> sizes) {
  const auto value = [&](const kir::Expr& expr) { return plan.evaluate(expr, sizes); };
  const std::span<const int64_t> shape = checked_shape(global, tensor);
  if (!std::ranges::equal(global.shape, shape, {}, value)) {
    fail<InputError>("'{}' must have the shape [{}]{}, but has [{}]", global.memory->name,
                     join(global.shape, ", ", value), packing_of(global), join(shape, ", "));
  }
  if (std::ranges::count(shape, 0) > 0) return;
  int64_t compact = 1;
  for (size_t axis = shape.size(); axis-- > 0; compact *= shape[axis]) {
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : compact;
    // Frameworks give an axis of one element any stride.
    if (shape[axis] == 1 || stride == value(global.strides[axis])) continue;
    fail<InputError>("'{}' must have the strides [{}], but that of its axis {} is {}",
                     global.memory->name, join(global.strides, ", ", value), axis, stride);
  }
}

constexpr int64_t kUnknownSize = std::numeric_limits<int64_t>::min();

/// An extent `scale * size + offset`.
struct Line {
  int64_t scale = 0;
  int64_t offset = 0;
};

/// Nothing unless the expression has that form in the `wanted` size, given those that are known.
std::optional<Line> as_line(const kir::Plan& plan, const kir::Expr& expr, size_t wanted,
                            std::span<const int64_t> sizes) {
  if (const std::optional<int64_t> constant = expr.as_int()) return Line{0, *constant};
  if (const auto* variable = expr.as<kir::Variable>()) {
    const size_t size =
        std::ranges::find(plan.sizes, *variable, &kir::Size::variable) - plan.sizes.begin();
    if (size == wanted) return Line{1, 0};
    return sizes[size] == kUnknownSize ? std::nullopt : std::optional(Line{0, sizes[size]});
  }
  const auto* node = expr.as<kir::Arithmetic>();
  if (node == nullptr) return std::nullopt;
  const std::optional<Line> a = as_line(plan, node->operands.front(), wanted, sizes);
  if (!a || node->op == kir::IntOp::kResize) return a;
  const std::optional<Line> b = as_line(plan, node->operands.back(), wanted, sizes);
  if (!b) return std::nullopt;
  if (node->op == kir::IntOp::kAdd) return Line{a->scale + b->scale, a->offset + b->offset};
  if (node->op == kir::IntOp::kSub) return Line{a->scale - b->scale, a->offset - b->offset};
  if (node->op != kir::IntOp::kMul || (a->scale != 0 && b->scale != 0)) return std::nullopt;
  return Line{(a->scale * b->offset) + (b->scale * a->offset), a->offset * b->offset};
}

int64_t solve_for_size(const kir::Plan& plan, Descriptions tensors, size_t wanted,
                       std::span<const int64_t> sizes, std::vector<SizeSource>* sources) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] == nullptr) continue;
    const kir::Global& global = plan.globals[i];
    const std::span<const int64_t> shape = checked_shape(global, *tensors[i]);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Line> line = as_line(plan, global.shape[axis], wanted, sizes);
      if (!line || line->scale == 0) continue;
      if (sources != nullptr) sources->push_back({wanted, i, axis});
      // An extent that no size gives is caught when the shapes are checked.
      return (shape[axis] - line->offset) / line->scale;
    }
  }
  return kUnknownSize;
}

}  // namespace

void read_sizes(const kir::Plan& plan, Descriptions tensors, std::span<int64_t> sizes,
                std::vector<SizeSource>* sources) {
  std::ranges::fill(sizes, kUnknownSize);
  // Each round finds another size, or no later one will.
  for (size_t round = 0; round < sizes.size(); ++round) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == kUnknownSize) sizes[i] = solve_for_size(plan, tensors, i, sizes, sources);
    }
  }
  if (const auto unknown = std::ranges::find(sizes, kUnknownSize); unknown != sizes.end()) {
    fail<InputError>("no DLPack tensor's shape gives the size {}; pass `sizes`",
                     plan.sizes[unknown - sizes.begin()].variable->name);
  }
}

void check_descriptions(const kir::Plan& plan, Descriptions tensors, std::span<const int64_t> sizes,
                        std::optional<int> gpu) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] == nullptr) continue;
    check_flags(plan.globals[i], *tensors[i]);
    check_type(plan.globals[i], *tensors[i]);
    check_layout(plan, plan.globals[i], *tensors[i], sizes);
    check_device(plan.globals[i], *tensors[i], gpu);
  }
}

}  // namespace tilewright
