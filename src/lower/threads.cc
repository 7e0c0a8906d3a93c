#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// `team` threads run `nodes` together.
void form_teams(Nodes& nodes, const Role& role, int64_t team) {
  for (Node& node : nodes) {
    const auto* bound = node.mode<Bound>();
    if (bound == nullptr || !is_within_cta(bound->unit)) {
      form_teams(node.body, role, team);
      continue;
    }
    const Var var = node.as<For>()->var;
    const int64_t threads = threads_in(bound->unit);
    const int64_t count = *node.as<For>()->extent.as_constant();
    const Index place = role.thread % team / threads;
    // The remainder changes nothing under the guard, but tells the algebra the index's range.
    substitute(node.body, {var, place % var.range().count()});
    node.kind = Team{threads, count, among_first(role.thread % team, count * threads)};
    form_teams(node.body, role, threads);
  }
}

}  // namespace

void bind_threads(Draft& draft) {
  for (Role& role : draft.roles) form_teams(role.body, role, role.threads);
}

}  // namespace tilewright::lowering
