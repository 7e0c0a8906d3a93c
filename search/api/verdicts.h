// Verdicts of races between a workload's tuned kernel and a rival, such as a framework's own code.
// They are stored so that another process makes the same choices, and times nothing.
#pragma once

#include <optional>
#include <string>

#include "database/store.h"
#include "ir/target.h"
#include "tilewright/workload.h"

namespace tilewright {

/// Nothing if there is none, or if other kernels serve the workload than when it was stored.
std::optional<Verdict> standing_verdict(const Workload& workload, const Target& target,
                                        const std::string& rival, const Store& store);

/// Stores it as one about the kernels that serve the workload now: its own, or those of a range
/// that it lies in. Throws InputError for a time that is none.
void store_verdict(const Workload& workload, const Target& target, const std::string& rival,
                   Verdict verdict, Store& store);

}  // namespace tilewright
