// What a front needs of a Kernel beyond the public calls.
#pragma once

#include "ir/plan.h"
#include "search/binaries.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// As `load`, which has Trust::kAnyCode.
Kernel load(const Workload& workload, const Store& store, std::string_view target, Trust trust);

/// That of its largest sizes. It has the tensors and the sizes of every other.
const kir::Plan& plan_of(const Kernel& kernel);

/// Returns once the launches that this thread has queued on the stream have ended.
void wait_for(const Kernel& kernel, void* stream);

}  // namespace tilewright
