#include "ir/intrinsic.h"

#include "support/text.h"

namespace tilewright {

std::string to_string(const IntrinsicName& name) {
  std::vector<std::string> parameters;
  parameters.reserve(name.types.size() + name.sizes.size());
  for (const DType type : name.types) parameters.emplace_back(to_string(type));
  for (const int64_t size : name.sizes) parameters.push_back(std::to_string(size));
  if (parameters.empty()) return name.family;
  return fmt::format("{}<{}>", name.family, join(parameters, ", "));
}

}  // namespace tilewright
