#include "intrinsics/intrinsics.h"

#include <map>
#include <mutex>
#include <utility>

#include "support/text.h"

namespace tilewright {
namespace {

struct FamilyTable {
  std::mutex mutex;
  std::map<std::string, IntrinsicFamily, std::less<>> families{
      {"cp_async", make_cp_async},
      {"dp4a", make_dp4a},
      {"ldmatrix_a", make_ldmatrix_a},
      {"ldmatrix_b", make_ldmatrix_b},
      {"mma", make_mma},
      {"st_async", make_st_async},
      {"stmatrix", make_stmatrix},
      {"tma_load", make_tma_load},
      {"tma_load_im2col", make_tma_load_im2col},
      {"tma_store", make_tma_store},
      {"transpose", make_transpose},
      {"vnni", make_vnni},
      {"wgmma", make_wgmma},
      {"wgmma_rs", make_wgmma_rs},
      {"wmma_fill", make_wmma_fill},
      {"wmma_load_a", make_wmma_load_a},
      {"wmma_load_b", make_wmma_load_b},
      {"wmma_mma", make_wmma_mma},
      {"wmma_store", make_wmma_store},
  };
  /// A search asks for the same few records thousands of times.
  std::map<std::string, IntrinsicPtr> made;
};

FamilyTable& family_table() {
  static FamilyTable table;
  return table;
}

}  // namespace

IntrinsicPtr find_intrinsic(const IntrinsicName& name) {
  FamilyTable& table = family_table();
  const std::string key = to_string(name);
  std::unique_lock lock(table.mutex);
  if (const auto found = table.made.find(key); found != table.made.end()) return found->second;
  const auto family = table.families.find(name.family);
  if (family == table.families.end()) {
    refuse("there is no intrinsic '{}'; the families are {}", name.family,
           join(table.families, ", ", [](const auto& entry) { return entry.first; }));
  }
  // A family may be a user's, and look up others.
  lock.unlock();
  auto record = std::make_shared<const Intrinsic>(family->second(name));
  lock.lock();
  return table.made.try_emplace(key, std::move(record)).first->second;
}

void add_intrinsic_family(const std::string& name, IntrinsicFamily make) {
  const std::scoped_lock lock(family_table().mutex);
  auto& families = family_table().families;
  if (families.contains(name)) fail<InputError>("the intrinsic family '{}' exists already", name);
  families[name] = std::move(make);
}

bool has_intrinsic_family(std::string_view name) {
  const std::scoped_lock lock(family_table().mutex);
  return family_table().families.contains(name);
}

}  // namespace tilewright
