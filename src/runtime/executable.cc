#include "runtime/executable.h"

#include "runtime/cpu_runner.h"
#include "runtime/runner.h"

namespace tilewright {

Executable::Executable(kir::Plan plan)
    : plan_(std::move(plan)),
      offsets_(workspace_offsets(plan_)),
      first_prepared_offset_(launch_workspace_bytes(plan_)) {}

void* Executable::address_of(size_t global, const Arguments& arguments) const {
  if (global < arguments.tensors.size()) return arguments.tensors[global];
  const bool is_apart = arguments.part != PlanPart::kWhole && plan_.globals[global].is_constant;
  auto* first = static_cast<std::byte*>(is_apart ? arguments.prepared : arguments.workspace);
  if (first == nullptr) return nullptr;
  return first +
         (offsets_[global - arguments.tensors.size()] - (is_apart ? first_prepared_offset_ : 0));
}

std::unique_ptr<Executable> load_executable(const Target& device, kir::Plan plan,
                                            const Binary& binary) {
  if (device.is_cpu()) return std::make_unique<CpuRunner>(std::move(plan), binary);
  return std::make_unique<Runner>(Context(device.device.value()), std::move(plan), binary);
}

}  // namespace tilewright
