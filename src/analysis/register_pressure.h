// How many registers a thread needs at once for a kernel's register buffers.
#pragma once

#include "analysis/resources.h"

namespace tilewright {

/// `resources` has its threads, pipelines and allocations. A kernel with a pipeline runs in phases,
/// whose buffers share registers. In any other, the compiler interleaves the blocks, so all count.
int64_t registers_in_use(const Program& program, size_t nest, const Resources& resources);

}  // namespace tilewright
