// unswitch_loops takes each perfect nest around an assignment or an instruction that has cases
// (analysis/cases.h), and tests outside it the seams that none of its iterations cross. Each copy
// of the nest then has only its own loads, with no select. It refuses nothing.
//
//   for x < 8  vectorized                                one of
//     Y[8 * t + x] = select(8 * t + x < 64,       =>       if t < 8
//         A[8 * t + x] where ..., B[...] where ...)          for x < 8  vectorized
//                                                              Y[8 * t + x] = A[8 * t + x]
//                                                          if 7 < t ...

#include <algorithm>

#include "analysis/cases.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool is_sequential_loop(const Node& node) {
  return has_mode<Serial>(node) || has_mode<Unrolled>(node) || has_mode<Vectorized>(node);
}

/// What the perfect nest that starts at `nest` holds. Adds the indices of its loops to `indices`.
Node& core_of(Node& nest, std::vector<Var>& indices) {
  const bool is_loop = is_sequential_loop(nest);
  const bool is_branch = nest.as<When>() != nullptr && !has_cases(nest);
  if (nest.body.size() != 1 || !(is_loop || is_branch)) return nest;
  if (is_loop) indices.push_back(nest.as<For>()->var);
  return core_of(nest.body[0], indices);
}

/// The core as branches whose guards do not move with the loops; none if it has no such form.
Nodes steady_cases(const Node& core, const std::vector<Var>& indices) {
  const auto moves = [&](const Var& var) { return std::ranges::count(indices, var) != 0; };
  Nodes cases;
  if (const auto* assign = core.as<Assign>()) {
    const auto is_steady = [&](const Index& seam) { return !coarsened(seam).mentions(moves); };
    for (const auto& [guard, value] : cases_of(assign->value, is_steady)) {
      cases.push_back({When{guard}, {{Assign{assign->guard, assign->target, value}}}});
    }
  } else if (has_cases(core)) {
    cases = core.body;
  }
  for (Node& each : cases) {
    auto* branch = each.as<When>();
    if (branch == nullptr || each.body.size() != 1) return {};
    branch->guard = coarsened(branch->guard);
    if (branch->guard.mentions(moves)) return {};
  }
  return cases.size() > 1 ? cases : Nodes();
}

void unswitch(Node& node) {
  if (!is_sequential_loop(node) || node.body.size() != 1) return;
  std::vector<Var> indices;
  Node& core = core_of(node, indices);
  Nodes cases = steady_cases(core, indices);
  if (cases.empty()) return;
  for (Node& each : cases) {
    core = std::move(each.body[0]);
    each.body = {node};
  }
  node = {When{.has_cases = true}, std::move(cases)};
}

}  // namespace

void unswitch_loops(Context& context) {
  for_each_node(context.body, unswitch);
  for (Role& role : context.roles) for_each_node(role.body, unswitch);
}

}  // namespace tilewright::lowering
