#include "intrinsics/mma_types.h"

#include <algorithm>

#include "support/text.h"

namespace tilewright {

std::string MmaTypes::identifier() const {
  return a == b ? std::string(to_string(a)) : fmt::format("{}_{}", to_string(a), to_string(b));
}

std::string MmaTypes::ptx_types() const {
  if (a == f32) return "f32.tf32.tf32";
  return fmt::format("{}.{}.{}", ptx_type(sum()), ptx_type(a), ptx_type(b));
}

MmaTypes tensor_core_types(const IntrinsicName& name) {
  if (name.types.size() == 1 || name.types.size() == 2) {
    const MmaTypes factors{name.types.front(), name.types.back()};
    if (std::ranges::count(kTensorCoreTypes, factors) != 0) return factors;
  }
  refuse(
      "there is no {}: tensor cores take f16, bf16, f32, two of i8 and u8, or two of e4m3 and e5m2",
      to_string(name));
}

std::string_view ptx_type(DType type) {
  if (type == i8) return "s8";
  return type == i32 ? "s32" : to_string(type);
}

}  // namespace tilewright
