#include "search/physics.h"

#include "search/kernel_time.h"

namespace tilewright {

Estimate estimate(const Program& program, const Target& target, std::span<const int64_t> sizes) {
  return time_of(profiles_of(program, target, sizes), target);
}

}  // namespace tilewright
