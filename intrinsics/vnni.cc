// A CPU's core adds four products of bytes to each 32-bit lane of a vector.

#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

/// `sums += a . b`. The instruction multiplies unsigned bytes by signed ones, in that order.
std::string vpdpbusd(int64_t lanes, DType b_type, std::string_view sums, std::string_view a) {
  // With 8 lanes it has a VEX form, which cannot name the upper 16 registers.
  const bool is_vex = lanes == 8;
  return fmt::format(R"(  __asm__("{}vpdpbusd %2, %1, %0" : "+{r}"({}) : "{r}"({}), "{r}"({}));
)",
                     is_vex ? "%{vex%} " : "", sums, b_type == u8 ? "b" : a, b_type == u8 ? a : "b",
                     fmt::arg("r", is_vex ? "x" : "v"));
}

std::string vnni_definition(const std::string& name, const MmaTypes& factors, int64_t lanes) {
  std::string products = vpdpbusd(lanes, factors.b, "sums", "a");
  if (factors.a == factors.b) {
    // Flipping A's top bits gives it the other type, and adds what the byte 0x80 means in that.
    // The excess depends on B alone, so the compiler takes it once for all the rows of a tile.
    products = fmt::format(
        "  i32x{0} flip = splat_i32x{0}(-0x7F7F7F80), excess = splat_i32x{0}(0);\n"
        "  a ^= flip;\n{1}{2}  sums -= excess;\n",
        lanes, vpdpbusd(lanes, factors.b, "excess", "flip"), products);
  }
  return fmt::format(
      R"(static inline void {0}(i32* c_tile, const void* a_tile, const void* b_tile) {{
  i32 word;
  __builtin_memcpy(&word, a_tile, 4);
  i32x{1} sums = *(i32x{1}*)c_tile, a = splat_i32x{1}(word), b = *(const i32x{1}*)b_tile;
{2}  *(i32x{1}*)c_tile = sums;
}}
)",
      name, lanes, products);
}

void check_vnni(std::span<const TilePlacement> operands) {
  const kir::TileLayout& a = operands[1].layout;
  const kir::TileLayout& b = operands[2].layout;
  if (a.offset != a.coordinates[0] ||
      b.offset != Index(b.coordinates[0]) * kVnniTerms + b.coordinates[1]) {
    refuse("vnni needs the terms of each lane side by side, and no gap between lanes");
  }
}

}  // namespace

Intrinsic make_vnni(const IntrinsicName& name) {
  const auto is_byte = [](DType type) { return type == i8 || type == u8; };
  if (name.types.size() != 2 || !is_byte(name.types[0]) || !is_byte(name.types[1]) ||
      name.sizes.size() != 2 || (name.sizes[0] != 8 && name.sizes[0] != 16) || name.sizes[1] < 0 ||
      name.sizes[1] > kVnniGlobalA + kVnniGlobalB) {
    refuse("there is no {}: vnni takes two of i8 and u8, 8 or 16 lanes, and flags of 0 to 3",
           to_string(name));
  }
  const MmaTypes factors{name.types[0], name.types[1]};
  const int64_t lanes = name.sizes[0];
  const int arch = lanes == 8 ? kAvx2Vnni : kAvx512Vnni;
  const Var lane = Var::below("reg", lanes);
  const std::string function = fmt::format("vnni_{}_{}", factors.identifier(), lanes);
  const auto placed = [&](int64_t flag) {
    return Addressed{(name.sizes[1] & flag) != 0 ? Scope::kGlobal : Scope::kShared};
  };
  return {
      .name = name,
      .meaning = product_meaning(factors.a, factors.b, i32, kNoAxis, lanes, kVnniTerms),
      .operands = {Fragment{Var::below("thread", 1), lane, {lane}}, placed(kVnniGlobalA),
                   placed(kVnniGlobalB)},
      .archs = {arch, arch},
      .matrix_cycles = factors.a == factors.b ? 0.7 : 0.5,
      .check = check_vnni,
      .emit =
          [=](const kir::Call& call) {
            return Emission{function,
                            vnni_definition(function, factors, lanes),
                            {std::get<kir::RegisterTile>(call.operands[0]).first,
                             std::get<kir::MemoryTile>(call.operands[1]).first,
                             std::get<kir::MemoryTile>(call.operands[2]).first}};
          },
  };
}

}  // namespace tilewright
