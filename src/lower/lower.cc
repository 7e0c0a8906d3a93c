#include "lower/lower.h"

#include <algorithm>
#include <array>

#include "analysis/loop_modes.h"
#include "lower/cpu_passes.h"
#include "lower/passes.h"
#include "support/deadline.h"

namespace tilewright {
namespace {

using lowering::Draft;
using lowering::Symbols;

// clang-format off
constexpr std::array kGpuPasses{
    lowering::balance_tiles,
    lowering::find_tf32_buffers,
    lowering::outline,
    lowering::shrink_buffers,
    lowering::split_roles,
    lowering::bind_threads,
    lowering::assign_owners,
    lowering::overwrite_zeroed_sums,
    lowering::expand_exchanges,
    lowering::stream_tiles,
    lowering::skew_ring,
    lowering::build_ring,
    lowering::narrow_mmas,
    lowering::prefetch_first_steps,
    lowering::close_batches,
    lowering::separate_cluster_stages,
    lowering::resolve_hazards,
    lowering::cut_stores,
    lowering::widen_accesses,
    lowering::expand,
};

constexpr std::array kCpuPasses{
    lowering::outline,
    lowering::cut_vectors,
    lowering::place_cpu_buffers,
    lowering::unroll_register_loops,
    lowering::expand_for_cpu,
};
// clang-format on

void run_passes(Draft& draft) {
  if (draft.target.is_cpu()) {
    for (const auto pass : kCpuPasses) pass(draft);
    return;
  }
  check_limits(draft.resources, draft.target);
  for (const auto pass : kGpuPasses) pass(draft);
}

void check_target_has_mode(const Loop& loop, const Target& target) {
  const LoopMode& mode = loop.mode;
  const bool is_plain = std::holds_alternative<Serial>(mode) ||
                        std::holds_alternative<Unrolled>(mode) ||
                        std::holds_alternative<Vectorized>(mode);
  if (is_plain || std::holds_alternative<Parallel>(mode) == target.is_cpu()) return;
  refuse("loop {} has a mode that only a {} has, and the target is {}", loop.var.name(),
         target.is_cpu() ? "GPU" : "CPU", target.arch_name());
}

void check_loop_modes(const Program& program, const Target& target) {
  walk(program, [&](const Stmt& stmt, const Position& position) {
    const auto* loop = std::get_if<LoopPtr>(&stmt);
    if (loop == nullptr) return;
    check_target_has_mode(**loop, target);
    check_loop_mode(program, {position, *loop});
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
  check_loop_modes(program, target);
  kir::Plan plan{target.arch};
  Symbols symbols;
  for (const Var& size : program.sizes)
    plan.sizes.push_back({symbols.variable(size), size.range()});
  for (const BufferId id : global_buffers(program)) {
    plan.globals.push_back(describe_global(program, id, symbols));
  }

  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    check_deadline();
    Draft draft{program, target, nest, resources_of(program, nest), symbols};
    run_passes(draft);
    draft.kernel.name = program.body.size() == 1 ? "kernel" : fmt::format("kernel_{}", nest);
    plan.globals.insert(plan.globals.end(), draft.workspace.begin(), draft.workspace.end());
    if (draft.preparation) {
      plan.kernels.emplace_back(std::move(*draft.preparation)).name =
          draft.kernel.name + "_prepare";
    }
    plan.kernels.push_back(std::move(draft.kernel));
  }
  if (target.is_cpu()) lowering::add_scratch(plan);
  return plan;
}

}  // namespace tilewright
