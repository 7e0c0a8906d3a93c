// A warp stores 8 x 8 squares of 16-bit values from the accumulator layout to shared memory.

#include "intrinsics/intrinsics.h"
#include "intrinsics/meanings.h"
#include "ir/kernel_index.h"

namespace tilewright {
namespace {

/// Whether a square's 16-byte lines are its columns, rather than its rows.
bool stores_transposed(const kir::TileLayout& layout) { return distance_along(layout, 1, 1) != 1; }

void check_stmatrix(std::span<const TilePlacement> operands) {
  const auto& [origin, layout] = operands[0];
  const Var& along = layout.coordinates[stores_transposed(layout) ? 0 : 1];
  const Var line = Var::below("line", along.range().count() / 8);
  const Var within = Var::below("within", 8);
  const Index start = Substitution(along, line * 8 + within)(origin + layout.offset) - within;
  if (start.mentions(within) || start.divisor() % 8 != 0) {
    refuse("stmatrix needs aligned lines of 8 elements, but its tile lies at {}",
           to_string(origin + layout.offset));
  }
}

Emission emit_stmatrix(const kir::Call& call) {
  const auto& to = std::get<kir::MemoryTile>(call.operands[0]);
  const int64_t squares = call.intrinsic->name.sizes[0] / 4;
  const bool transposed = stores_transposed(to.layout);

  // Lane 8 s + l gives the address of line l of square s.
  const Var lane = Var::below("lane", kWarpThreads);
  const Index square = lane / 8 % squares;
  Substitution line;
  line.set(to.layout.coordinates[0], square % 2 * 8 + (transposed ? 0 : lane % 8));
  line.set(to.layout.coordinates[1], square / 2 * 8 + (transposed ? lane % 8 : 0));
  const kir::Expr offset =
      to.first.offset + kir::from_index(line(to.layout.offset),
                                        [](const Var&) { return kir::Expr(kir::Builtin::kLane); });

  Emission emission{fmt::format("stmatrix_x{}{}", squares, transposed ? "_transposed" : "")};
  emission.arguments = {kir::Address{to.first.memory, kir::swizzled(offset, to.first.memory->type,
                                                                    to.layout.swizzle)},
                        std::get<kir::RegisterTile>(call.operands[1]).first};
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {}(unsigned line, const unsigned short* from) {{
  auto pair = [&](int i) {{
    unsigned both;
    asm("mov.b32 %0, {{%1, %2}};" : "=r"(both) : "h"(from[2 * i]), "h"(from[2 * i + 1]));
    return both;
  }};
  asm volatile("stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [%0], {{%1, %2{}}};"
               :: "r"(line), "r"(pair(0)), "r"(pair(1)){} : "memory");
}}
)",
      emission.function, squares, transposed ? ".trans" : "", squares == 4 ? ", %3, %4" : "",
      squares == 4 ? R"(, "r"(pair(2)), "r"(pair(3)))" : "");
  return emission;
}

}  // namespace

Intrinsic make_stmatrix(const IntrinsicName& name) {
  if (name.types.size() != 1 || byte_size(name.types[0]) != 2 || name.sizes.size() != 1 ||
      (name.sizes[0] != 8 && name.sizes[0] != 16)) {
    refuse("there is no {}: stmatrix takes a 16-bit type, and 8 or 16 columns", to_string(name));
  }
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], {16, name.sizes[0]}),
      .operands = {Addressed{Scope::kShared}, accumulator_fragment(Unit::kWarp, name.sizes[0])},
      .issuer = Unit::kWarp,
      .archs = {90, 90},
      .check = check_stmatrix,
      .emit = emit_stmatrix,
  };
}

}  // namespace tilewright
