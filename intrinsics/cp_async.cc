// One thread copies a few bytes from global to shared memory, and does not wait for them.

#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"
#include "intrinsics/swizzled_address.h"

namespace tilewright {
namespace {

void check_cp_async(const IntrinsicName& name, std::span<const TilePlacement> operands) {
  for (const auto& [origin, layout] : operands) {
    const bool is_contiguous = name.sizes[0] == 1 || layout.offset == layout.coordinates[0];
    if (!is_contiguous || !is_multiple(origin, name.sizes[0])) {
      refuse("{} needs its elements contiguous and aligned as one, but they lie at {}",
             to_string(name), to_string(origin + layout.offset));
    }
  }
}

Emission emit_cp_async(const kir::Call& call, int64_t bytes) {
  const auto& [to, layout] = std::get<kir::MemoryTile>(call.operands[0]);
  Emission emission{fmt::format("cp_async_{}", bytes)};
  emission.arguments = {swizzled_address(to.memory, to.offset, layout.swizzle),
                        std::get<kir::MemoryTile>(call.operands[1]).first,
                        call.predicate ? call.predicate : kir::boolean(true)};
  // Only a copy of 16 bytes can pass the first-level cache by.
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {0}(unsigned to, const void* from, bool reads) {{
  asm volatile("cp.async.{1}.shared.global.L2::128B [%0], [%1], {2}, %2;"
               :: "r"(to), "l"(from), "r"(reads ? {2} : 0) : "memory");
}}
)",
      emission.function, bytes == 16 ? "cg" : "ca", bytes);
  return emission;
}

}  // namespace

Intrinsic make_cp_async(const IntrinsicName& name) {
  const bool is_short =
      name.types.size() == 1 && name.sizes.size() == 1 && name.sizes[0] > 0 && name.sizes[0] <= 16;
  const int64_t bytes = is_short ? name.sizes[0] * byte_size(name.types[0]) : 0;
  if (bytes != 4 && bytes != 8 && bytes != 16) {
    refuse("there is no {}: cp_async takes a type, and as many elements as fill 4, 8 or 16 bytes",
           to_string(name));
  }
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], name.sizes),
      .operands = {Addressed{.scope = Scope::kShared, .alignment = bytes},
                   Addressed{.scope = Scope::kGlobal, .zero_fills = true, .alignment = bytes}},
      .completion = Completion::kCopyGroup,
      .archs = since_arch(80),
      .check = [=](std::span<const TilePlacement> operands) { check_cp_async(name, operands); },
      .emit = [=](const kir::Call& call) { return emit_cp_async(call, bytes); },
  };
}

}  // namespace tilewright
