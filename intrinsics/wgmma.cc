// Hopper's asynchronous warpgroup MMA, with B in shared memory, and A there or in registers.

#include <algorithm>
#include <functional>

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// The 32-bit registers in which a thread holds its part of A.
constexpr int64_t kWgmmaOperandWords = 4;

/// What a matrix descriptor says of an operand. The hardware reads it as patterns of 8 rows, each
/// row as wide as the swizzle. Rows run along k, or along m or n if the operand is transposed.
struct Descriptor {
  bool transposed = false;
  int64_t swizzle = 0;
  int64_t element_bytes = 0;
  /// In elements, to the next pattern along a row, and to that of the next 8 rows.
  int64_t leading = 0;
  int64_t stride = 0;

  int64_t row_elements() const { return swizzle / element_bytes; }
  int mode() const { return swizzle == 128 ? 1 : (swizzle == 64 ? 2 : 3); }
};

Descriptor describe(const kir::TileLayout& layout, int64_t element_bytes) {
  if (layout.swizzle == 0) refuse("wgmma needs its operands swizzled");
  Descriptor descriptor{distance_along(layout, 1, 1) != 1, layout.swizzle, element_bytes};
  if (descriptor.transposed && element_bytes != 2) {
    refuse("wgmma transposes only 16-bit types; the terms must be contiguous, but they lie at {}",
           to_string(layout.offset));
  }
  const size_t along = descriptor.transposed ? 0 : 1;
  const size_t across = 1 - along;
  const int64_t width = descriptor.row_elements();
  const Var& x = layout.coordinates[along];
  const Var& y = layout.coordinates[across];
  if (x.range().max >= width) descriptor.leading = distance_along(layout, along, width);
  if (y.range().max >= 8) descriptor.stride = distance_along(layout, across, 8);

  const Index described =
      x / width * descriptor.leading + y / 8 * descriptor.stride + y % 8 * width + x % width;
  const int64_t pattern = 8 * width;
  if (described != layout.offset || descriptor.leading % pattern != 0 ||
      descriptor.stride % pattern != 0) {
    refuse("wgmma needs rows of {} bytes under that swizzle, but its operand lies at {}",
           layout.swizzle, to_string(layout.offset));
  }
  return descriptor;
}

void check_wgmma_operand(const TilePlacement& placement, int64_t element_bytes) {
  const Descriptor descriptor = describe(placement.layout, element_bytes);
  const Var& along = placement.layout.coordinates[descriptor.transposed ? 0 : 1];
  const int64_t width = descriptor.row_elements();
  const Index shift = placement.origin % (8 * width);
  if (!is_multiple(shift, 16 / element_bytes) ||
      shift.range().max + std::min(along.range().count(), width) > width) {
    refuse("an operand of wgmma must start in the first row of a swizzle pattern, not at {}",
           to_string(placement.origin));
  }
}

constexpr const char* kDescribeText =
    R"(  // A descriptor has three offsets, in units of 16 bytes, and the swizzle mode in its top bits.
  auto describe = [](unsigned array, unsigned start, unsigned leading, unsigned stride, unsigned mode) {
    const unsigned low = (leading << 12) + ((array & 0x3FFFF) >> 4) + start;
    return (unsigned long long)(mode << 30 | stride >> 4) << 32 | low;
  };
)";

/// Divides term by term, so that the descriptors of unrolled instructions differ by constants. A
/// shift and a mask for each would take a sixth of the issue slots of a loop with short products.
kir::Expr exact_quotient(const kir::Expr& value, int64_t divisor) {
  const std::function<kir::Expr(const kir::Expr&)> divided = [&](const kir::Expr& part) {
    if (const auto number = part.as_int()) {
      return *number % divisor == 0 ? kir::Expr(*number / divisor) : kir::Expr();
    }
    const auto* node = part.as<kir::Arithmetic>();
    if (node == nullptr || node->operands.size() != 2) return kir::Expr();
    const kir::Expr a = divided(node->operands[0]);
    if (node->op == kir::IntOp::kMul && a) return a * node->operands[1];
    const kir::Expr b = divided(node->operands[1]);
    const bool is_sum = node->op == kir::IntOp::kAdd || node->op == kir::IntOp::kSub;
    return is_sum && a && b ? kir::arithmetic(node->op, a, b) : kir::Expr();
  };
  const kir::Expr quotient = divided(value);
  return quotient ? quotient : value / divisor;
}

