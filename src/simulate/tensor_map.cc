#include "simulate/tensor_map.h"

#include <algorithm>
#include <iterator>

#include "ir/target.h"

namespace tilewright::simulator {
namespace {

constexpr int64_t kMaxBox = 256;
constexpr int64_t kMaxMapExtent = int64_t{1} << 32;
constexpr int64_t kMapStrideLimit = int64_t{1} << 40;

void require_legal_axis(const EncodedMap& map, size_t axis) {
  const std::string& name = map.recipe->name;
  const int64_t box = map.box[axis];
  if (box < 1 || box > kMaxBox) {
    report(Fault::kProtocol, "the map {} has a box of {} on axis {}; the most is {}", name, box,
           axis, kMaxBox);
  }
  if (map.extents[axis] < 1 || map.extents[axis] > kMaxMapExtent) {
    report(Fault::kProtocol, "the map {} has an extent of {}", name, map.extents[axis]);
  }
  const int64_t bytes = map.strides[axis] * map.array.width;
  if (axis + 1 == map.strides.size()) {
    ensure(map.strides[axis] == 1, "a tensor map's innermost stride is 1");
  } else if (bytes < 0 || bytes >= kMapStrideLimit || bytes % kMapUnitBytes != 0) {
    report(Fault::kMisaligned, "the map {} has a stride of {} bytes; it must be a multiple of {}",
           name, bytes, kMapUnitBytes);
  }
}

void require_legal_row(const EncodedMap& map) {
  const kir::TensorMapInfo& recipe = *map.recipe;
  const int64_t bytes = map.box.back() * map.array.width;
  if (bytes % kMapUnitBytes != 0) {
    report(Fault::kMisaligned, "the map {} has an inner box of {} bytes, no multiple of {}",
           recipe.name, bytes, kMapUnitBytes);
  }
  const int64_t swizzle = recipe.swizzle;
  if (swizzle != 0 && (bytes > swizzle || (swizzle != 32 && swizzle != 64 && swizzle != 128))) {
    report(Fault::kProtocol, "the map {} cannot swizzle an inner box of {} bytes by {}",
           recipe.name, bytes, swizzle);
  }
}

void require_legal_im2col(const EncodedMap& map, const kir::Im2col& im2col) {
  const std::string& name = map.recipe->name;
  const size_t axes = im2col.steps.size();
  ensure(axes >= 1 && axes + 2 == map.extents.size() && im2col.lower.size() == axes &&
             im2col.upper.size() == axes,
         "an im2col map has two corners and a step on each spatial axis");
  if (im2col.pixels < 1 || im2col.pixels > kir::Im2col::kMaxPixels) {
    report(Fault::kProtocol, "the map {} has a box of {} pixels", name, im2col.pixels);
  }
  const int64_t limit = int64_t{1} << (kir::Im2col::corner_bits(axes) - 1);
  for (size_t i = 0; i < axes; ++i) {
    const auto [least, most] = std::minmax(im2col.lower[i], im2col.upper[i]);
    if (least < -limit || most >= limit ||
        im2col.lower[i] >= map.extents[i + 1] + im2col.upper[i]) {
      report(Fault::kProtocol, "the map {} cannot have the corners {} and {} on axis {}", name,
             im2col.lower[i], im2col.upper[i], i + 1);
    }
    if (im2col.steps[i] < 1 || im2col.steps[i] > kir::Im2col::kMaxStep) {
      report(Fault::kProtocol, "the map {} cannot step by {} on axis {}", name, im2col.steps[i],
             i + 1);
    }
  }
}

}  // namespace

EncodedMap encode(const kir::TensorMap& recipe, const Symbols& symbols) {
  const Launch& launch = symbols.launch();
  const size_t rank = recipe->box.size();
  ensure(std::ranges::count(launch.kernel.maps, recipe) == 1, "a kernel lists each of its maps");
  ensure(recipe->extents.size() == rank && recipe->strides.size() == rank,
         "a tensor map has an extent, a stride and a box on each axis");
  if (rank < 1 || rank > kMaxMapRank) {
    report(Fault::kProtocol, "the map {} has {} axes; the most is {}", recipe->name, rank,
           kMaxMapRank);
  }
  EncodedMap map{recipe, symbols.array(recipe->memory)};
  if (!map.array.is_aligned(0, kMapUnitBytes)) {
    report(Fault::kMisaligned, "the map {} needs {} aligned to {} bytes, but the plan assumes {}",
           recipe->name, recipe->memory->name, kMapUnitBytes, map.array.base_alignment);
  }
  for (const kir::Expr& extent : recipe->extents) map.extents.push_back(launch.evaluate(extent));
  for (const kir::Expr& stride : recipe->strides) map.strides.push_back(launch.evaluate(stride));
  for (const kir::Expr& extent : recipe->box) map.box.push_back(launch.evaluate(extent));
  for (size_t axis = 0; axis < rank; ++axis) require_legal_axis(map, axis);
  require_legal_row(map);
  if (recipe->im2col) require_legal_im2col(map, *recipe->im2col);
  return map;
}

std::vector<int64_t> EncodedMap::offsets(std::span<const int64_t> corner,
                                         std::span<const int> axes) const {
  if (corner.back() * array.width % kMapUnitBytes != 0) {
    report(Fault::kMisaligned, "a box of the map {} starts {} bytes into a row, no multiple of {}",
           recipe->name, corner.back() * array.width, kMapUnitBytes);
  }
  std::vector<int64_t> offsets{0};
  const auto extend = [&](int axis) {
    std::vector<int64_t> longer;
    longer.reserve(offsets.size() * box[axis]);
    for (const int64_t outer : offsets) {
      for (int64_t at = corner[axis]; at < corner[axis] + box[axis]; ++at) {
        const bool inside = outer != kClipped && at >= 0 && at < extents[axis];
        longer.push_back(inside ? outer + (at * strides[axis]) : kClipped);
      }
    }
    offsets = std::move(longer);
  };
  for (int axis = 0; axis < std::ssize(corner); ++axis) {
    if (std::ranges::count(axes, axis) == 0) extend(axis);
  }
  for (const int axis : axes) {
    if (axis >= 0) extend(axis);
  }
  return offsets;
}

std::vector<int64_t> EncodedMap::im2col_offsets(std::vector<int64_t> corner,
                                                std::span<const int64_t> shifts) const {
  const kir::Im2col& im2col = *recipe->im2col;
  const size_t axes = im2col.steps.size();
  ensure(shifts.size() == axes, "an im2col box has an offset on each spatial axis");
  const auto end_of = [&](size_t i) { return extents[i + 1] + im2col.upper[i]; };
  for (size_t i = 0; i < axes; ++i) {
    if (corner[i + 1] < im2col.lower[i] || corner[i + 1] >= end_of(i)) {
      report(Fault::kOutOfBounds,
             "a box of the map {} starts at {} on axis {}, outside its corners", recipe->name,
             corner[i + 1], i + 1);
    }
    if (shifts[i] < 0 || shifts[i] >> kir::Im2col::corner_bits(axes) != 0) {
      report(Fault::kProtocol, "the map {} cannot take the offset {}", recipe->name, shifts[i]);
    }
  }
  std::vector<int64_t> all;
  for (int64_t count = 0; count < im2col.pixels; ++count) {
    std::vector<int64_t> pixel = corner;
    for (size_t i = 0; i < axes; ++i) pixel[i + 1] += shifts[i];
    std::ranges::copy(offsets(pixel, {}), std::back_inserter(all));

    size_t axis = axes;
    for (; axis > 0; --axis) {
      corner[axis] += im2col.steps[axis - 1];
      if (corner[axis] < end_of(axis - 1)) break;
      corner[axis] = im2col.lower[axis - 1];
    }
    if (axis == 0) ++corner[0];
  }
  return all;
}

}  // namespace tilewright::simulator
