#pragma once

#include <optional>
#include <string_view>

#include "support/math.h"
#include "tilewright/dtype.h"

namespace tilewright {

int64_t byte_size(DType type);
bool is_float(DType type);
/// As the expression language spells it: "f16".
std::string_view to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace tilewright
