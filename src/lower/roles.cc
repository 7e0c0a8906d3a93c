#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// How many registers a consumer may need beyond the estimate, before it asks for the producer's.
constexpr int64_t kRegisterMargin = 40;

/// The nest with only the fills of the ring, or with only the rest.
Nodes share_of(const Draft& draft, bool fills) {
  Nodes nodes = draft.body;
  rewrite_nodes(nodes, [&](Node node) -> Nodes {
    bool kept = !node.body.empty();
    if (node.is_leaf()) {
      kept = draft.fills_ring(node) == fills;
    } else if (const auto* declare = node.as<Declare>()) {
      kept = !fills && !draft.is_in_ring(declare->buffer);
    } else if (node.as<kir::Stmt>() != nullptr || node.as<Exchange>() != nullptr) {
      kept = !fills;
    }
    if (!kept) return {};
    return {std::move(node)};
  });
  return nodes;
}

/// Gives the role the CTA's next warps.
void add_role(Draft& draft, std::string name, int64_t threads, Nodes body) {
  int64_t first_thread = 0;
  for (const Role& role : draft.roles) first_thread += role.threads;
  const Var thread = Var::below("thread", threads);
  // The same variable as the CTA's `warp`, but known to lie within the role.
  const Var warp("warp",
                 {first_thread / kWarpThreads, (first_thread + threads) / kWarpThreads - 1});
  draft.symbols.alias(warp, draft.warp);
  draft.symbols.expand_as(thread, warp * kWarpThreads + draft.lane - first_thread);
  draft.roles.push_back({std::move(name), first_thread, threads, thread, std::move(body)});
}

void trade_registers(Draft& draft) {
  const Resources& resources = draft.resources;
  draft.kernel.resident_ctas = resources.resident_ctas(draft.target);
  const RegisterBudget budget = resources.threads.budget(draft.kernel.resident_ctas);
  const bool is_tight = resources.registers + kRegisterMargin > budget.at_launch;
  if (!is_tight || budget.consumer <= budget.at_launch) return;
  Nodes& consumers = draft.roles.front().body;
  Nodes& producer = draft.roles.back().body;
  consumers.insert(consumers.begin(), final_node(kir::SetRegisters{budget.consumer, true}));
  producer.insert(producer.begin(), final_node(kir::SetRegisters{budget.producer, false}));
}

}  // namespace

void split_roles(Draft& draft) {
  const ThreadRoles& threads = draft.resources.threads;
  draft.warp = Var::below("warp", threads.total() / kWarpThreads);
  draft.lane = Var::below("lane", kWarpThreads);
  if (threads.producers == 0) {
    add_role(draft, {}, threads.consumers, std::move(draft.body));
    return;
  }
  if (!draft.target.has_transaction_barriers()) {
    refuse("a producer of its own needs sm_90, not {}", draft.target.arch_name());
  }
  Nodes fills = share_of(draft, /*fills=*/true);
  // The producer serves the warpgroups that take turns one after the other.
  for_each_node(fills, [turns = draft.resources.turn_loop](Node& node) {
    auto* loop = node.as<For>();
    if (turns && loop != nullptr && loop->var == turns->var) loop->mode = Serial{};
  });
  if (!threads.plain_fills) {
    fills = {{For{Var::below("issuer", 1), 1, Bound{Unit::kThread}}, std::move(fills)}};
  }
  add_role(draft, "The consumers.", threads.consumers, share_of(draft, /*fills=*/false));
  add_role(draft, "The producer fills the ring.", threads.producers, std::move(fills));
  draft.body.clear();
  trade_registers(draft);
}

}  // namespace tilewright::lowering
