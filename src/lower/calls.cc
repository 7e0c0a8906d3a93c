#include "lower/calls.h"

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "ir/target.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

struct PlacedOperand {
  kir::Operand operand;
  TilePlacement placement;
};

/// Stands in for a global tile's offset where only its alignment matters: the largest number of
/// elements that is known to divide the tile's address.
Index aligned_origin(const Buffer& buffer, const Access& first) {
  const std::vector<Stride> strides = flattened_strides(buffer);
  int64_t elements = std::max<int64_t>(buffer.alignment / byte_size(buffer.type), 1);
  for (size_t i = 0; i < strides.size(); ++i) {
    elements = std::gcd(elements, first.indices[i].divisor() * strides[i].divisor());
  }
  return elements;
}

PlacedOperand place_addressed(Context& context, const TileOperand& operand) {
  const Buffer& buffer = context.buffer(operand.access.buffer);
  const auto is_coordinate = operand.is_coordinate();
  Access first = operand.access;
  const auto [origin, offset] = separate(first.indices.back(), is_coordinate);
  first.indices.back() = origin;
  const auto moves = [&](const Index& index) { return index.mentions(is_coordinate); };
  const bool shifts =
      has_lookup(offset) || offset.mentions([&](const Var& var) { return !is_coordinate(var); });
  if (shifts || std::ranges::any_of(first.indices, moves) ||
      evaluate(offset, [](const Var&) { return 0; }) != 0) {
    refuse("the tiles of {} do not all lie alike, but at {}", buffer.name, to_string(offset));
  }
  const kir::TileLayout layout{operand.coordinates, offset, buffer.layout.swizzle};
  if (buffer.scope == Scope::kGlobal) {
    return {kir::MemoryTile{context.address(first), layout},
            {aligned_origin(buffer, first), layout}};
  }
  const kir::Address address{context.symbols.memory(first.buffer), context.symbols.value(origin)};
  return {kir::MemoryTile{address, layout}, {origin, layout}};
}

/// Whether two lists of expressions of the sizes are written alike.
bool are_same(const std::vector<kir::Expr>& first, const std::vector<kir::Expr>& second) {
  return std::ranges::equal(first, second, [](const kir::Expr& a, const kir::Expr& b) {
    if (a.as_int() || b.as_int()) return a.as_int() == b.as_int();
    if (const auto* size = a.as<kir::Variable>()) {
      return b.as<kir::Variable>() != nullptr && *size == *b.as<kir::Variable>();
    }
    const auto* left = a.as<kir::Arithmetic>();
    const auto* right = b.as<kir::Arithmetic>();
    return left != nullptr && right != nullptr && left->op == right->op &&
           are_same(left->operands, right->operands);
  });
}

/// Completes the map from the operand's view, and makes it a parameter of the kernel, unless that
/// has the same one already.
kir::TensorMap add_map(Context& context, const TileOperand& operand, kir::TensorMapInfo map) {
  const Buffer& buffer = context.buffer(operand.access.buffer);
  if (buffer.alignment < kMapUnitBytes) {
    refuse("a tensor map needs {} aligned to {} bytes; say so with assume_aligned", buffer.name,
           kMapUnitBytes);
  }
  map.name = buffer.name + "_map";
  map.eviction = buffer.eviction;
  map.memory = context.symbols.memory(operand.access.buffer);
  for (const Index& extent : operand.view->extents) {
    const kir::Expr value = context.symbols.value(extent);
    map.extents.push_back(extent.range().min > 0 ? value : value + 1 - kir::min(value, 1));
  }
  for (const Stride& stride : operand.view->strides)
    map.strides.push_back(context.symbols.value(stride));
  for (const kir::TensorMap& other : context.kernel.maps) {
    if (other->memory == map.memory && other->swizzle == map.swizzle &&
        other->rounds_to_tf32 == map.rounds_to_tf32 && other->im2col == map.im2col &&
        are_same(other->extents, map.extents) && are_same(other->strides, map.strides) &&
        are_same(other->box, map.box)) {
      return other;
    }
  }
  return context.kernel.maps.emplace_back(
      std::make_shared<const kir::TensorMapInfo>(std::move(map)));
}

kir::Expr coordinate_value(Context& context, const Index& index) {
  return kir::resize(DType::kI32, context.symbols.value(index));
}

