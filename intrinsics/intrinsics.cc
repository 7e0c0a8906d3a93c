#include "intrinsics/intrinsics.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "support/text.h"

namespace tilewright {
namespace {

struct Family {
  std::string_view name;
  Intrinsic (*make)(const IntrinsicName&);
};

constexpr std::array kFamilies{
    Family{"stmatrix", make_stmatrix},
    Family{"tma_load", make_tma_load},
    Family{"tma_store", make_tma_store},
    Family{"wgmma", make_wgmma},
};

}  // namespace

IntrinsicPtr find_intrinsic(const IntrinsicName& name) {
  const auto* family = std::ranges::find(kFamilies, name.family, &Family::name);
  if (family == kFamilies.end()) {
    refuse("there is no intrinsic '{}'; the families are {}", name.family,
           join(kFamilies, ", ", &Family::name));
  }
  // A search asks for the same few records thousands of times.
  static std::mutex mutex;
  static std::map<std::string, IntrinsicPtr> made;
  const std::string key = to_string(name);
  const std::scoped_lock lock(mutex);
  if (!made.contains(key)) made[key] = std::make_shared<const Intrinsic>(family->make(name));
  return made[key];
}

}  // namespace tilewright
