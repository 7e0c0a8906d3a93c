#include "search/physics.h"

#include "search/kernel_time.h"

namespace tilewright {

Estimate estimate(const Program& program, const Target& target, std::span<const int64_t> sizes) {
  Estimate total;
  double longest = 0;
  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    KernelProfile kernel{resources_of(program, nest), {}, program.dependent_launch};
    check_limits(kernel.resources, target);
    kernel.work = work_of(program, nest, kernel.resources, target, sizes);
    Estimate own = time_of(kernel, target);
    total.seconds += own.seconds;
    if (own.seconds <= longest) continue;
    longest = own.seconds;
    total.features = std::move(own.features);
  }
  return total;
}

}  // namespace tilewright