/// A tensor map cannot have an empty axis. Such an axis gets one element, and every box starts past
/// it, so that it reads zeros.
void add_corner(Context& context, const MapView& view, const Index& index, kir::MappedTile& tile) {
  const Index& extent = view.extents[tile.corner.size()];
  kir::Expr corner = coordinate_value(context, index);
  if (extent.range().min < 1) {
    corner = kir::select(kir::equal(context.symbols.value(extent), 0), kMapUnitBytes, corner);
  }
  tile.corner.push_back(std::move(corner));
}

PlacedOperand place_box(Context& context, const TileOperand& operand, kir::TensorMapInfo map) {
  kir::MappedTile tile{.axes = std::vector<int>(operand.coordinates.size(), -1)};
  Index dense;
  for (const Index& index : operand.access.indices) {
    const auto [corner, along] = separate(index, operand.is_coordinate());
    for (size_t i = 0; i < operand.coordinates.size(); ++i) {
      if (along == operand.coordinates[i]) tile.axes[i] = static_cast<int>(map.box.size());
    }
    add_corner(context, *operand.view, corner, tile);
    const int64_t extent = along.range().count();
    const bool is_cut = operand.cut && operand.cut->axis == map.box.size();
    map.box.push_back(
        context.symbols.on_host(context.symbols.value(is_cut ? operand.cut->extent : extent)));
    dense = dense * extent + along;
  }
  tile.map = add_map(context, operand, std::move(map));
  const int64_t swizzle = tile.map->swizzle;
  return {std::move(tile), {0, {operand.coordinates, dense, swizzle}}};
}

PlacedOperand place_pixels(Context& context, const TileOperand& operand, kir::TensorMapInfo map) {
  const Var& pixel = operand.coordinates[0];
  const Var& channel = operand.coordinates[1];
  Substitution at_first(pixel, 0);
  at_first.set(channel, 0);
  kir::MappedTile tile;
  const size_t rank = operand.view->extents.size();
  for (const Index& index : at_first(operand.access.indices)) {
    if (tile.corner.size() < rank) {
      add_corner(context, *operand.view, index, tile);
    } else {
      tile.offsets.push_back(coordinate_value(context, index));
    }
  }
  const PixelWalk& walk = *operand.view->im2col;
  map.box.assign(rank, 1);
  map.box.back() = channel.range().count();
  map.im2col = {walk.lower, walk.upper, walk.steps, pixel.range().count()};
  const Index dense = pixel * channel.range().count() + channel;
  tile.map = add_map(context, operand, std::move(map));
  const int64_t swizzle = tile.map->swizzle;
  return {std::move(tile), {0, {operand.coordinates, dense, swizzle}}};
}

}  // namespace

kir::Call make_call(Context& context, const Issue& issue) {
  // A tensor map holds the swizzle of the copy's shared side.
  kir::TensorMapInfo map{.rounds_to_tf32 =
                             context.tf32_buffers.contains(issue.operands.front().access.buffer)};
  for (const TileOperand& operand : issue.operands) {
    map.swizzle = std::max(map.swizzle, context.buffer(operand.access.buffer).layout.swizzle);
  }

  kir::Call call{issue.intrinsic, {}, issue.barrier, issue.multicast};
  call.accumulates = issue.accumulates;
  call.prefetches = issue.prefetches;
  std::vector<TilePlacement> placements;
  for (size_t i = 0; i < issue.operands.size(); ++i) {
    const TileOperand& operand = issue.operands[i];
    PlacedOperand placed = match(
        issue.intrinsic->operands[i],
        [&](const Fragment&) {
          return PlacedOperand{
              kir::RegisterTile{{context.symbols.memory(operand.access.buffer),
                                 context.symbols.value(operand.access.indices[0])}}};
        },
        [&](const Addressed&) { return place_addressed(context, operand); },
        [&](const Mapped& mapped) {
          return (mapped.im2col ? place_pixels : place_box)(context, operand, map);
        });
    if (!operand.predicate.empty()) call.predicate = context.symbols.condition(operand.predicate);
    call.operands.push_back(std::move(placed.operand));
    placements.push_back(std::move(placed.placement));
  }
  issue.intrinsic->check(placements);
  return call;
}

}  // namespace tilewright::lowering
