// emit_kernel takes the roles' nests, and writes the kernel IR and its launch. Indices become
// integer arithmetic with swizzles applied, teams become branches, distributed loops become the
// tile scheduler's loop (tile_scheduler.h), and instructions get their addresses and tensor maps
// (calls.h). Refuses a dependent launch before sm_90, a tensor map of a buffer that is not known to
// be aligned, and an operand whose layout its instruction cannot take.
//
//   for i00 < 4  on grid                         i32 warp = warp();
//     teams 256 x 1 threads                      i32 lane = lane();
//       move 4 to X_vector[0]              =>    i32 i00 = cta();
//           from X[1024 * i00 + 4 * thread]      move 4 to X_vector[0]
//                                                    from X[1024 * i00 + 128 * warp + 4 * lane];

#include "lower/calls.h"
#include "lower/held_lookups.h"
#include "lower/passes.h"
#include "lower/tile_scheduler.h"

namespace tilewright::lowering {
namespace {

class Emitter {
 public:
  Emitter(Context& context, const Role& role)
      : context_(context), symbols_(context.symbols), is_producer_(role.first_thread != 0) {}

  kir::Body body(const Nodes& nodes) {
    kir::Body expanded;
    HeldLookups held(symbols_);
    for (const Node& node : nodes) {
      extend(expanded, held.load_before({&node, std::to_address(nodes.end())}));
      extend(expanded, std::visit([&](const auto& kind) { return emit(kind, node); }, node.kind));
    }
    return expanded;
  }

 private:
  kir::Body emit(const For& loop, const Node& node) {
    kir::Body inner = body(node.body);
    if (node.mode<Bound>() != nullptr) return inner;
    if (node.mode<Distributed>() != nullptr) {
      if (loop.var != context_.resources.grid_loops.front()->var) return inner;
      return {for_each_scheduled_tile(context_, std::move(inner))};
    }
    kir::Body all;
    const kir::Expr end = loop.end ? loaded_once(loop.end, all) : symbols_.value(loop.extent);
    kir::For emitted = counted_loop(symbols_.variable(loop.var), loop.begin ? loop.begin : 0, end,
                                    1, std::move(inner));
    emitted.unrolled = has_mode<Unrolled>(node);
    // Copies of a producer's steps gain nothing, and each is fetched from memory when it first
    // runs.
    emitted.stays_rolled = is_producer_ && !emitted.unrolled && any_node(node, has_mode<Pipelined>);
    all.push_back({std::move(emitted)});
    return all;
  }

  kir::Body emit(const When& branch, const Node& node) {
    return only_if(symbols_.condition(branch.guard), body(node.body));
  }

  kir::Body emit(const Team& team, const Node& node) { return emit(When{team.guard}, node); }

  kir::Body emit(const Assign& assign, const Node& /*node*/) {
    return only_if(symbols_.condition(assign.guard),
                   {{kir::Store{context_.address(assign.target), value(assign.value)}}});
  }

  kir::Body emit(const Move& move, const Node& /*node*/) {
    return {{kir::Move{context_.address(move.to), context_.address(move.from), move.count}}};
  }

  kir::Body emit(const Issue& issue, const Node& /*node*/) {
    return {{make_call(context_, issue)}};
  }

  kir::Body emit(const Declare& declare, const Node& /*node*/) {
    return context_.declaration(declare.buffer);
  }

  static kir::Body emit(const AllReduce& /*all_reduce*/, const Node& /*node*/) {
    bug("all-reduces have been lowered");
  }

  static kir::Body emit(const kir::Stmt& statement, const Node& /*node*/) { return {statement}; }

  kir::Expr value(const Expr& expr) {
    return symbols_.value(expr, [this](const Access& access) { return context_.address(access); });
  }

  Context& context_;
  Symbols& symbols_;
  bool is_producer_;
};

/// Branches between the roles on the warp's number, which the compiler knows to be uniform.
kir::Body emit_roles(Context& context) {
  kir::Body all;
  for (auto role = context.roles.rbegin(); role != context.roles.rend(); ++role) {
    kir::Body own = Emitter(context, *role).body(role->body);
    if (!role->name.empty()) own.insert(own.begin(), {kir::Comment{role->name}});
    if (role != context.roles.rbegin()) {
      const int64_t end = (role->first_thread + role->threads) / kWarpThreads;
      own = {{kir::If{kir::less(context.symbols.value(context.warp), end), std::move(own),
                      std::move(all)}}};
    }
    all = std::move(own);
  }
  return all;
}

}  // namespace

void emit_kernel(Context& context) {
  Symbols& symbols = context.symbols;
  kir::Kernel& kernel = context.kernel;
  kernel.ctas = symbols.on_host(cta_count(context));
  kernel.cluster = context.resources.cluster;
  kernel.threads = context.resources.threads.total();
  kernel.dependent_launch = context.program.dependent_launch;
  if (kernel.dependent_launch && !context.target.has_dependent_launch()) {
    refuse("a dependent launch needs sm_90 or later, not {}", context.target.arch_name());
  }
  kir::Body roles = emit_roles(context);

  kir::Body& body = kernel.body;
  body.push_back({kir::Let{symbols.variable(context.warp), kir::Expr(kir::Builtin::kWarp)}});
  body.push_back({kir::Let{symbols.variable(context.lane), kir::Expr(kir::Builtin::kLane)}});
  extend(body, place_in_grid(context));
  extend(body, std::move(context.entry));

  kir::Body setup;
  for (const kir::TensorMap& map : kernel.maps) setup.push_back({kir::PrefetchTensorMap{map}});
  extend(setup, std::move(context.setup));
  if (!setup.empty()) {
    const Guard is_first = among_first(context.warp * kWarpThreads + context.lane, 1);
    extend(body, only_if(symbols.condition(is_first), std::move(setup)));
  }
  if (context.setup_stores && context.setup_barrier.value().relaxed) {
    body.push_back({kir::Barrier{kir::Barrier::Kind::kCta}});
  }
  if (context.setup_barrier) body.push_back({*context.setup_barrier});
  // If the producer prefetches, prefetch_first_steps has put this wait into each role.
  if (kernel.dependent_launch && context.resources.prefetched_steps() == 0) {
    body.push_back({kir::AwaitPreviousKernel{}});
  }
  extend(body, std::move(roles));
  if (context.exit_barrier) body.push_back({*context.exit_barrier});
}

}  // namespace tilewright::lowering
