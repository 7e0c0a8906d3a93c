// WMMA: a warp loads, multiplies and stores 16 x 16 tiles, in fragments whose layout is not public.

#include <algorithm>
#include <initializer_list>
#include <limits>

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kWmmaSide = 16;
/// A thread's share of a tile's elements.
constexpr int64_t kWmmaShare = kWmmaSide * kWmmaSide / kWarpThreads;

/// The hardware gives each element of an f16 factor two registers.
int64_t factor_registers(DType type) { return type == f16 ? 2 * kWmmaShare : kWmmaShare; }
int64_t words_of(DType type, int64_t registers) { return registers * byte_size(type) / 4; }

/// A map of its own for each factor and each flag, so that no load can feed the wrong product.
Fragment factor_fragment(DType type, bool is_a, bool transposed) {
  const Var thread = Var::below("thread", kWarpThreads);
  const Var reg = Var::below("reg", factor_registers(type));
  std::vector<Index> element{is_a ? thread / 2 : thread % 16,
                             (is_a ? thread % 2 : thread / 16) * kWmmaShare + reg % kWmmaShare};
  if (transposed) std::ranges::reverse(element);
  return {thread, reg, std::move(element), /*opaque=*/true};
}

Fragment sum_fragment() {
  Fragment fragment = accumulator_fragment(Unit::kWarp, kWmmaSide);
  fragment.opaque = true;
  return fragment;
}

/// PTX takes B as terms by columns, so its words for the two factors are opposite.
std::string_view factor_order(bool is_a, bool transposed) {
  return is_a == transposed ? "col" : "row";
}

/// Whether the name has one of these lists of types, and that many flags.
bool has_parameters(const IntrinsicName& name, std::initializer_list<std::vector<DType>> types,
                    size_t flags) {
  return std::ranges::count(types, name.types) != 0 && name.sizes.size() == flags &&
         std::ranges::all_of(name.sizes, [](int64_t flag) { return flag == 0 || flag == 1; });
}

Interval wmma_archs(DType type) { return since_arch(type == bf16 ? 80 : 75); }

// ---- Tiles in memory ----

Addressed wmma_tile(Scope scope, DType type) {
  return {.scope = scope, .alignment = byte_size(type) == 1 ? 16 : 32};
}

size_t contiguous_tile_axis(const kir::TileLayout& layout) {
  return distance_along(layout, 1, 1) == 1 ? 1 : 0;
}

int64_t wmma_pitch(const kir::TileLayout& layout) {
  return distance_along(layout, 1 - contiguous_tile_axis(layout), 1);
}

void check_wmma_tile(const IntrinsicName& name, const TilePlacement& placement) {
  const auto& [origin, layout] = placement;
  const int64_t bytes = byte_size(name.types[0]);
  const size_t along = contiguous_tile_axis(layout);
  const int64_t pitch = wmma_pitch(layout);
  if (layout.swizzle != 0) refuse("{} cannot reach a swizzled tile", name.family);
  if (layout.offset != layout.coordinates[1 - along] * pitch + layout.coordinates[along] ||
      pitch < kWmmaSide || pitch * bytes % 16 != 0 ||
      pitch > std::numeric_limits<std::int32_t>::max()) {
    refuse("{} needs contiguous rows, a multiple of 16 bytes apart, but its tile lies at {}",
           name.family, to_string(layout.offset));
  }
  const int64_t alignment = wmma_tile({}, name.types[0]).alignment;
  if (!is_multiple(origin, alignment / bytes)) {
    refuse(
        "{} needs its tile at a multiple of {} bytes, but only {} are known to divide its address",
        name.family, alignment, origin.divisor() * bytes);
  }
}

// ---- Text ----

/// The sums as an operand, `d` in a function that takes `d_tile`.
struct WmmaSums {
  DType type{};

  std::string pointer(std::string_view qualifier = "") const {
    if (type == f16) return fmt::format("{}void* d_tile", qualifier);
    return fmt::format("{}{}* d", qualifier, type == f32 ? "float" : "int");
  }
  int64_t words() const { return words_of(type, kWmmaShare); }
  std::string before() const { return type == f16 ? words_from_tile("d", words()) : ""; }
  std::string after() const { return type == f16 ? words_to_tile("d") : ""; }
  std::string add_to(Assembly& assembly, std::string_view modifier) const {
    return assembly.vector(fmt::format("{}{}", modifier, type == f32 ? 'f' : 'r'), "d", words());
  }
};

