#include "search/measure/reference.h"

#include <algorithm>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "ir/tree.h"
#include "rules/rules.h"

namespace tilewright {
namespace {

/// The last axis of `load` along which neighbouring elements of the block's result differ.
std::optional<size_t> axis_across_threads(const Block& block, const Access& load) {
  if (block.target.indices.empty()) return std::nullopt;
  const auto is_fastest = [&](const Var& var) { return block.target.indices.back().mentions(var); };
  for (size_t axis = load.indices.size(); axis-- > 0;) {
    if (load.indices[axis].mentions(is_fastest)) return axis;
  }
  return std::nullopt;
}

/// Dense and row-major, but for one axis that comes last.
std::vector<int64_t> strides_with_innermost(const std::vector<int64_t>& shape, size_t innermost) {
  std::vector<int64_t> strides(shape.size(), 1);
  int64_t stride = std::max<int64_t>(shape[innermost], 1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == innermost) continue;
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

}  // namespace

Program with_coalesced_inputs(Program program, std::span<const int64_t> sizes) {
  for (const BlockSite& block : blocks_of(program)) {
    if (!block->combine) continue;
    for (const Access& load : loads_of(*block)) {
      Buffer buffer = program.buffer(load.buffer);
      const std::optional<size_t> axis = axis_across_threads(*block, load);
      if (buffer.role != BufferRole::kInput || !axis || *axis + 1 == buffer.shape.size()) continue;
      buffer.strides = strides_with_innermost(shape_of(program, load.buffer, sizes), *axis);
      program.replace(load.buffer, std::move(buffer));
    }
  }
  return program;
}

Candidate make_reference(const Workload& workload, std::span<const int64_t> sizes,
                         const Target& target) {
  Workload::Impl coalesced = workload.impl();
  coalesced.program = with_coalesced_inputs(std::move(coalesced.program), sizes);
  try {
    Candidate reference = make_candidate(reference_schedule(
        Workload(std::make_shared<const Workload::Impl>(std::move(coalesced))), target));
    compile(reference);
    return reference;
  } catch (const ScheduleError& error) {
    // As a ScheduleError, it would be taken for one candidate's fault.
    fail<Error>("cannot build the reference kernel: {}", error.what());
  }
}

}  // namespace tilewright
