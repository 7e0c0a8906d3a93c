#include "lower/calls.h"
#include "lower/grid.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

class Expander {
 public:
  explicit Expander(Draft& draft) : draft_(draft), symbols_(draft.symbols) {}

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
      if (loop.var != draft_.resources.grid_loops.front()->var) return inner;
      return {for_each_dealt_tile(draft_, std::move(inner))};
    }
    const kir::Variable index = symbols_.variable(loop.var);
    const auto like_index = [&](const kir::Expr& value) { return kir::resize(index->type, value); };
    return {{kir::For{index, like_index(0), like_index(symbols_.value(loop.extent)), like_index(1),
                      node.mode<Unrolled>() != nullptr, std::move(inner)}}};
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

  kir::Body emit(const Issue& issue, const Node& /*node*/) { return {{make_call(draft_, issue)}}; }

  kir::Body emit(const Declare& declare, const Node& /*node*/) {
    if (draft_.buffer(declare.buffer).scope != Scope::kRegister) return {};
    return {{kir::Declare{symbols_.memory(declare.buffer)}}};
  }

  static kir::Body emit(const Exchange& /*exchange*/, const Node& /*node*/) {
    bug("exchanges have been expanded");
  }

  static kir::Body emit(const kir::Stmt& statement, const Node& /*node*/) { return {statement}; }

  kir::Address address(const Access& access) {
    const Buffer& buffer = draft_.buffer(access.buffer);
    if (buffer.scope == Scope::kGlobal) return draft_.global_address(access);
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

  Draft& draft_;
  Symbols& symbols_;
};

/// Branches on the warp, which the compiler knows to be the same in all its lanes.
kir::Body expand_roles(Draft& draft) {
  kir::Body all;
  for (auto role = draft.roles.rbegin(); role != draft.roles.rend(); ++role) {
    kir::Body own = Expander(draft).body(role->body);
    if (!role->name.empty()) own.insert(own.begin(), {kir::Comment{role->name}});
    if (role != draft.roles.rbegin()) {
      const int64_t end = (role->first_thread + role->threads) / kWarpThreads;
      own = {{kir::If{kir::less(draft.symbols.value(draft.warp), end), std::move(own),
                      std::move(all)}}};
    }
    all = std::move(own);
  }
  return all;
}

}  // namespace

void expand(Draft& draft) {
  Symbols& symbols = draft.symbols;
  kir::Kernel& kernel = draft.kernel;
  kernel.ctas = symbols.on_host(cta_count(draft));
  kernel.cluster = draft.resources.cluster;
  kernel.threads = draft.resources.threads.total();
  kernel.dependent_launch = draft.program.dependent_launch;
  if (kernel.dependent_launch && !draft.target.has_dependent_launch()) {
    refuse("a dependent launch needs sm_90 or later, not {}", draft.target.arch_name());
  }
  kir::Body roles = expand_roles(draft);

  kir::Body& body = kernel.body;
  body.push_back({kir::Let{symbols.variable(draft.warp), kir::Expr(kir::Builtin::kWarp)}});
  body.push_back({kir::Let{symbols.variable(draft.lane), kir::Expr(kir::Builtin::kLane)}});
  extend(body, place_in_grid(draft));
  extend(body, std::move(draft.entry));

  kir::Body setup;
  for (const kir::TensorMap& map : kernel.maps) setup.push_back({kir::PrefetchTensorMap{map}});
  extend(setup, std::move(draft.setup));
  if (!setup.empty()) {
    const Guard is_first = among_first(draft.warp * kWarpThreads + draft.lane, 1);
    extend(body, only_if(symbols.condition(is_first), std::move(setup)));
  }
  if (draft.setup_barrier) body.push_back({*draft.setup_barrier});
  // Roles wait by themselves if one of them prefetches.
  if (kernel.dependent_launch && draft.resources.prefetched_steps() == 0) {
    body.push_back({kir::AwaitPreviousKernel{}});
  }
  extend(body, std::move(roles));
  // Not a relaxed one: an arrival could then still be on its way to a CTA that has ended.
  if (draft.outlives_cluster) body.push_back({kir::Barrier{kir::Barrier::Kind::kCluster}});
}

}  // namespace tilewright::lowering
