// place_cpu_buffers takes local buffers that are indexed like whole tensors, and leaves each access
// with one offset. A register buffer becomes a small array whose rows are whole vectors. A shared
// buffer goes into the scratch memory, with a copy for each thread if it is private to a parallel
// loop. Refuses a register buffer that is too large or that several threads use, a layout that only
// a GPU has, and an instruction whose operand does not lie in consecutive registers.
//
//   register Sum: f32[6, 16]                               register Sum: f32[96]
//   Sum[6 * i0 + i2, 16 * j0 + 8 * j4 + lane] = 0.0   =>   Sum[16 * i2 + 8 * j4 + lane] = 0.0

#include <algorithm>
#include <bit>

#include "analysis/dataflow.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// What does not fit in registers lies on the stack, of which a caller's thread may have little.
constexpr int64_t kMostRegisterBytes = 32768;

struct LocalPlace {
  Layout layout;
  /// Where the copy that an access means starts.
  Index first;
  int64_t elements = 0;
};

bool is_parallel(const LoopPtr& loop) { return std::holds_alternative<Parallel>(loop->mode); }

class CpuPlacer {
 public:
  explicit CpuPlacer(Context& context) : context_(context) {}

  void place_all() {
    for (const Allocation& allocation : context_.resources.allocations) {
      const Buffer& buffer = context_.buffer(allocation.buffer);
      places_[allocation.buffer] = buffer.scope == Scope::kRegister
                                       ? in_registers(buffer, allocation)
                                       : in_scratch(buffer, allocation);
    }
    for_each_node(context_.body, [&](Node& node) {
      rewrite_accesses(node, [&](const Access& access) { return as_offset(access); });
      if (auto* issue = node.as<Issue>()) find_first_registers(*issue);
      if (node.as<For>() == nullptr || !threads_.contains(node.as<For>()->var.id())) return;
      const kir::Variable thread = context_.symbols.variable(threads_.at(node.as<For>()->var.id()));
      node.body.insert(node.body.begin(),
                       final_node(kir::Let{thread, kir::Expr(kir::Builtin::kCta)}));
    });
    for (const auto& [id, place] : places_) allocate(id, place);
  }

 private:
  /// Rows are whole vectors, so that no two accesses overlap in part.
  LocalPlace in_registers(const Buffer& buffer, const Allocation& allocation) const {
    for (const BlockSite& block : users_of(context_.program, allocation.buffer)) {
      if (std::ranges::any_of(block.loops_inside(allocation.loops.back()->id), is_parallel)) {
        refuse("{} passes from one thread to another, so its scope must be shared, not register",
               buffer.name);
      }
    }
    LocalPlace place{.elements = 1};
    for (const Span& span : allocation.region) {
      if (&span == &allocation.region.back()) {
        const auto lanes = std::min<int64_t>(
            context_.target.lanes(), std::bit_ceil(static_cast<std::uint64_t>(span.extent)));
        place.layout.row_padding = round_up(span.extent, lanes) - span.extent;
      }
      place.elements = checked_mul(place.elements, span.extent + place.layout.row_padding);
    }
    if (const int64_t bytes = checked_mul(place.elements, byte_size(buffer.type));
        bytes > kMostRegisterBytes) {
      refuse("{} needs {} bytes of registers, and may have {}", buffer.name, bytes,
             kMostRegisterBytes);
    }
    return place;
  }

  LocalPlace in_scratch(const Buffer& buffer, const Allocation& allocation) {
    if (buffer.scope != Scope::kShared || buffer.layout.swizzle != 0 || buffer.layout.copies != 1) {
      refuse("on a CPU, {} can have no cluster scope, swizzle or copies", buffer.name);
    }
    LocalPlace place{buffer.layout, 0,
                     footprint_of(buffer, allocation).copy_bytes / byte_size(buffer.type)};
    const auto loop = std::ranges::find_if(allocation.loops, is_parallel);
    const int64_t threads =
        loop == allocation.loops.end() ? 1 : threads_sharing((*loop)->extent, context_.target);
    if (threads > 1) {
      const auto [thread, is_new] =
          threads_.try_emplace((*loop)->var.id(), Var::below("thread", threads));
      place.first = thread->second * place.elements;
      place.elements = checked_mul(place.elements, threads);
    }
    return place;
  }

  Access as_offset(Access access) {
    const Allocation* allocation = context_.allocation(access.buffer);
    if (allocation == nullptr) return access;
    access = context_.within_region(std::move(access));
    const LocalPlace& place = places_.at(access.buffer);
    access.indices = {place.first +
                      layout_offset(place.layout, allocation->region, access.indices)};
    int64_t& reach = reaches_[access.buffer];
    reach = std::max(reach, access.indices[0].range().max + 1);
    return access;
  }

  /// An instruction takes consecutive registers, by the first of them.
  void find_first_registers(Issue& issue) const {
    for (size_t i = 0; i < issue.operands.size(); ++i) {
      const auto* fragment = std::get_if<Fragment>(&issue.intrinsic->operands[i]);
      if (fragment == nullptr) continue;
      TileOperand& operand = issue.operands[i];
      Substitution by_register;
      for (size_t axis = 0; axis < operand.coordinates.size(); ++axis) {
        by_register.set(operand.coordinates[axis], fragment->element[axis]);
      }
      Index& offset = operand.access.indices[0];
      offset = Substitution(fragment->thread, 0)(by_register(offset)) - fragment->reg;
      if (fragment->registers() == 1) offset = Substitution(fragment->reg, 0)(offset);
      if (offset.mentions(fragment->reg)) {
        refuse("the elements of {} are not in the consecutive registers that {} needs",
               context_.buffer(operand.access.buffer).name, to_string(issue.intrinsic->name));
      }
    }
  }

  void allocate(BufferId id, const LocalPlace& place) {
    const Buffer& buffer = context_.buffer(id);
    if (buffer.scope == Scope::kShared) {
      context_.symbols.allocate(id, buffer, place.elements);
      context_.place_shared(context_.symbols.memory(id));
      return;
    }
    // A vector of which only the first lanes run may reach past the last element.
    context_.symbols.allocate(
        id, buffer,
        std::clamp(reaches_[id], place.elements, place.elements + context_.target.lanes() - 1));
  }

  Context& context_;
  std::map<BufferId, LocalPlace> places_;
  /// One past the largest offset that an access mentions.
  std::map<BufferId, int64_t> reaches_;
  /// A thread's number, by the variable of its parallel loop.
  std::map<int64_t, Var> threads_;
};

}  // namespace

void place_cpu_buffers(Context& context) {
  CpuPlacer(context).place_all();
  drop_unit_loops(context.body);
}

void add_scratch(kir::Plan& plan) {
  int64_t bytes = 0;
  for (const kir::Kernel& kernel : plan.kernels) bytes = std::max(bytes, kernel.shared_bytes);
  if (bytes == 0) return;
  const kir::Memory scratch = make_array("scratch", DType::kU8, Scope::kGlobal);
  plan.globals.push_back({scratch, BufferRole::kTemporary, {bytes}, {1}});
  for (kir::Kernel& kernel : plan.kernels) {
    if (!kernel.shared.empty()) kernel.globals.push_back(scratch);
  }
}

}  // namespace tilewright::lowering
