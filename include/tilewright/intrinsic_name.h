#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilewright/dtype.h"

namespace tilewright {

/// Names an instruction by its family and parameters, as in `{"wgmma", {f16}, {256}}`.
/// docs/targets.md lists the families.
struct IntrinsicName {
  std::string family;
  std::vector<DType> types;
  std::vector<std::int64_t> sizes;

  bool operator==(const IntrinsicName&) const = default;
};

}  // namespace tilewright
