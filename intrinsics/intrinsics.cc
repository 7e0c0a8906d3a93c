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
    Family{"cp_async", make_cp_async},
    Family{"dp4a", make_dp4a},
    Family{"ldmatrix_a", make_ldmatrix_a},
    Family{"ldmatrix_b", make_ldmatrix_b},
    Family{"mma", make_mma},
    Family{"stmatrix", make_stmatrix},
    Family{"tma_load", make_tma_load},
    Family{"tma_load_im2col", make_tma_load_im2col},
    Family{"tma_store", make_tma_store},
    Family{"wgmma", make_wgmma},
    Family{"wmma_fill", make_wmma_fill},
    Family{"wmma_load_a", make_wmma_load_a},
    Family{"wmma_load_b", make_wmma_load_b},
    Family{"wmma_mma", make_wmma_mma},
    Family{"wmma_store", make_wmma_store},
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
