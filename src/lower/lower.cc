#include "lower/lower.h"

#include <algorithm>
#include <array>

#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright {
namespace {

using lowering::Draft;
using lowering::Symbols;

// clang-format off
constexpr std::array kPasses{
    lowering::outline,
    lowering::shrink_buffers,
    lowering::split_roles,
    lowering::bind_threads,
    lowering::assign_owners,
    lowering::overwrite_zeroed_sums,
    lowering::expand_exchanges,
    lowering::skew_ring,
    lowering::build_ring,
    lowering::close_batches,
    lowering::separate_cluster_stages,
    lowering::resolve_hazards,
    lowering::widen_accesses,
    lowering::expand,
};
// clang-format on

void check_loop_modes(const Program& program) {
  walk(program, [&](const Stmt& stmt, const Position& position) {
    const auto* loop = std::get_if<LoopPtr>(&stmt);
    if (loop != nullptr) check_loop_mode(program, {position, *loop});
  });
}

/// The inputs, the outputs, and the global temporaries that a block still writes.
std::vector<BufferId> global_buffers(const Program& program) {
  std::vector<BufferId> ids = program.with_role(BufferRole::kInput);
  for (const BufferId id : program.with_role(BufferRole::kOutput)) ids.push_back(id);
  for (const BlockSite& block : blocks_of(program)) {
    const BufferId id = block->target.buffer;
    const bool is_new = std::ranges::count(ids, id) == 0;
    if (is_new && program.buffer(id).scope == Scope::kGlobal) ids.push_back(id);
  }
  return ids;
}

kir::Global describe_global(const Program& program, BufferId id, Symbols& symbols) {
  const Buffer& buffer = program.buffer(id);
  symbols.allocate(id, buffer, 0);
  kir::Global global{symbols.memory(id), buffer.role};
  for (const Index& extent : buffer.shape) global.shape.push_back(symbols.value(extent));
  for (const Stride& stride : strides_of(buffer)) global.strides.push_back(symbols.value(stride));
  global.alignment = std::max(buffer.alignment, byte_size(buffer.type));
  global.may_alias = buffer.may_alias;
  return global;
}

}  // namespace

kir::Plan lower(const Program& program, const Target& target) {
  check_loop_modes(program);
  kir::Plan plan{target.arch};
  Symbols symbols;
  for (const Var& size : program.sizes)
    plan.sizes.push_back({symbols.variable(size), size.range()});
  for (const BufferId id : global_buffers(program)) {
    plan.globals.push_back(describe_global(program, id, symbols));
  }

  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    Draft draft{program, target, nest, resources_of(program, nest), symbols};
    check_limits(draft.resources, target);
    for (const auto pass : kPasses) pass(draft);
    draft.kernel.name = program.body.size() == 1 ? "kernel" : fmt::format("kernel_{}", nest);
    plan.kernels.push_back(std::move(draft.kernel));
  }
  return plan;
}

}  // namespace tilewright
