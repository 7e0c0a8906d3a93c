#pragma once

#include <cstdint>

namespace tilewright {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { kBool, kI8, kU8, kI32, kI64, kE4M3, kE5M2, kF16, kBF16, kF32 };

// The same types, spelled as in a workload. `bool` is taken, so it has only the name above.
// NOLINTBEGIN(readability-identifier-naming)
inline constexpr DType i8 = DType::kI8;
inline constexpr DType u8 = DType::kU8;
inline constexpr DType i32 = DType::kI32;
inline constexpr DType i64 = DType::kI64;
inline constexpr DType e4m3 = DType::kE4M3;
inline constexpr DType e5m2 = DType::kE5M2;
inline constexpr DType f16 = DType::kF16;
inline constexpr DType bf16 = DType::kBF16;
inline constexpr DType f32 = DType::kF32;
// NOLINTEND(readability-identifier-naming)

}  // namespace tilewright
