#include "intrinsics/ldmatrix_layout.h"

#include "intrinsics/semantics.h"
#include "ir/kernel_index.h"

namespace tilewright {

bool has_transposed_lines(const kir::TileLayout& layout) {
  return distance_along(layout, 1, 1) != 1;
}

void check_lines(const IntrinsicName& name, const TilePlacement& placement) {
  const auto& [origin, layout] = placement;
  const int64_t bytes = byte_size(name.types[0]);
  const bool transposed = has_transposed_lines(layout);
  if (transposed && bytes != 2) {
    refuse("{} transposes only 16-bit types, but its tile lies at {}", name.family,
           to_string(layout.offset));
  }
  const int64_t length = kLineBytes / bytes;
  const Var& along = layout.coordinates[transposed ? 0 : 1];
  const Var line = Var::below("line", along.range().count() / length);
  const Var within = Var::below("within", length);
  const Index start = Substitution(along, line * length + within)(origin + layout.offset) - within;
  if (start.mentions(within) || !is_multiple(start, length)) {
    refuse("{} needs aligned lines of {} elements, but its tile lies at {}", name.family, length,
           to_string(origin + layout.offset));
  }
}

kir::Address line_address(const kir::MemoryTile& tile, const Fragment& fragment) {
  const DType type = tile.first.memory->type;
  const int64_t per_word = 4 / byte_size(type);
  const Var lane = Var::below("lane", kWarpThreads);

  // Thread 0 holds the first element of every square.
  Substitution corner(fragment.thread, 0);
  corner.set(fragment.reg, lane / 8 % (fragment.registers() / per_word) * per_word);
  const size_t across = has_transposed_lines(tile.layout) ? 1 : 0;
  Substitution line;
  for (const size_t axis : {0, 1}) {
    line.set(tile.layout.coordinates[axis],
             corner(fragment.element[axis]) + (axis == across ? lane % 8 : 0));
  }
  const kir::Expr offset =
      tile.first.offset + kir::from_index(line(tile.layout.offset), [](const Var&) {
        return kir::Expr(kir::Builtin::kLane);
      });
  return {tile.first.memory, kir::swizzled(offset, type, tile.layout.swizzle)};
}

}  // namespace tilewright