Emission emit_wgmma(const kir::Call& call, const MmaTypes& factors) {
  const int64_t n = call.intrinsic->name.sizes[0];
  const std::string shape = fmt::format("m64n{}k{}", n, kWgmmaDepthBytes / factors.bytes());
  const bool is_integer = factors.sum() == i32;

  Emission emission{fmt::format("wgmma_{}_{}", shape, factors.identifier())};
  emission.arguments.emplace_back(std::get<kir::RegisterTile>(call.operands[0]).first);
  const auto* registers = std::get_if<kir::RegisterTile>(&call.operands[1]);
  if (registers != nullptr) {
    emission.function += "_registers";
    emission.arguments.emplace_back(registers->first);
  }
  std::vector<Descriptor> descriptors;
  for (size_t operand = registers != nullptr ? 2 : 1; operand <= 2; ++operand) {
    const auto& tile = std::get<kir::MemoryTile>(call.operands[operand]);
    const Descriptor& descriptor = descriptors.emplace_back(describe(tile.layout, factors.bytes()));
    emission.function +=
        fmt::format("_{}{}", descriptor.transposed ? "mn" : "k", descriptor.swizzle);
    emission.arguments.emplace_back(kir::Address{tile.first.memory, 0});
    emission.arguments.emplace_back(exact_quotient(tile.first.offset, 16 / factors.bytes()));
    emission.arguments.emplace_back(kir::Expr(descriptor.leading * factors.bytes()));
    emission.arguments.emplace_back(kir::Expr(descriptor.stride * factors.bytes()));
  }

  // After the flag that adds to the sums come the signs of floats, and the flags that transpose.
  std::string flags = is_integer ? "" : ", 1, 1";
  for (const Descriptor& descriptor : descriptors) {
    if (factors.bytes() == 2) flags += fmt::format(", {:d}", descriptor.transposed);
  }
  const auto instruction = [&](bool adds) {
    Assembly assembly;
    const std::string sums =
        assembly.vector(fmt::format("{}{}", adds ? '+' : '=', is_integer ? 'r' : 'f'), "d", n / 2);
    const std::string a =
        registers != nullptr
            ? assembly.vector("r", "a", kWgmmaOperandWords)
            : assembly.operand("l", fmt::format("describe(a, a_start, a_leading, a_stride, {})",
                                                descriptors.front().mode()));
    const std::string b = assembly.operand(
        "l",
        fmt::format("describe(b, b_start, b_leading, b_stride, {})", descriptors.back().mode()));
    return assembly.statement(fmt::format("wgmma.mma_async.sync.aligned.{}.{} {}, {}, {}, {:d}{}",
                                          shape, factors.ptx_types(), sums, a, b, adds, flags));
  };
  std::string parameters = fmt::format(
      "{}* d, {}, unsigned b, unsigned b_start, unsigned b_leading, unsigned b_stride",
      is_integer ? "int" : "float",
      registers != nullptr ? "const void* a_tile"
                           : "unsigned a, unsigned a_start, unsigned a_leading, unsigned a_stride");
  std::string body = instruction(/*adds=*/true);
  if (call.accumulates) {
    emission.function += "_or_start";
    emission.arguments.emplace_back(call.accumulates);
    parameters += ", bool adds";
    body = fmt::format("  if (!adds) {{\n{}  return;\n  }}\n{}", instruction(/*adds=*/false), body);
  }
  if (registers != nullptr) body.insert(0, words_from_tile("a", kWgmmaOperandWords));
  emission.definition = device_function(emission.function, parameters, kDescribeText + body);
  return emission;
}

}  // namespace

std::vector<int64_t> wgmma_widths(DType sum) {
  std::vector<int64_t> widths;
  for (int64_t width = 8; width <= kWgmmaMaxWidth; width += 8) {
    if (sum == f32 || width <= 32 || width % 16 == 0) widths.push_back(width);
  }
  return widths;
}

Intrinsic make_wgmma(const IntrinsicName& name) {
  const MmaTypes factors = tensor_core_types(name);
  const std::vector<int64_t> widths = wgmma_widths(factors.sum());
  if (name.sizes.size() != 1 || std::ranges::count(widths, name.sizes[0]) == 0) {
    refuse(
        "there is no {}: wgmma takes a width of 8 to 256 in steps of 8, or for integers above 32, "
        "of 16",
        to_string(name));
  }
  const int64_t n = name.sizes[0];
  constexpr double kColumnsPerCycle = 2;
  return {
      .name = name,
      .meaning = product_meaning(factors.a, factors.b, factors.sum(), kWgmmaRows, n,
                                 kWgmmaDepthBytes / factors.bytes()),
      .operands = {accumulator_fragment(Unit::kWarpgroup, n),
                   Addressed{.scope = Scope::kShared, .alignment = 16},
                   Addressed{.scope = Scope::kShared, .alignment = 16}},
      .issuer = Unit::kWarpgroup,
      .completion = Completion::kMmaGroup,
      .archs = {90, 90},
      .needs = {.tf32 = factors.a == f32},
      .exact_terms = factors.are_8_bit_floats() ? 128 : 0,
      .can_overwrite = true,
      .matrix_cycles = static_cast<double>(n) / kColumnsPerCycle,
      .check =
          [=](std::span<const TilePlacement> operands) {
            check_wgmma_operand(operands[1], factors.bytes());
            check_wgmma_operand(operands[2], factors.bytes());
          },
      .emit = [=](const kir::Call& call) { return emit_wgmma(call, factors); },
      .narrowed =
          [=](int64_t columns) {
            return find_intrinsic(
                factors.instruction("wgmma", {*std::ranges::lower_bound(widths, columns)}));
          },
  };
}

Intrinsic make_wgmma_rs(const IntrinsicName& name) {
  Intrinsic wgmma = make_wgmma(name);
  const int64_t bytes = tensor_core_types(name).bytes();
  if (bytes != 2) refuse("there is no {}: it takes 16-bit types", to_string(name));
  wgmma.operands[1] = accumulator_fragment(Unit::kWarpgroup, kWgmmaDepthBytes / bytes);
  wgmma.check = [=](std::span<const TilePlacement> operands) {
    check_wgmma_operand(operands[2], bytes);
  };
  wgmma.narrowed = nullptr;
  return wgmma;
}

}  // namespace tilewright
