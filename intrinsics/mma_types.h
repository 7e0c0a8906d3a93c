// The pairs of types that tensor cores multiply, and the shape of wgmma.
#pragma once

#include <array>
#include <string>

#include "ir/intrinsic.h"

namespace tilewright {

/// wgmma's M, the bytes in its K, and its greatest N.
inline constexpr int64_t kWgmmaRows = 64;
inline constexpr int64_t kWgmmaDepthBytes = 32;
inline constexpr int64_t kWgmmaMaxWidth = 256;

struct MmaTypes {
  DType a{};
  DType b{};

  bool operator==(const MmaTypes&) const = default;

  DType sum() const { return is_float(a) ? f32 : i32; }
  /// Of one element of either.
  int64_t bytes() const { return byte_size(a); }
  bool are_8_bit_floats() const { return is_float(a) && bytes() == 1; }
  /// The family's instruction for these types.
  IntrinsicName instruction(std::string family, std::vector<int64_t> sizes) const {
    return {std::move(family), a == b ? std::vector{a} : std::vector{a, b}, std::move(sizes)};
  }
  /// For a function's name: "f16", or "u8_i8".
  std::string identifier() const;
  /// The sum's and the factors' types, as an opcode lists them: "s32.u8.s8".
  std::string ptx_types() const;
};

inline constexpr auto kTensorCoreTypes = std::to_array<MmaTypes>({
    {f16, f16},
    {bf16, bf16},
    {f32, f32},
    {e4m3, e4m3},
    {e4m3, e5m2},
    {e5m2, e4m3},
    {e5m2, e5m2},
    {i8, i8},
    {i8, u8},
    {u8, i8},
    {u8, u8},
});

/// The pair that the name's one or two types give. Throws ScheduleError if it is none of the above.
MmaTypes tensor_core_types(const IntrinsicName& name);

/// As PTX spells it: "s8".
std::string_view ptx_type(DType type);

}  // namespace tilewright
