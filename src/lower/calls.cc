#include "lower/calls.h"

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

/// A tensor map's address and strides are multiples of this many bytes.
constexpr int64_t kMapAlignment = 16;

struct PlacedOperand {
  kir::Operand operand;
  TilePlacement placement;
};

std::function<bool(const Var&)> is_coordinate_of(const TileOperand& operand) {
  return [&operand](const Var& var) { return std::ranges::count(operand.coordinates, var) != 0; };
}

PlacedOperand place_addressed(Draft& draft, const TileOperand& operand) {
  const Buffer& buffer = draft.buffer(operand.access.buffer);
  ensure(buffer.scope == Scope::kShared, "addressed operands are in shared memory");
  const auto is_coordinate = is_coordinate_of(operand);
  const auto [origin, offset] = separate(operand.access.indices[0], is_coordinate);
  const bool shifts = offset.mentions([&](const Var& var) { return !is_coordinate(var); });
  if (shifts || evaluate(offset, [](const Var&) { return 0; }) != 0) {
    refuse("the tiles of {} straddle its layout, at {}", buffer.name, to_string(offset));
  }
  const kir::TileLayout layout{operand.coordinates, offset, buffer.layout.swizzle};
  const kir::Address first{draft.symbols.memory(operand.access.buffer),
                           draft.symbols.value(origin)};
  return {kir::MemoryTile{first, layout}, {origin, layout}};
}

/// The buffer's axes in the order of a tensor map: by falling stride, and the contiguous one last.
std::vector<size_t> map_order(const Buffer& buffer) {
  std::vector<size_t> order(buffer.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (!buffer.strides.empty()) {
    const size_t contiguous = *contiguous_axis(buffer);
    std::ranges::stable_sort(order, std::greater{}, [&](size_t axis) {
      return axis == contiguous ? -1 : buffer.strides[axis];
    });
  }
  return order;
}

kir::TensorMap find_map(Draft& draft, BufferId id, const std::vector<int64_t>& box,
                        int64_t swizzle) {
  const kir::Memory& memory = draft.symbols.memory(id);
  for (const kir::TensorMap& map : draft.kernel.maps) {
    if (map->memory == memory && map->box == box && map->swizzle == swizzle) return map;
  }
  const Buffer& buffer = draft.buffer(id);
  if (buffer.alignment < kMapAlignment) {
    refuse("a tensor map needs {} aligned to {} bytes; say so with assume_aligned", buffer.name,
           kMapAlignment);
  }
  const std::vector<kir::Expr> strides = stride_values(buffer, draft.symbols);
  kir::TensorMapInfo map{buffer.name + "_map", memory, {}, {}, box, swizzle};
  for (const size_t axis : map_order(buffer)) {
    map.extents.push_back(draft.symbols.value(buffer.shape[axis]));
    // The stride of a single row is never taken, but must be a valid one.
    const bool is_unused = buffer.shape[axis] == 1 && axis != contiguous_axis(buffer);
    map.strides.push_back(is_unused ? kMapAlignment / byte_size(buffer.type) : strides[axis]);
  }
  return draft.kernel.maps.emplace_back(std::make_shared<const kir::TensorMapInfo>(std::move(map)));
}

PlacedOperand place_mapped(Draft& draft, const TileOperand& operand, int64_t swizzle) {
  kir::MappedTile tile{{}, {}, std::vector<int>(operand.coordinates.size(), -1)};
  std::vector<int64_t> box;
  Index dense;
  for (const size_t axis : map_order(draft.buffer(operand.access.buffer))) {
    const auto [corner, along] = separate(operand.access.indices[axis], is_coordinate_of(operand));
    for (size_t i = 0; i < operand.coordinates.size(); ++i) {
      if (along == operand.coordinates[i]) tile.axes[i] = static_cast<int>(box.size());
    }
    tile.corner.push_back(kir::resize(DType::kI32, draft.symbols.value(corner)));
    box.push_back(along.range().count());
    dense = dense * box.back() + along;
  }
  tile.map = find_map(draft, operand.access.buffer, box, swizzle);
  return {std::move(tile), {0, {operand.coordinates, dense, swizzle}}};
}

}  // namespace

kir::Call make_call(Draft& draft, const Issue& issue) {
  // A tensor map holds the swizzle of the copy's shared side.
  int64_t swizzle = 0;
  for (const TileOperand& operand : issue.operands) {
    swizzle = std::max(swizzle, draft.buffer(operand.access.buffer).layout.swizzle);
  }

  kir::Call call{issue.intrinsic, {}, issue.barrier, issue.multicast};
  std::vector<TilePlacement> placements;
  for (size_t i = 0; i < issue.operands.size(); ++i) {
    const TileOperand& operand = issue.operands[i];
    PlacedOperand placed = match(
        issue.intrinsic->operands[i],
        [&](const Fragment&) {
          return PlacedOperand{kir::RegisterTile{{draft.symbols.memory(operand.access.buffer),
                                                  draft.symbols.value(operand.access.indices[0])}}};
        },
        [&](const Addressed&) { return place_addressed(draft, operand); },
        [&](const Mapped&) { return place_mapped(draft, operand, swizzle); });
    call.operands.push_back(std::move(placed.operand));
    placements.push_back(std::move(placed.placement));
  }
  issue.intrinsic->check(placements);
  return call;
}

}  // namespace tilewright::lowering
