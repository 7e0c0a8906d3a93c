// The tensor memory accelerator: one thread moves a box between global and shared memory.

#include <algorithm>

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"
#include "ir/target.h"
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
  // The swizzle follows the bits of the address, so a box may start inside its pattern.
  if (shared.origin.divisor() * byte_size(type) % kBoxAlignment != 0) {
    refuse("a TMA box must start at a multiple of {} bytes in shared memory", kBoxAlignment);
  }
}

/// One instruction with its function's parameters and the call's arguments, built side by side.
class TmaText {
 public:
  /// Passes an argument on to the instruction, and returns its slot.
  std::string pass(Emission::Argument argument, std::string_view type, const std::string& name) {
    const bool is_map = std::holds_alternative<kir::TensorMap>(argument);
    arguments_.push_back(std::move(argument));
    parameters_.push_back(fmt::format("{} {}", type, name));
    if (is_map) return assembly_.operand("l", "&" + name);
    return assembly_.operand(type == "unsigned short" ? "h" : "r", name);
  }

  /// Passes one value for each axis, innermost first, and returns their slots in braces.
  std::string pass_all(const std::vector<kir::Expr>& values, std::string_view type,
                       std::string_view name) {
    std::vector<std::string> slots;
    slots.reserve(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      slots.push_back(pass(values[values.size() - 1 - i], type, fmt::format("{}{}", name, i)));
    }
    return fmt::format("{{{}}}", join(slots, ", "));
  }

  std::string pass_box(const kir::MappedTile& tile) {
    const std::string map = pass(tile.map, "const TensorMap&", "map");
    return fmt::format("[{}, {}]", map, pass_all(tile.corner, "int", "x"));
  }

  /// Adds the cache hint of the map, if it has one.
  Emission finish(std::string function, std::string opcode, std::string operands,
                  const kir::TensorMapInfo& map) {
    std::string body;
    if (map.eviction != Eviction::kNormal) {
      function += fmt::format("_{}", to_string(map.eviction));
      opcode += ".L2::cache_hint";
      operands += ", " + assembly_.operand("l", "policy");
      body = fmt::format(
          "  unsigned long long policy;\n"
          "  asm(\"createpolicy.fractional.L2::{}.b64 %0, 1.0;\" : \"=l\"(policy));\n",
          to_string(map.eviction));
    }
    body += assembly_.statement(opcode + " " + operands, /*accesses_memory=*/true);
    return {function, device_function(function, join(parameters_, ", "), body), arguments_};
  }

 private:
  Assembly assembly_;
  std::vector<std::string> parameters_;
  std::vector<Emission::Argument> arguments_;
};

Emission emit_tma_prefetch(const kir::MappedTile& from) {
  const bool im2col = from.map->im2col.has_value();
  TmaText text;
  std::string operands = text.pass_box(from);
  if (im2col) operands += ", " + text.pass_all(from.offsets, "unsigned short", "offset");
  return text.finish(fmt::format("tma_prefetch{}_{}d", im2col ? "_im2col" : "", from.corner.size()),
                     fmt::format("cp.async.bulk.prefetch.tensor.{}d.L2.global{}",
                                 from.corner.size(), im2col ? ".im2col" : ""),
                     operands, *from.map);
}

Emission emit_tma_load(const kir::Call& call) {
  const auto& from = std::get<kir::MappedTile>(call.operands[1]);
  if (call.prefetches) return emit_tma_prefetch(from);
  const bool im2col = from.map->im2col.has_value();
  TmaText text;
  const std::string to =
      text.pass(std::get<kir::MemoryTile>(call.operands[0]).first, "unsigned", "to");
  const std::string barrier = text.pass(*call.barrier, "unsigned", "barrier");
  const std::string opcode = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{}",
      from.corner.size(), im2col ? ".im2col" : "", call.multicast ? ".multicast::cluster" : "");
  std::string operands = fmt::format("[{}], {}, [{}]", to, text.pass_box(from), barrier);
  if (im2col) operands += ", " + text.pass_all(from.offsets, "unsigned short", "offset");
  if (call.multicast) operands += ", " + text.pass(call.multicast, "unsigned short", "ranks");
  return text.finish(fmt::format("tma_{}{}_{}d", call.multicast ? "multicast" : "load",
                                 im2col ? "_im2col" : "", from.corner.size()),
                     opcode, operands, *from.map);
}

Emission emit_tma_store(const kir::Call& call) {
  const auto& to = std::get<kir::MappedTile>(call.operands[0]);
  TmaText text;
  const std::string from =
      text.pass(std::get<kir::MemoryTile>(call.operands[1]).first, "unsigned", "from");
  const std::string opcode =
      fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group", to.corner.size());
  const std::string operands = fmt::format("{}, [{}]", text.pass_box(to), from);
  return text.finish(fmt::format("tma_store_{}d", to.corner.size()), opcode, operands, *to.map);
}

void require_box(const IntrinsicName& name) {
  const auto fits = [](int64_t extent) { return extent >= 1 && extent <= kMaxBoxExtent; };
  if (name.types.size() != 1 || name.sizes.empty() || name.sizes.size() > 5 ||
      !std::ranges::all_of(name.sizes, fits)) {
    refuse("there is no {}: TMA takes a type, and 1 to 5 extents of at most {}", to_string(name),
           kMaxBoxExtent);
  }
}

Intrinsic make_tma(const IntrinsicName& name, bool loads, Mapped map) {
  const DType type = name.types[0];
  const size_t mapped = loads ? 1 : 0;
  Intrinsic intrinsic{
      .name = name,
      .meaning = copy_meaning(type, name.sizes),
      .operands = {map, map},
      .completion = loads ? Completion::kMbarrier : Completion::kBulkGroup,
      .archs = {90, 90},
      .check =
          [=](std::span<const TilePlacement> operands) {
            check_box(type, operands[1 - mapped], operands[mapped]);
          },
      .emit = loads ? emit_tma_load : emit_tma_store,
  };
  intrinsic.operands[1 - mapped] = Addressed{.scope = Scope::kShared, .alignment = kBoxAlignment};
  return intrinsic;
}

}  // namespace

Intrinsic make_tma_load(const IntrinsicName& name) {
  require_box(name);
  return make_tma(name, /*loads=*/true, {});
}

Intrinsic make_tma_load_im2col(const IntrinsicName& name) {
  if (name.types.size() != 1 || name.sizes.size() != 2 || std::ranges::min(name.sizes) < 1 ||
      name.sizes[0] > kir::Im2col::kMaxPixels || name.sizes[1] > kMaxBoxExtent) {
    refuse("there is no {}: it takes a type, at most {} pixels and at most {} channels",
           to_string(name), kir::Im2col::kMaxPixels, kMaxBoxExtent);
  }
  return make_tma(name, /*loads=*/true, {.im2col = true});
}

Intrinsic make_tma_store(const IntrinsicName& name) {
  require_box(name);
  return make_tma(name, /*loads=*/false, {});
}

}  // namespace tilewright
