// Hopper's asynchronous warpgroup MMA, with both operands in shared memory.

#include <algorithm>

#include "intrinsics/intrinsics.h"
#include "intrinsics/meanings.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kWgmmaRows = 64;
constexpr int64_t kWgmmaDepth = 16;
constexpr int64_t kWgmmaWidthStep = 8;
constexpr int64_t kWgmmaMaxWidth = 256;
constexpr int64_t kOperandBytes = 2;

/// What a matrix descriptor says of an operand. The hardware reads it as patterns of 8 rows, each
/// row as wide as the swizzle. Rows run along k, or along m or n if the operand is transposed.
struct Descriptor {
  bool transposed = false;
  int64_t swizzle = 0;
  /// In elements, to the next pattern along a row, and to that of the next 8 rows.
  int64_t leading = 0;
  int64_t stride = 0;

  int64_t row_elements() const { return swizzle / kOperandBytes; }
  int mode() const { return swizzle == 128 ? 1 : (swizzle == 64 ? 2 : 3); }
};

Descriptor describe(const kir::TileLayout& layout) {
  if (layout.swizzle == 0) refuse("wgmma needs its operands swizzled");
  Descriptor descriptor{distance_along(layout, 1, 1) != 1, layout.swizzle};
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

void check_wgmma_operand(const TilePlacement& placement) {
  const Descriptor descriptor = describe(placement.layout);
  const Var& along = placement.layout.coordinates[descriptor.transposed ? 0 : 1];
  const int64_t width = descriptor.row_elements();
  const Index shift = placement.origin % (8 * width);
  if (shift.divisor() % 8 != 0 ||
      shift.range().max + std::min(along.range().count(), width) > width) {
    refuse("an operand of wgmma must start in the first row of a swizzle pattern, not at {}",
           to_string(placement.origin));
  }
}

Emission emit_wgmma(const kir::Call& call) {
  const IntrinsicName& name = call.intrinsic->name;
  const int64_t n = name.sizes[0];
  const std::string_view type = to_string(name.types[0]);

  Emission emission{fmt::format("wgmma_m64n{}k16_{}", n, type)};
  emission.arguments.emplace_back(std::get<kir::RegisterTile>(call.operands[0]).first);
  std::vector<Descriptor> descriptors;
  for (const size_t operand : {1, 2}) {
    const auto& tile = std::get<kir::MemoryTile>(call.operands[operand]);
    const Descriptor& descriptor = descriptors.emplace_back(describe(tile.layout));
    emission.function +=
        fmt::format("_{}{}", descriptor.transposed ? "mn" : "k", descriptor.swizzle);
    emission.arguments.emplace_back(tile.first);
    emission.arguments.emplace_back(kir::Expr(descriptor.leading * kOperandBytes));
    emission.arguments.emplace_back(kir::Expr(descriptor.stride * kOperandBytes));
  }

  std::string slots;
  std::string sums;
  for (int64_t i = 0; i < n / 2; ++i) {
    const bool first = i == 0;
    slots += fmt::format("{}%{}", first ? "" : (i % 16 == 0 ? ",\"\n      \"" : ", "), i);
    sums += fmt::format("{}\"+f\"(d[{}])", first ? "" : (i % 6 == 0 ? ",\n        " : ", "), i);
  }
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {function}(
    float* d, unsigned a, unsigned a_leading, unsigned a_stride,
    unsigned b, unsigned b_leading, unsigned b_stride) {{
  // A descriptor has three byte offsets, in units of 16, and the swizzle mode in its top bits.
  auto describe = [](unsigned address, unsigned leading, unsigned stride, unsigned mode) {{
    return (unsigned long long)(mode << 30 | stride >> 4) << 32 | leading << 12 | (address & 0x3FFFF) >> 4;
  }};
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{type}.{type} {{"
      "{slots}}}, %{a}, %{b}, 1, 1, 1, {a_transposed:d}, {b_transposed:d};"
      : {sums}
      : "l"(describe(a, a_leading, a_stride, {a_mode})), "l"(describe(b, b_leading, b_stride, {b_mode})));
}}
)",
      fmt::arg("function", emission.function), fmt::arg("n", n), fmt::arg("type", type),
      fmt::arg("slots", slots), fmt::arg("sums", sums), fmt::arg("a", n / 2),
      fmt::arg("b", n / 2 + 1), fmt::arg("a_transposed", descriptors[0].transposed),
      fmt::arg("b_transposed", descriptors[1].transposed),
      fmt::arg("a_mode", descriptors[0].mode()), fmt::arg("b_mode", descriptors[1].mode()));
  return emission;
}

}  // namespace

IntrinsicGroup wgmma_group(DType type) { return {"wgmma", type, kWgmmaWidthStep, kWgmmaMaxWidth}; }

Intrinsic make_wgmma(const IntrinsicName& name) {
  if (name.types.size() != 1 || (name.types[0] != f16 && name.types[0] != bf16) ||
      name.sizes.size() != 1 || name.sizes[0] < 1 || name.sizes[0] > kWgmmaMaxWidth ||
      name.sizes[0] % kWgmmaWidthStep != 0) {
    refuse("there is no {}: wgmma takes f16 or bf16, and a width of 8 to 256 in steps of 8",
           to_string(name));
  }
  const DType type = name.types[0];
  const int64_t n = name.sizes[0];
  constexpr double kProductsPerCycle = 2048;
  return {
      .name = name,
      .meaning = product_meaning(type, type, f32, kWgmmaRows, n, kWgmmaDepth),
      .operands = {accumulator_fragment(Unit::kWarpgroup, n), Addressed{Scope::kShared},
                   Addressed{Scope::kShared}},
      .issuer = Unit::kWarpgroup,
      .completion = Completion::kMmaGroup,
      .archs = {90, 90},
      .matrix_cycles = static_cast<double>(kWgmmaRows * n * kWgmmaDepth) / kProductsPerCycle,
      .check =
          [](std::span<const TilePlacement> operands) {
            check_wgmma_operand(operands[1]);
            check_wgmma_operand(operands[2]);
          },
      .emit = emit_wgmma,
  };
}

}  // namespace tilewright
