// A warp stores 8 x 8 squares of 16-bit values from the accumulator layout to shared memory.

#include "intrinsics/intrinsics.h"
#include "intrinsics/ldmatrix_layout.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

Emission emit_stmatrix(const kir::Call& call) {
  const auto& to = std::get<kir::MemoryTile>(call.operands[0]);
  const int64_t squares = call.intrinsic->name.sizes[0] / 4;
  const bool transposed = has_transposed_lines(to.layout);

  Emission emission{fmt::format("stmatrix_x{}{}", squares, transposed ? "_transposed" : "")};
  emission.arguments = {line_address(to, std::get<Fragment>(call.intrinsic->operands[1])),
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
      .operands = {Addressed{.scope = Scope::kShared, .alignment = kLineBytes},
                   accumulator_fragment(Unit::kWarp, name.sizes[0])},
      .issuer = Unit::kWarp,
      .archs = {90, 90},
      .check = [=](std::span<const TilePlacement> operands) { check_lines(name, operands[0]); },
      .emit = emit_stmatrix,
  };
}

}  // namespace tilewright
