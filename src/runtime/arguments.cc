#include "runtime/arguments.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "support/text.h"

namespace tilewright {
namespace {

Interval bounds_of(kir::IntOp op, Interval a, Interval b) {
  if (op == kir::IntOp::kMod) return {0, std::min(a.max, b.max - 1)};
  if (op == kir::IntOp::kLess || op == kir::IntOp::kEqual || op == kir::IntOp::kAnd) return {0, 1};
  if (op == kir::IntOp::kXor) return {0, a.max + b.max};
  if (op == kir::IntOp::kDiv) {
    a.min = std::max<int64_t>(a.min, 0);
    b.min = std::max<int64_t>(b.min, 1);
  }
  // The others are monotonic in each operand.
  const auto [least, most] =
      std::minmax({kir::apply(op, a.min, b.min), kir::apply(op, a.min, b.max),
                   kir::apply(op, a.max, b.min), kir::apply(op, a.max, b.max)});
  return {least, most};
}

/// Holds every value that an expression takes within the ranges of the sizes. The ends of those
/// ranges alone would not do: an extent may be `M % 8`.
Interval bounds_of(const kir::Plan& plan, const kir::Expr& expr) {
  if (const std::optional<int64_t> constant = expr.as_int()) return {*constant, *constant};
  if (const auto* variable = expr.as<kir::Variable>()) {
    const auto size = std::ranges::find(plan.sizes, *variable, &kir::Size::variable);
    ensure(size != plan.sizes.end(), "a plan's expressions mention only its sizes");
    return size->range;
  }
  const auto* arithmetic = expr.as<kir::Arithmetic>();
  ensure(arithmetic != nullptr, "a plan's expressions are arithmetic");
  const Interval first = bounds_of(plan, arithmetic->operands[0]);
  if (arithmetic->op == kir::IntOp::kResize) return first;
  return bounds_of(arithmetic->op, first, bounds_of(plan, arithmetic->operands[1]));
}

bool is_temporary(const kir::Global& global) { return global.role == BufferRole::kTemporary; }

bool is_aligned(const void* pointer, int64_t bytes) {
  return std::bit_cast<std::uintptr_t>(pointer) % bytes == 0;
}

[[noreturn]] void refuse_pointer(const kir::Global& global, const void* pointer) {
  const std::string& name = global.memory->name;
  if (pointer == nullptr) fail<InputError>("the pointer to '{}' is null", name);
  fail<InputError>("this kernel needs '{}' at a multiple of {} bytes, but it is at {}", name,
                   alignment_of(global), pointer);
}

[[noreturn]] void refuse_workspace(int64_t bytes, const void* workspace) {
  if (workspace == nullptr) {
    fail<InputError>("this kernel needs a workspace of {} bytes", bytes);
  }
  fail<InputError>("the workspace must be at a multiple of {} bytes, but it is at {}",
                   kWorkspaceAlignment, workspace);
}

}  // namespace

int64_t largest_bytes(const kir::Plan& plan, const kir::Global& global) {
  int64_t span = 1;
  for (size_t axis = 0; axis < global.shape.size(); ++axis) {
    const int64_t extent = bounds_of(plan, global.shape[axis]).max;
    if (extent <= 0) return 0;
    span = checked_add(span, checked_mul(extent - 1, bounds_of(plan, global.strides[axis]).max));
  }
  return checked_mul(span, byte_size(global.memory->type));
}

std::vector<int64_t> workspace_offsets(const kir::Plan& plan) {
  const auto temporaries = std::span(plan.globals).subspan(tensors_of(plan).size());
  std::vector<int64_t> offsets(temporaries.size() + 1);
  int64_t& end = offsets.back();
  for (const bool prepared : {false, true}) {
    for (size_t i = 0; i < temporaries.size(); ++i) {
      if (temporaries[i].is_constant != prepared) continue;
      offsets[i] = end;
      end = round_up(checked_add(end, largest_bytes(plan, temporaries[i])), kWorkspaceAlignment);
    }
  }
  return offsets;
}

int64_t launch_workspace_bytes(const kir::Plan& plan) {
  const auto temporaries = std::span(plan.globals).subspan(tensors_of(plan).size());
  const auto first_prepared = std::ranges::find_if(temporaries, &kir::Global::is_constant);
  return workspace_offsets(plan).at(first_prepared - temporaries.begin());
}

int64_t workspace_bytes(const kir::Plan& plan) { return workspace_offsets(plan).back(); }

void check_sizes(const kir::Plan& plan, std::span<const int64_t> sizes) {
  if (sizes.size() != plan.sizes.size()) {
    const auto name = [](const kir::Size& size) { return size.variable->name; };
    fail<InputError>("expected {} sizes ({}), but got {}", plan.sizes.size(),
                     plan.sizes.empty() ? "all are fixed" : join(plan.sizes, ", ", name),
                     sizes.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [variable, range] = plan.sizes[i];
    if (sizes[i] < range.min || sizes[i] > range.max) {
      fail<InputError>("size {} is {}, outside its range {}..{}", variable->name, sizes[i],
                       range.min, range.max);
    }
  }
}

std::span<const kir::Global> tensors_of(const kir::Plan& plan) {
  return {plan.globals.begin(), std::ranges::find_if(plan.globals, is_temporary)};
}

int64_t alignment_of(const kir::Global& global) {
  return std::max(global.alignment, byte_size(global.memory->type));
}

void check_tensor_count(const kir::Plan& plan, size_t count) {
  const std::span<const kir::Global> tensors = tensors_of(plan);
  if (count == tensors.size()) return;
  const auto name = [](const kir::Global& global) { return global.memory->name; };
  fail<InputError>("expected {} tensors ({}), but got {}", tensors.size(),
                   join(tensors, ", ", name), count);
}

void check_arguments(const kir::Plan& plan, const Arguments& arguments) {
  check_tensor_count(plan, arguments.tensors.size());
  check_sizes(plan, arguments.sizes);
  for (size_t i = 0; i < plan.globals.size(); ++i) {
    const kir::Global& global = plan.globals[i];
    const bool is_tensor = i < arguments.tensors.size();
    // Whoever lays out the prepared memory answers for what lies in it.
    const bool is_callers = arguments.part == PlanPart::kPrepare ? is_tensor && global.is_constant
                                                                 : !global.is_constant;
    if (arguments.part != PlanPart::kWhole && !is_callers) continue;
    const void* pointer = is_tensor ? arguments.tensors[i] : arguments.workspace;
    const int64_t alignment = is_tensor ? alignment_of(global) : kWorkspaceAlignment;
    // Any pointer will do for what is empty, but that takes longer to tell.
    if (pointer != nullptr && is_aligned(pointer, alignment)) continue;
    if (plan.span(global, arguments.sizes) == 0) continue;
    if (is_tensor) refuse_pointer(global, pointer);
    refuse_workspace(
        arguments.part == PlanPart::kWhole ? workspace_bytes(plan) : launch_workspace_bytes(plan),
        pointer);
  }
}

}  // namespace tilewright
