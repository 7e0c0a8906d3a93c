#include "lower/calls.h"
#include "lower/passes.h"
#include "lower/tile_scheduler.h"

namespace tilewright::lowering {
namespace {

class Emitter {
 public:
  explicit Emitter(Context& context) : context_(context), symbols_(context.symbols) {}

  kir::Body body(const Nodes& nodes) {
    kir::Body expanded;
    for (const Node& node : nodes) {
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
    kir::For emitted = counted_loop(symbols_.variable(loop.var), 0, symbols_.value(loop.extent), 1,
                                    std::move(inner));
    emitted.unrolled = has_mode<Unrolled>(node);
    return {{std::move(emitted)}};
  }

  kir::Body emit(const When& branch, const Node& node) {
    return only_if(symbols_.condition(branch.guard), body(node.body));
  }

  kir::Body emit(const Team& team, const Node& node) { return emit(When{team.guard}, node); }

  kir::Body emit(const Assign& assign, const Node& /*node*/) {
    return only_if(symbols_.condition(assign.guard),
                   {{kir::Store{address(assign.target), value(assign.value)}}});
  }

  kir::Body emit(const Move& move, const Node& /*node*/) {
    return {{kir::Move{address(move.to), address(move.from), move.count}}};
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

  kir::Address address(const Access& access) {
    const Buffer& buffer = context_.buffer(access.buffer);
    if (buffer.scope == Scope::kGlobal) return context_.global_address(access);
    kir::Address local{symbols_.memory(access.buffer), local_offset(buffer, access.indices[0])};
    if (access.indices.size() > 1) local.rank = symbols_.value(access.indices[1]);
    return local;
  }

  kir::Expr local_offset(const Buffer& buffer, const Index& offset) {
    const int64_t swizzle = buffer.layout.swizzle;
    if (swizzle == 0) return symbols_.value(offset);
    // Whole periods of the swizzle can be added after it.
    const int64_t pattern = swizzle_period(swizzle) / byte_size(buffer.type);
    return symbols_.value(offset / pattern * pattern) +
           kir::swizzled(symbols_.value(offset % pattern), buffer.type, swizzle);
  }

  kir::Expr value(const Expr& expr) {
    return symbols_.value(expr, [this](const Access& access) { return address(access); });
  }

  Context& context_;
  Symbols& symbols_;
};

/// Branches on the warp, which the compiler knows to be the same in all its lanes.
kir::Body emit_roles(Context& context) {
  kir::Body all;
  for (auto role = context.roles.rbegin(); role != context.roles.rend(); ++role) {
    kir::Body own = Emitter(context).body(role->body);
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
  if (context.setup_barrier) body.push_back({*context.setup_barrier});
  // Roles wait by themselves if one of them prefetches.
  if (kernel.dependent_launch && context.resources.prefetched_steps() == 0) {
    body.push_back({kir::AwaitPreviousKernel{}});
  }
  extend(body, std::move(roles));
  // Not a relaxed one: an arrival could then still be on its way to a CTA that has ended.
  if (context.outlives_cluster) body.push_back({kir::Barrier{kir::Barrier::Kind::kCluster}});
}

}  // namespace tilewright::lowering
