#include "ir/dtype.h"

#include <array>

namespace tilewright {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t bytes;
  bool is_float;
};

// In the order of the enumerators.
constexpr std::array<DTypeFacts, 10> kDTypes{{
    {"bool", 1, false},
    {"i8", 1, false},
    {"u8", 1, false},
    {"i32", 4, false},
    {"i64", 8, false},
    {"e4m3", 1, true},
    {"e5m2", 1, true},
    {"f16", 2, true},
    {"bf16", 2, true},
    {"f32", 4, true},
}};

}  // namespace

int64_t byte_size(DType type) { return kDTypes.at(static_cast<size_t>(type)).bytes; }
bool is_float(DType type) { return kDTypes.at(static_cast<size_t>(type)).is_float; }
std::string_view to_string(DType type) { return kDTypes.at(static_cast<size_t>(type)).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tilewright