Emission emit_wmma_fill(const kir::Call& call) {
  const DType type = call.intrinsic->name.types[0];
  Emission emission{fmt::format("wmma_fill_{}", to_string(type))};
  emission.definition =
      device_function(emission.function, "void* d",
                      fmt::format("  memset(d, 0, {});\n", kWmmaShare * byte_size(type)));
  emission.arguments = register_arguments(call);
  return emission;
}

Emission emit_wmma_load(const kir::Call& call, bool is_a) {
  const IntrinsicName& name = call.intrinsic->name;
  const DType type = name.types[0];
  const std::string_view order = factor_order(is_a, name.sizes[0] != 0);
  const int64_t words = words_of(type, factor_registers(type));
  Assembly assembly;
  const std::string to = assembly.vector("=r", "to", words);
  const std::string from = assembly.operand("r", "from");
  const std::string instruction =
      fmt::format("wmma.load.{}.sync.aligned.{}.m16n16k16.shared.{} {}, [{}], {}", is_a ? 'a' : 'b',
                  order, ptx_type(type), to, from, assembly.operand("r", "pitch"));

  Emission emission{fmt::format("{}_{}_{}", name.family, to_string(type), order)};
  emission.definition = device_function(
      emission.function, "void* to_tile, unsigned from, int pitch",
      fmt::format("  unsigned to[{}];\n{}{}", words,
                  assembly.statement(instruction, /*accesses_memory=*/true), words_to_tile("to")));
  const auto& tile = std::get<kir::MemoryTile>(call.operands[1]);
  emission.arguments = {std::get<kir::RegisterTile>(call.operands[0]).first, tile.first,
                        kir::Expr(wmma_pitch(tile.layout))};
  return emission;
}

Emission emit_wmma_mma(const kir::Call& call) {
  const IntrinsicName& name = call.intrinsic->name;
  const DType type = name.types[0];
  const WmmaSums sums{name.types[1]};
  const std::string_view a_order = factor_order(true, name.sizes[0] != 0);
  const std::string_view b_order = factor_order(false, name.sizes[1] != 0);
  const int64_t words = words_of(type, factor_registers(type));
  // An opcode leaves out the type of f16 factors.
  const std::string factors = type == f16 ? "" : fmt::format(".{0}.{0}", ptx_type(type));
  Assembly assembly;
  const std::string d = sums.add_to(assembly, "+");
  const std::string a = assembly.vector("r", "a", words);
  const std::string instruction =
      fmt::format("wmma.mma.sync.aligned.{0}.{1}.m16n16k16.{2}{3}.{2} {4}, {5}, {6}, {4}", a_order,
                  b_order, ptx_type(sums.type), factors, d, a, assembly.vector("r", "b", words));

  Emission emission{
      fmt::format("wmma_mma_{}_{}_{}_{}", to_string(type), to_string(sums.type), a_order, b_order)};
  emission.definition = device_function(
      emission.function, sums.pointer() + ", const void* a_tile, const void* b_tile",
      words_from_tile("a", words) + words_from_tile("b", words) + sums.before() +
          assembly.statement(instruction) + sums.after());
  emission.arguments = register_arguments(call);
  return emission;
}

Emission emit_wmma_store(const kir::Call& call) {
  const auto& tile = std::get<kir::MemoryTile>(call.operands[0]);
  const WmmaSums sums{call.intrinsic->name.types[0]};
  const bool to_global = call.intrinsic->name.sizes[0] != 0;
  const std::string_view order = contiguous_tile_axis(tile.layout) == 1 ? "row" : "col";
  const std::string_view space = to_global ? "global" : "shared";
  Assembly assembly;
  const std::string to = assembly.operand(to_global ? "l" : "r", "to");
  const std::string d = sums.add_to(assembly, "");
  const std::string instruction =
      fmt::format("wmma.store.d.sync.aligned.{}.m16n16k16.{}.{} [{}], {}, {}", order, space,
                  ptx_type(sums.type), to, d, assembly.operand("r", "pitch"));

  Emission emission{fmt::format("wmma_store_{}_{}_{}", to_string(sums.type), space, order)};
  emission.definition = device_function(
      emission.function,
      fmt::format("{} to, {}, int pitch", to_global ? "void*" : "unsigned", sums.pointer("const ")),
      sums.before() + assembly.statement(instruction, /*accesses_memory=*/true));
  emission.arguments = {tile.first, std::get<kir::RegisterTile>(call.operands[1]).first,
                        kir::Expr(wmma_pitch(tile.layout))};
  return emission;
}

