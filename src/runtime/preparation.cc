#include "runtime/preparation.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "ir/kernel_print.h"
#include "runtime/arguments.h"

namespace tilewright {
namespace {

bool is_read_at_launch(const kir::Plan& plan, const kir::Memory& memory) {
  return std::ranges::any_of(plan.kernels, [&](const kir::Kernel& kernel) {
    const auto maps_it = [&](const kir::TensorMap& map) { return map->memory == memory; };
    return !kernel.prepares && (std::ranges::count(kernel.globals, memory) != 0 ||
                                std::ranges::any_of(kernel.maps, maps_it));
  });
}

/// Equal for two plans only if they prepare the same bytes.
std::string preparation_text(const kir::Plan& plan) {
  kir::Plan own = plan;
  own.sizes.clear();
  std::erase_if(own.globals, [](const kir::Global& global) { return !global.is_constant; });
  for (kir::Global& global : own.globals) global.alignment = 1;
  std::erase_if(own.kernels, [](const kir::Kernel& kernel) { return !kernel.prepares; });
  for (kir::Kernel& kernel : own.kernels) {
    kernel.name.clear();
    kernel.dependent_launch = false;
    std::erase_if(kernel.body, [](const kir::Stmt& stmt) {
      return std::holds_alternative<kir::AwaitPreviousKernel>(stmt.kind);
    });
  }
  return to_string(own);
}

}  // namespace

PreparedLayout::PreparedLayout(std::span<const kir::Plan* const> plans)
    : copies(tensors_of(*plans.front()).size()) {
  const auto take = [&](int64_t more) {
    return std::exchange(bytes, round_up(checked_add(bytes, more), kWorkspaceAlignment));
  };
  for (const kir::Plan* plan : plans) {
    for (size_t i = 0; i < copies.size(); ++i) {
      const kir::Global& global = plan->globals[i];
      if (copies[i] || !global.is_constant || !is_read_at_launch(*plan, global.memory)) continue;
      const int64_t length = largest_bytes(*plan, global);
      copies[i] = {take(length), length};
    }
  }
  std::map<std::string, int64_t> offsets;
  for (const kir::Plan* plan : plans) {
    Region& region = regions.emplace_back();
    const int64_t length = workspace_bytes(*plan) - launch_workspace_bytes(*plan);
    if (length == 0) continue;
    const auto [entry, is_new] = offsets.try_emplace(preparation_text(*plan));
    if (is_new) entry->second = take(length);
    region = {entry->second, is_new};
  }
}

}  // namespace tilewright
