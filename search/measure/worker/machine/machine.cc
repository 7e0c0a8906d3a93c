#include "search/measure/worker/machine/machine.h"

#include "search/measure/worker/machine/card.h"
#include "search/measure/worker/machine/host.h"

namespace tilewright::worker {

std::unique_ptr<Machine> open_machine(std::string_view name) {
  const Target target = resolve_target(name);
  if (target.is_cpu()) return std::make_unique<Host>(target);
  return std::make_unique<Card>(target);
}

}  // namespace tilewright::worker
