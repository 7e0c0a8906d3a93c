#include "lower/lower.h"

#include <algorithm>
#include <array>
#include <span>

#include "analysis/constants.h"
#include "analysis/loop_modes.h"
#include "ir/kernel_print.h"
#include "lower/passes.h"
#include "support/deadline.h"
#include "support/text.h"

namespace tilewright {
namespace {

using lowering::Context;
using lowering::Symbols;

struct Pass {
  std::string_view name;
  void (*run)(Context&);
};

constexpr std::array kGpuPasses{
    Pass{"balance_tiles", lowering::balance_tiles},
    Pass{"find_tf32_buffers", lowering::find_tf32_buffers},
    Pass{"lower_blocks", lowering::lower_blocks},
    Pass{"join_cluster_loops", lowering::join_cluster_loops},
    Pass{"compact_buffers", lowering::compact_buffers},
    Pass{"specialize_warps", lowering::specialize_warps},
    Pass{"bind_threads", lowering::bind_threads},
    Pass{"infer_layouts", lowering::infer_layouts},
    Pass{"elide_zero_init", lowering::elide_zero_init},
    Pass{"confine_masks", lowering::confine_masks},
    Pass{"skip_unit_factors", lowering::skip_unit_factors},
    Pass{"load_registers_ahead", lowering::load_registers_ahead},
    Pass{"overlap_iterations", lowering::overlap_iterations},
    Pass{"exchange_in_cluster", lowering::exchange_in_cluster},
    Pass{"lower_all_reduces", lowering::lower_all_reduces},
    Pass{"lower_stream_k", lowering::lower_stream_k},
    Pass{"build_multistage_pipeline", lowering::build_multistage_pipeline},
    Pass{"build_mbarrier_pipeline", lowering::build_mbarrier_pipeline},
    Pass{"narrow_mmas", lowering::narrow_mmas},
    Pass{"prefetch_first_steps", lowering::prefetch_first_steps},
    Pass{"commit_async_groups", lowering::commit_async_groups},
    Pass{"delay_mma_waits", lowering::delay_mma_waits},
    Pass{"insert_cluster_barriers", lowering::insert_cluster_barriers},
    Pass{"insert_barriers", lowering::insert_barriers},
    Pass{"clip_tma_stores", lowering::clip_tma_stores},
    Pass{"unswitch_loops", lowering::unswitch_loops},
    Pass{"pair_halves", lowering::pair_halves},
    Pass{"vectorize_accesses", lowering::vectorize_accesses},
    Pass{"emit_kernel", lowering::emit_kernel},
};

constexpr std::array kCpuPasses{
    Pass{"lower_blocks", lowering::lower_blocks},
    Pass{"unswitch_loops", lowering::unswitch_loops},
    Pass{"split_vectors", lowering::split_vectors},
    Pass{"place_cpu_buffers", lowering::place_cpu_buffers},
    Pass{"promote_to_registers", lowering::promote_to_registers},
    Pass{"unroll_register_loops", lowering::unroll_register_loops},
    Pass{"emit_cpu_kernel", lowering::emit_cpu_kernel},
};

std::span<const Pass> passes_for(const Target& target) {
  if (target.is_cpu()) return kCpuPasses;
  return kGpuPasses;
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
  global.is_constant = buffer.is_constant;
  if (buffer.role != BufferRole::kTemporary) global.coding = buffer.coding;
  return global;
}

/// Starts a plan with the program's sizes and global tensors.
kir::Plan declare_globals(const Program& program, const Target& target, Symbols& symbols) {
  check_loop_modes(program, target);
  kir::Plan plan{target.arch};
  for (const Var& size : program.sizes)
    plan.sizes.push_back({symbols.variable(size), size.range()});
  for (const BufferId id : global_buffers(program)) {
    plan.globals.push_back(describe_global(program, id, symbols));
  }
  return plan;
}

Context run_passes(const Program& program, const Target& target, size_t nest,
                   const Symbols& symbols, std::span<const Pass> passes) {
  check_deadline();
  Context context{program, target, nest, resources_of(program, nest), symbols};
  if (!target.is_cpu()) check_limits(context.resources, target);
  context.kernel.name = program.body.size() == 1 ? "kernel" : fmt::format("kernel_{}", nest);
  for (const Pass& pass : passes) pass.run(context);
  std::vector<kir::Memory>& globals = context.kernel.globals;
  for (const kir::Memory& table : context.symbols.tables()) {
    if (std::ranges::count(globals, table) == 0) globals.push_back(table);
  }
  return context;
}

/// Steps after `prepare` may have given its nest other work, or the need for a workspace.
void check_preparation(const Context& context, const kir::Plan& plan) {
  const kir::Kernel& kernel = context.kernel;
  std::vector<kir::Memory> used = kernel.globals;
  for (const kir::TensorMap& map : kernel.maps) used.push_back(map->memory);
  for (const kir::Memory& memory : used) {
    const auto global = std::ranges::find(plan.globals, memory, &kir::Global::memory);
    if (global == plan.globals.end() || !global->is_constant) {
      refuse("a nest that prepares constants cannot use {}", memory->name);
    }
  }
  if (context.target.is_cpu() && !kernel.shared.empty()) {
    refuse("a nest that prepares constants has no scratch memory");
  }
}

}  // namespace

kir::Plan lower(const Program& program, const Target& target) {
  Symbols symbols;
  kir::Plan plan = declare_globals(program, target, symbols);
  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    Context context = run_passes(program, target, nest, symbols, passes_for(target));
    context.kernel.prepares = prepares(program, nest);
    if (context.kernel.prepares) check_preparation(context, plan);
    plan.globals.insert(plan.globals.end(), context.workspace.begin(), context.workspace.end());
    if (context.preparation) {
      plan.kernels.emplace_back(std::move(*context.preparation)).name =
          context.kernel.name + "_prepare";
    }
    plan.kernels.push_back(std::move(context.kernel));
  }
  if (target.is_cpu()) lowering::add_scratch(plan);
  return plan;
}

std::vector<std::string_view> lowering_passes(const Target& target) {
  std::vector<std::string_view> names;
  for (const Pass& pass : passes_for(target)) names.push_back(pass.name);
  return names;
}

std::string lowered_after(const Program& program, const Target& target, std::string_view pass) {
  const std::span<const Pass> passes = passes_for(target);
  const auto last = std::ranges::find(passes, pass, &Pass::name);
  if (last == passes.end()) {
    fail<InputError>("{} has no pass '{}'; its passes are, in order: {}", target.arch_name(), pass,
                     join(lowering_passes(target), ", "));
  }
  if (program.body.empty()) {
    fail<InputError>("this workload's kernels are written directly, and go through no pass");
  }
  if (last + 1 == passes.end()) return to_string(lower(program, target));
  Symbols symbols;
  declare_globals(program, target, symbols);
  std::string text;
  for (size_t nest = 0; nest < program.body.size(); ++nest) {
    const Context context = run_passes(program, target, nest, symbols, {passes.begin(), last + 1});
    text += fmt::format("{}# {} after {}\n{}", nest == 0 ? "" : "\n", context.kernel.name, pass,
                        to_string(context));
  }
  return text;
}

}  // namespace tilewright
