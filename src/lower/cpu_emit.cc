// emit_cpu_kernel takes a nest with guards on its statements, and writes the kernel IR with as few
// tests as it can. A guard becomes a loop's bound where it is linear, and else moves outward. A
// tile (an unrolled or vectorized nest) gets two versions: one without guards for when it is whole,
// and one for the edge. An assignment that is no single vector statement is staged (cpu_lanes.h).
// Refuses a dependent launch, and an operand whose layout its instruction cannot take.
//
//   for lane < 8  vectorized                  if (... the tile is whole) {
//     C[8 * j + lane] = ...                     for (i32 lane = 0; lane < 8; ++lane) ...
//         if 8 * j + lane < 20          =>    } else {
//                                               for (i32 lane = 0; lane < min(8, ...); ++lane) ...
//                                             }

#include <algorithm>

#include "analysis/cases.h"
#include "lower/calls.h"
#include "lower/cpu_guards.h"
#include "lower/cpu_lanes.h"
#include "lower/held_lookups.h"
#include "lower/passes.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

/// What is known to hold where a node stands.
struct Surroundings {
  Guard known;
  /// Whether the node is already inside the whole or the edge version of a tile, and so gets no
  /// versions of its own.
  bool is_copied = false;

  Surroundings within(const Guard& guard) const {
    return {Guard(known).require_all(guard), is_copied};
  }
  Surroundings copied() const { return {known, true}; }
};

kir::Expr larger_of(const kir::Expr& a, const kir::Expr& b) {
  const DType type = b.type() == DType::kI64 ? DType::kI64 : a.type();
  return kir::select(kir::less(a, b), kir::resize(type, b), kir::resize(type, a));
}

class CpuEmitter {
 public:
  explicit CpuEmitter(Context& context) : context_(context), symbols_(context.symbols) {}

  kir::Body body(const Nodes& nodes, const Surroundings& around) {
    kir::Body expanded;
    HeldLookups held(symbols_);
    for (const Node& node : nodes) {
      extend(expanded, held.load_before({&node, 1}));
      const Guard test = beyond(needed_by({&node, 1}), around.known);
      extend(expanded, only_if(symbols_.condition(test), whole_or_not(node, around.within(test))));
    }
    return expanded;
  }

 private:
  kir::Body whole_or_not(const Node& node, const Surroundings& around) {
    if (around.is_copied || !is_tile(node)) return statement(node, around);
    const Guard whole = whole_in({&node, 1}, around.known);
    kir::Body unguarded = statement(node, around.within(whole).copied());
    if (whole.empty()) return unguarded;
    return {{kir::If{symbols_.condition(whole), std::move(unguarded),
                     statement(node, around.copied())}}};
  }

  /// Emits a node whose own guard is known to hold.
  kir::Body statement(const Node& node, const Surroundings& around) {
    return match(
        node.kind, [&](const For& loop) { return emit_loop(loop, node, around); },
        [&](const When&) { return body(node.body, around); },
        [&](const Assign& assign) -> kir::Body {
          return {{store(assign.target, assuming(assign.value, around.known), std::nullopt)}};
        },
        [&](const Issue& issue) -> kir::Body { return {{make_call(context_, issue)}}; },
        [&](const Declare& declare) { return context_.declaration(declare.buffer); },
        [](const kir::Stmt& final) -> kir::Body { return {final}; },
        [](const auto&) -> kir::Body {
          bug("no pass for a CPU makes teams, moves or all-reduces");
        });
  }

  kir::Body emit_loop(const For& loop, const Node& node, Surroundings around) {
    kir::For head = counted_loop(symbols_.variable(loop.var), 0, symbols_.value(loop.extent));
    around.known.require_less(loop.var, loop.extent);
    if (node.mode<Vectorized>() != nullptr) {
      return vector_statement(loop, *node.body.at(0).as<Assign>(), std::move(head), around);
    }
    head.unrolled = node.mode<Unrolled>() != nullptr;
    if (!head.unrolled) narrow(head, loop, needed_by(node.body), around.known);
    if (node.mode<Parallel>() != nullptr) {
      const int64_t threads = threads_sharing(loop.extent, context_.target);
      head.threads = threads > 1 ? threads : 0;
    }
    if (head.threads == 0 && !around.is_copied) {
      if (auto parted = whole_then_edge(loop, head, node.body, around)) return *parted;
    }
    head.body = body(node.body, around);
    return {{std::move(head)}};
  }

