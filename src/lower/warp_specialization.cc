// Which threads run what: first the warps get their roles, and then the bound loops their threads.

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// A consumer may need this many registers beyond the estimate. If it could then run out, it takes
/// the producer's spare ones with setmaxnreg.
constexpr int64_t kRegisterMargin = 40;
/// So many threads on an SM may each have all the registers that a thread can name.
constexpr int64_t kFewThreads = 256;

/// The nest with only the fills of the pipeline, or with only the rest.
Nodes share_of(const Context& context, bool fills) {
  Nodes nodes = context.body;
  rewrite_nodes(nodes, [&](Node node) -> Nodes {
    bool kept = !node.body.empty();
    if (node.is_leaf()) {
      kept = context.fills_pipeline(node) == fills;
    } else if (const auto* declare = node.as<Declare>()) {
      kept = !fills && !context.is_pipelined(declare->buffer);
    } else if (node.as<kir::Stmt>() != nullptr || node.as<AllReduce>() != nullptr) {
      kept = !fills;
    }
    if (!kept) return {};
    return {std::move(node)};
  });
  return nodes;
}

/// Gives the role the CTA's next warps, whose threads it numbers by `lane`.
void add_role(Context& context, std::string name, int64_t threads, Nodes body, const Var& lane) {
  int64_t first_thread = 0;
  for (const Role& role : context.roles) first_thread += role.threads;
  const Var thread = Var::below("thread", threads);
  // The same variable as the CTA's `warp`, but known to lie within the role.
  const Var warp("warp",
                 {first_thread / kWarpThreads, (first_thread + threads) / kWarpThreads - 1});
  context.symbols.alias(warp, context.warp);
  context.symbols.expand_as(thread, warp * kWarpThreads + lane - first_thread);
  context.roles.push_back({std::move(name), first_thread, threads, thread, std::move(body)});
}

void reallocate_registers(Context& context) {
  const Resources& resources = context.resources;
  context.kernel.resident_ctas = resources.resident_ctas(context.target);
  const RegisterBudget budget = resources.threads.budget(context.kernel.resident_ctas);
  const bool is_tight = resources.registers + kRegisterMargin > budget.at_launch;
  if (!is_tight || budget.consumer <= budget.at_launch) return;
  Nodes& consumers = context.roles.front().body;
  Nodes& producer = context.roles.back().body;
  consumers.insert(consumers.begin(), final_node(kir::SetRegisters{budget.consumer, true}));
  producer.insert(producer.begin(), final_node(kir::SetRegisters{budget.producer, false}));
}

/// Told nothing, ptxas saves registers for a full SM, and so awaits a thread's loads a few at a
/// time. A grid that leaves the SMs almost empty has only those loads to hide their latency.
void free_registers_of_small_grid(Context& context) {
  const Resources& resources = context.resources;
  const int64_t ctas =
      ceil_div(resources.max_workers * resources.cluster, context.target.processors);
  if (resources.pipelines.empty() && ctas * resources.threads.total() <= kFewThreads) {
    context.kernel.resident_ctas = std::max<int64_t>(ctas, 1);
  }
}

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

// Warp specialization. Takes the one nest, and leaves a nest for each role. If the pipeline has a
// producer, the producer gets the loops around the pipeline's fills, and the consumers get
// everything else; if the consumers are short of registers, they take the producer's. Otherwise all
// threads form one role. Nothing orders the roles yet: build_mbarrier_pipeline does. Refuses a
// producer before sm_90.
//
//   for k0 < 4  pipeline(...)               consumers, thread < 256 from warp 0:
//     tma_load(A_shared[...], A[...])         for k0 < 4  pipeline(...)
//     for i1 < 2  on warpgroup                  for i1 < 2  on warpgroup
//       wgmma(Sum[...], ...)          =>          wgmma(Sum[...], ...)
//                                           producer, thread < 128 from warp 8:
//                                             i32 unelected = unelected();
//                                             for issuer < 1  on thread
//                                               for k0 < 4  pipeline(...)
//                                                 tma_load(A_shared[...], A[...])
void specialize_warps(Context& context) {
  const ThreadRoles& threads = context.resources.threads;
  context.warp = Var::below("warp", threads.total() / kWarpThreads);
  context.lane = Var::below("lane", kWarpThreads);
  if (threads.producers == 0) {
    add_role(context, {}, threads.consumers, std::move(context.body), context.lane);
    free_registers_of_small_grid(context);
    return;
  }
  if (!context.target.has_transaction_barriers()) {
    refuse("a producer of its own needs sm_90, not {}", context.target.arch_name());
  }
  Nodes fills = share_of(context, /*fills=*/true);
  // In ping-pong, the producer loads for one warpgroup's tile after the other's.
  for_each_node(fills, [ping_pong = context.resources.ping_pong_loop](Node& node) {
    auto* loop = node.as<For>();
    if (ping_pong && loop != nullptr && loop->var == ping_pong->var) loop->mode = Serial{};
  });
  Var lane = context.lane;
  if (!threads.plain_fills) {
    // Only of an elected thread does ptxas know that it is alone. It wraps any other's TMA
    // instructions in a loop over the lanes, and moves each operand to a uniform register there.
    lane = Var::below("unelected", 2);
    fills = {
        final_node(kir::Let{context.symbols.variable(lane), kir::Expr(kir::Builtin::kUnelected)}),
        {For{Var::below("issuer", 1), 1, Bound{Unit::kThread}}, std::move(fills)}};
  }
  add_role(context, "The consumers.", threads.consumers, share_of(context, /*fills=*/false),
           context.lane);
  add_role(context, "The producer fills the ring.", threads.producers, std::move(fills), lane);
  context.body.clear();
  reallocate_registers(context);
}

// Takes each loop that is bound to warpgroups, warps or threads, and leaves a Team. The loop's
// index becomes digits of `thread`, the thread's number within its role. It refuses nothing.
//
//   for i1 < 2  on warpgroup              teams 2 x 128 threads
//     Sum[64 * i1 + i3, j1] = 0.0   =>      Sum[64 * (thread / 128) + i3, j1] = 0.0
void bind_threads(Context& context) {
  for (Role& role : context.roles) form_teams(role.body, role, role.threads);
}

}  // namespace tilewright::lowering
