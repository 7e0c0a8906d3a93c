// Schedule rules: each turns one block into a family of schedules, by taking named decisions.
#pragma once

#include <string>
#include <vector>

#include "ir/target.h"
#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The words that `--intrinsics` takes: the families that a sum of products may use, and "none".
const std::vector<std::string>& product_families();

/// The rules for a target, in order. If `families` is not empty, a sum of products may use only
/// those. Throws InputError for a word that `product_families` lacks.
std::vector<Rule> default_rules(const Target& target,
                                const std::vector<std::string>& families = {});

/// Runs each rule in turn on every block that no earlier one has scheduled, last block first.
void apply_rules(Schedule& schedule, const std::vector<Rule>& rules);

/// The program with each block bound plainly to threads, ready for lowering: the kernels that every
/// candidate is checked against.
Schedule reference_schedule(const Workload& workload, const Target& target);

}  // namespace tilewright
