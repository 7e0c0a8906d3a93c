// A kernel's statements as instructions for a warp, and running them.
#pragma once

#include <string_view>
#include <vector>

#include "simulate/expressions.h"
#include "simulate/machine.h"

namespace tilewright::simulator {

/// A kernel's body as a flat list, so that a warp can stop anywhere and go on later. The body must
/// outlive it.
std::vector<Instruction> flatten(const kir::Body& body, Symbols& symbols);

// ---- call.cc ----

/// Runs an intrinsic by its meaning: gathers the operands, evaluates, and scatters the result.
Instruction prepare(const kir::Call& call, Symbols& symbols);

// ---- communicate.cc: threads pass values to each other without waiting ----

Instruction prepare(const kir::Shuffle& shuffle, Symbols& symbols);
Instruction prepare(const kir::Vote& vote, Symbols& symbols);
Instruction prepare(const kir::Atomic& atomic, Symbols& symbols);

// ---- synchronise.cc: threads wait for each other and for asynchronous work ----

Instruction prepare(const kir::Barrier& barrier, const Symbols& symbols);
Instruction prepare(const kir::Fence& fence, const Symbols& symbols);
Instruction prepare(const kir::Commit& commit, const Symbols& symbols);
Instruction prepare(const kir::Wait& wait, const Symbols& symbols);
Instruction prepare(const kir::MbarrierInit& init, const Symbols& symbols);
Instruction prepare(const kir::MbarrierArrive& arrive, const Symbols& symbols);
Instruction prepare(const kir::MbarrierWait& wait, const Symbols& symbols);
Instruction prepare(const kir::SetRegisters& set, const Symbols& symbols);

/// Parks the warp until its whole warpgroup has come for the same statement. The last to come gets
/// all four warps in order, and the others none. They learn of each other's waits at mbarriers,
/// but no access is ordered.
std::vector<Warp*> gather_warpgroup(Warp& warp, const void* statement, const std::string& what);

/// The mbarrier at that element in a CTA. Reports a fault if there is none.
Mbarrier& mbarrier_at(Cta& cta, const Array& array, int64_t offset);

/// Reports a fault if the CTA's warpgroups have asked for more registers than it has.
void require_registers_suffice(const Cta& cta);

// ---- launch.cc ----

/// Runs every cluster of a kernel to its end.
void run_kernel(Launch& launch);

}  // namespace tilewright::simulator
