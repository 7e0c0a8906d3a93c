#include "search/measure/worker/machine/machine.h"

#include <algorithm>

#include "search/measure/worker/machine/card.h"
#include "search/measure/worker/machine/host.h"

namespace tilewright::worker {
namespace {

constexpr int64_t kMostCopies = 256;
/// What PyTorch's allocator gives, and so most callers.
constexpr int64_t kCopyAlignment = 512;

}  // namespace

Rotation::Rotation(Machine& machine, const Patterns& patterns, const std::vector<Placement>& inputs,
                   const std::vector<Placement>& outputs) {
  std::vector<Placement> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  int64_t bytes = 1;
  for (const Placement& placement : all) bytes += placement.bytes();
  pointers_.resize(std::min(1 + (machine.rotated_bytes() / bytes), kMostCopies));

  for (size_t i = 0; i < all.size(); ++i) {
    const int64_t pitch = round_up(all[i].bytes(), kCopyAlignment);
    std::byte* next = memory_.emplace_back(machine.device().allocate(pitch * copies())).data();
    std::vector<std::byte*> places;
    for (std::vector<void*>& copy : pointers_) {
      places.push_back(next);
      copy.push_back(next);
      next += pitch;
    }
    if (i < inputs.size()) machine.arrays().repeat(patterns.at(i), all[i], places);
  }
}

std::unique_ptr<Machine> open_machine(std::string_view name) {
  const Target target = resolve_target(name);
  if (target.is_cpu()) return std::make_unique<Host>(target);
  return std::make_unique<Card>(target);
}

}  // namespace tilewright::worker