Intrinsic make_wmma_load(const IntrinsicName& name, bool is_a) {
  if (!has_parameters(name, {{f16}, {bf16}, {i8}, {u8}}, 1)) {
    refuse("there is no {}: it takes f16, bf16, i8 or u8, and one flag", to_string(name));
  }
  const DType type = name.types[0];
  const bool transposed = name.sizes[0] != 0;
  return {
      .name = name,
      .meaning = copy_meaning(type, {kWmmaSide, kWmmaSide}),
      .operands = {factor_fragment(type, is_a, transposed), wmma_tile(Scope::kShared, type)},
      .issuer = Unit::kWarp,
      .archs = wmma_archs(type),
      .check =
          [=](std::span<const TilePlacement> operands) {
            check_wmma_tile(name, operands[1]);
            if ((contiguous_tile_axis(operands[1].layout) == 0) != transposed) {
              refuse("{} is for a tile that is {}transposed, but this one lies at {}",
                     to_string(name), transposed ? "" : "not ",
                     to_string(operands[1].layout.offset));
            }
          },
      .emit = [=](const kir::Call& call) { return emit_wmma_load(call, is_a); },
  };
}

}  // namespace

Intrinsic make_wmma_fill(const IntrinsicName& name) {
  if (!has_parameters(name, {{f32}, {f16}, {i32}}, 0)) {
    refuse("there is no {}: it takes f32, f16 or i32", to_string(name));
  }
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], {kWmmaSide, kWmmaSide}, /*of_zeros=*/true),
      .operands = {sum_fragment()},
      .issuer = Unit::kWarp,
      .archs = wmma_archs(name.types[0]),
      .check = check_nothing,
      .emit = emit_wmma_fill,
  };
}

Intrinsic make_wmma_load_a(const IntrinsicName& name) { return make_wmma_load(name, true); }
Intrinsic make_wmma_load_b(const IntrinsicName& name) { return make_wmma_load(name, false); }

Intrinsic make_wmma_mma(const IntrinsicName& name) {
  if (!has_parameters(name, {{f16, f32}, {f16, f16}, {bf16, f32}, {i8, i32}, {u8, i32}}, 2)) {
    refuse(
        "there is no {}: it takes f16 to f32 or f16, bf16 to f32, or i8 or u8 to i32, and two "
        "flags",
        to_string(name));
  }
  const DType type = name.types[0];
  const DType sum = name.types[1];
  return {
      .name = name,
      .meaning = product_meaning(type, type, sum, kWmmaSide, kWmmaSide, kWmmaSide),
      .operands = {sum_fragment(), factor_fragment(type, true, name.sizes[0] != 0),
                   factor_fragment(type, false, name.sizes[1] != 0)},
      .issuer = Unit::kWarp,
      .archs = wmma_archs(type),
      .needs = {.f16_sums = sum == f16},
      .matrix_cycles = warp_product_cycles(kWmmaSide * kWmmaSide * kWmmaSide * byte_size(type)),
      .check = check_nothing,
      .emit = emit_wmma_mma,
  };
}

Intrinsic make_wmma_store(const IntrinsicName& name) {
  if (!has_parameters(name, {{f32}, {f16}, {i32}}, 1)) {
    refuse("there is no {}: it takes f32, f16 or i32, and one flag", to_string(name));
  }
  const DType type = name.types[0];
  return {
      .name = name,
      .meaning = copy_meaning(type, {kWmmaSide, kWmmaSide}),
      .operands = {wmma_tile(name.sizes[0] != 0 ? Scope::kGlobal : Scope::kShared, type),
                   sum_fragment()},
      .issuer = Unit::kWarp,
      .archs = wmma_archs(type),
      .check = [=](std::span<const TilePlacement> operands) { check_wmma_tile(name, operands[0]); },
      .emit = emit_wmma_store,
  };
}

}  // namespace tilewright
