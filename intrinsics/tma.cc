// The tensor memory accelerator: one thread moves a box between global and shared memory.

#include <algorithm>

#include "intrinsics/intrinsics.h"
#include "intrinsics/meanings.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kMaxBoxExtent = 256;

void check_box(DType type, const TilePlacement& shared, const TilePlacement& box) {
  const kir::TileLayout& layout = shared.layout;
  if (layout.offset != box.layout.offset) {
    refuse("TMA keeps a box dense and in the tensor's order, at {}, but the shared tile lies at {}",
           to_string(box.layout.offset), to_string(layout.offset));
  }
  int64_t row_bytes = byte_size(type);
  for (size_t axis = 0; axis < layout.coordinates.size(); ++axis) {
    if (distance_along(layout, axis, 1) == 1) row_bytes *= layout.coordinates[axis].range().count();
  }
  if (layout.swizzle != 0 ? row_bytes != layout.swizzle : row_bytes % 16 != 0) {
    refuse("a TMA box has rows of {} bytes; they must fill the swizzle, or else 16-byte units",
           row_bytes);
  }
  const int64_t alignment = std::max<int64_t>(128, 8 * layout.swizzle);
  if (shared.origin.divisor() * byte_size(type) % alignment != 0) {
    refuse("a TMA box must start at a multiple of {} bytes in shared memory", alignment);
  }
}

/// The pieces of text that depend on a map's rank. The corner is passed innermost axis first.
struct CornerText {
  std::string parameters;
  std::string slots;
  std::string constraints;
};

CornerText add_corner(Emission& emission, const kir::MappedTile& tile, size_t first_slot) {
  CornerText text;
  for (size_t i = 0; i < tile.corner.size(); ++i) {
    emission.arguments.emplace_back(tile.corner[tile.corner.size() - 1 - i]);
    text.parameters += fmt::format(", int x{}", i);
    text.slots += fmt::format("{}%{}", i == 0 ? "" : ", ", first_slot + i);
    text.constraints += fmt::format(", \"r\"(x{})", i);
  }
  return text;
}

Emission emit_tma_load(const kir::Call& call) {
  const auto& from = std::get<kir::MappedTile>(call.operands[1]);
  const bool multicast = static_cast<bool>(call.multicast);
  Emission emission{
      fmt::format("tma_{}_{}d", multicast ? "multicast" : "load", from.corner.size())};
  emission.arguments = {std::get<kir::MemoryTile>(call.operands[0]).first, *call.barrier, from.map};
  const CornerText corner = add_corner(emission, from, 3);
  if (multicast) emission.arguments.emplace_back(call.multicast);
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {}(
    unsigned to, unsigned barrier, const TensorMap& map{}{}) {{
  asm volatile(
      "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{}"
      " [%0], [%2, {{{}}}], [%1]{};"
      :: "r"(to), "r"(barrier), "l"(&map){}{} : "memory");
}}
)",
      emission.function, corner.parameters, multicast ? ", unsigned short ranks" : "",
      from.corner.size(), multicast ? ".multicast::cluster" : "", corner.slots,
      multicast ? fmt::format(", %{}", 3 + from.corner.size()) : "", corner.constraints,
      multicast ? ", \"h\"(ranks)" : "");
  return emission;
}

Emission emit_tma_store(const kir::Call& call) {
  const auto& to = std::get<kir::MappedTile>(call.operands[0]);
  Emission emission{fmt::format("tma_store_{}d", to.corner.size())};
  emission.arguments = {std::get<kir::MemoryTile>(call.operands[1]).first, to.map};
  const CornerText corner = add_corner(emission, to, 2);
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {}(unsigned from, const TensorMap& map{}) {{
  asm volatile("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [%1, {{{}}}], [%0];"
               :: "r"(from), "l"(&map){} : "memory");
}}
)",
      emission.function, corner.parameters, to.corner.size(), corner.slots, corner.constraints);
  return emission;
}

/// A copy whose operand number `mapped` is the global one.
Intrinsic make_tma(const IntrinsicName& name, size_t mapped) {
  const auto fits = [](int64_t extent) { return extent >= 1 && extent <= kMaxBoxExtent; };
  if (name.types.size() != 1 || name.sizes.empty() || name.sizes.size() > 5 ||
      !std::ranges::all_of(name.sizes, fits)) {
    refuse("there is no {}: TMA takes a type, and 1 to 5 extents of at most {}", to_string(name),
           kMaxBoxExtent);
  }
  const DType type = name.types[0];
  Intrinsic intrinsic{
      .name = name,
      .meaning = copy_meaning(type, name.sizes),
      .operands = {Addressed{Scope::kShared}, Addressed{Scope::kShared}},
      .archs = {90, 90},
      .check =
          [=](std::span<const TilePlacement> operands) {
            check_box(type, operands[1 - mapped], operands[mapped]);
          },
  };
  intrinsic.operands[mapped] = Mapped{};
  return intrinsic;
}

}  // namespace

Intrinsic make_tma_load(const IntrinsicName& name) {
  Intrinsic intrinsic = make_tma(name, 1);
  intrinsic.completion = Completion::kMbarrier;
  intrinsic.emit = emit_tma_load;
  return intrinsic;
}

Intrinsic make_tma_store(const IntrinsicName& name) {
  Intrinsic intrinsic = make_tma(name, 0);
  intrinsic.completion = Completion::kBulkGroup;
  intrinsic.emit = emit_tma_store;
  return intrinsic;
}

}  // namespace tilewright
