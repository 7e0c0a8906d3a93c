#include "runtime/map_layout.h"

#include <cuda.h>

#include <algorithm>

#include "ir/target.h"

namespace tilewright {
namespace {

CUtensorMapDataType driver_type(DType type) {
  switch (type) {
    case DType::kF16:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DType::kBF16:
      return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DType::kF32:
      return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case DType::kI32:
      return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case DType::kI64:
      return CU_TENSOR_MAP_DATA_TYPE_INT64;
    default:
      return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

CUtensorMapSwizzle driver_swizzle(int64_t bytes) {
  switch (bytes) {
    case 0:
      return CU_TENSOR_MAP_SWIZZLE_NONE;
    case 32:
      return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64:
      return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128:
      return CU_TENSOR_MAP_SWIZZLE_128B;
    default:
      bug("a swizzle is 32, 64 or 128 bytes wide");
  }
}

}  // namespace

MapLayout layout_of(const kir::TensorMapInfo& recipe) {
  const size_t rank = recipe.extents.size();
  ensure(rank >= 1 && rank <= kMaxMapRank, "a tensor map has one to five axes");
  MapLayout layout{.type = recipe.rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                                 : driver_type(recipe.memory->type),
                   .swizzle = driver_swizzle(recipe.swizzle),
                   .promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                   .extents = {recipe.extents.rbegin(), recipe.extents.rend()},
                   .box = {recipe.box.rbegin(), recipe.box.rend()},
                   .steps = std::vector<int64_t>(rank, 1)};
  for (size_t axis = rank - 1; axis-- > 0;) {
    layout.pitches.push_back(kir::resize(i64, recipe.strides[axis]) *
                             byte_size(recipe.memory->type));
  }
  if (const std::optional<kir::Im2col>& im2col = recipe.im2col) {
    ensure(im2col->steps.size() + 2 == rank, "an im2col map has a step for each spatial axis");
    layout.pixels = im2col->pixels;
    layout.lower.assign(im2col->lower.rbegin(), im2col->lower.rend());
    layout.upper.assign(im2col->upper.rbegin(), im2col->upper.rend());
    std::ranges::reverse_copy(im2col->steps, layout.steps.begin() + 1);
  }
  return layout;
}

}  // namespace tilewright