  /// Loop partitioning: an innermost serial loop becomes one loop over the whole tiles and one over
  /// the edge, so that neither tests which kind of tile it is at.
  std::optional<kir::Body> whole_then_edge(const For& loop, const kir::For& head,
                                           const Nodes& nodes, const Surroundings& around) {
    const auto is_rolled = [](const Node& node) { return node.repeats() && !is_tile(node); };
    const auto has_rolled = [&](const Node& node) { return any_node(node, is_rolled); };
    if (std::ranges::any_of(nodes, has_rolled)) return std::nullopt;
    const Guard whole = whole_in(nodes, around.known);
    Guard throughout;
    for (const Index& condition : whole.conditions()) {
      const std::optional<int64_t> slope = slope_in(condition, loop.var);
      if (!slope || *slope > 0) return std::nullopt;
      if (*slope == 0) throughout.require(condition);
    }
    if (whole.empty()) return std::nullopt;

    kir::For first = head;
    kir::For rest = head;
    first.body = body(nodes, around.within(whole).copied());
    rest.body = body(nodes, around.copied());
    const kir::Expr may_be_whole = symbols_.condition(throughout);
    if (throughout == whole) return kir::Body{{kir::If{may_be_whole, {{first}}, {{rest}}}}};

    Guard unused;
    narrow(first, loop, whole, unused);
    const kir::Variable edge = kir::make_variable(loop.var.name() + "_edge", head.variable->type);
    const kir::Let let{edge,
                       kir::select(may_be_whole, larger_of(head.begin, first.end), head.begin)};
    first.end = rest.begin = edge;
    return kir::Body{{let}, {std::move(first)}, {std::move(rest)}};
  }

  kir::Body vector_statement(const For& loop, const Assign& whole, kir::For head,
                             Surroundings around) {
    const Assign assign{beyond(whole.guard, around.known), whole.target,
                        assuming(whole.value, around.within(whole.guard).known)};
    if (!is_one_vector_statement(assign, loop.var)) {
      return body(stage_lanes(context_, loop, assign), around);
    }
    narrow(head, loop, assign.guard, around.known);
    head.lanes = loop.var.range().count();
    head.body = {{store(assign.target, assign.value, loop.var)}};
    return {{std::move(head)}};
  }

  /// Turns each condition that is linear in the loop's index into a bound of the loop, and adds it
  /// to `known`.
  void narrow(kir::For& head, const For& loop, const Guard& guard, Guard& known) {
    const Var& var = loop.var;
    const Guard open = beyond(guard, known);
    for (const Index& condition : open.conditions()) {
      const int64_t slope = slope_in(condition, var).value_or(0);
      if (slope == 0) continue;
      const Index quotient = (condition - var * slope) / std::abs(slope);
      const Index bound = slope > 0 ? quotient * -1 : quotient + 1;
      kir::Expr value = symbols_.value(bound);
      if (value.type() != head.variable->type) {
        value =
            kir::resize(head.variable->type, kir::min(larger_of(0, value), var.range().count()));
      }
      if (slope > 0) head.begin = larger_of(head.begin, value);
      if (slope < 0 && bound != loop.extent) head.end = kir::min(head.end, value);
      known.require(condition);
    }
  }

  kir::Store store(const Access& target, const Expr& value, const std::optional<Var>& lane) {
    const auto locate = [&](Access access) {
      const bool is_vector = lane && access.indices.back().mentions(*lane);
      if (is_vector) access.indices.back() += *lane * -1;
      kir::Address address = context_.address(access);
      if (is_vector) address.offset = address.offset + symbols_.variable(*lane);
      return address;
    };
    kir::Expr computed = symbols_.value(value, locate);
    return {locate(target), std::move(computed)};
  }

  Context& context_;
  Symbols& symbols_;
};

}  // namespace

void emit_cpu_kernel(Context& context) {
  if (context.program.dependent_launch) refuse("a CPU has no dependent launch");
  context.kernel.ctas = 1;
  context.kernel.threads = 1;
  context.kernel.body = CpuEmitter(context).body(context.body, {});
}

}  // namespace tilewright::lowering
