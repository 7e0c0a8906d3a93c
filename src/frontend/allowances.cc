#include "frontend/allowances.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace tilewright {
namespace {

struct Allowance {
  std::string_view name;
  bool Allowances::* flag;
};

constexpr std::array<Allowance, 5> kAllowances{{
    {"tf32", &Allowances::tf32},
    {"f16_sums", &Allowances::f16_sums},
    {"fp8_sums", &Allowances::fp8_sums},
    {"atomics", &Allowances::atomics},
    {"rescale", &Allowances::rescale},
}};

}  // namespace

void grant(Allowances& allowances, std::string_view name) {
  const auto* found = std::ranges::find(kAllowances, name, &Allowance::name);
  if (found == kAllowances.end()) {
    fail<InputError>("unknown allowance '{}'; allow takes {}", name,
                     join(kAllowances, ", ", &Allowance::name));
  }
  allowances.*found->flag = true;
}

std::vector<std::string> names_of(const Allowances& allowances) {
  std::vector<std::string> names;
  for (const auto& [name, flag] : kAllowances) {
    if (allowances.*flag) names.emplace_back(name);
  }
  return names;
}

}  // namespace tilewright
