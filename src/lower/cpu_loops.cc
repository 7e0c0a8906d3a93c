// The passes that shape a CPU's innermost loops.

#include <algorithm>
#include <bit>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// A vectorized loop of at most this many whole vectors is unrolled.
constexpr int64_t kMostUnrolledVectors = 4;
/// The most copies of a statement that unrolling makes unasked: twice the largest register file.
constexpr int64_t kMostRegisterCopies = 64;

/// Moves the guard of a loop's body into its one assignment. Returns whether it has one.
bool holds_one_assignment(Node& loop) {
  if (loop.body.size() != 1) return false;
  Node& only = loop.body[0];
  if (only.as<When>() != nullptr && holds_one_assignment(only)) {
    Node assignment = std::move(only.body[0]);
    assignment.as<Assign>()->guard.require_all(only.as<When>()->guard);
    only = std::move(assignment);
  }
  return only.as<Assign>() != nullptr;
}

Nodes in_vectors(const For& loop, const Assign& assign, int64_t widest) {
  const int64_t extent = loop.var.range().count();
  const auto lanes = std::min<int64_t>(widest, std::bit_ceil(static_cast<std::uint64_t>(extent)));
  const Var lane = Var::below("lane", lanes);
  const auto vector_at = [&](const Index& first, int64_t count) {
    Nodes body{{assign}};
    substitute(body, {loop.var, first + lane});
    body[0].as<Assign>()->guard.require_less(lane, count);
    return Node{For{lane, lanes, Vectorized{}}, std::move(body)};
  };

  Nodes nodes;
  const int64_t whole = extent / lanes;
  if (whole == 1) nodes.push_back(vector_at(0, lanes));
  if (whole > 1) {
    For vectors{Var::below(loop.var.name(), whole), whole, Serial{}};
    if (whole <= kMostUnrolledVectors) vectors.mode = Unrolled{};
    nodes.push_back({vectors, {vector_at(vectors.var * lanes, lanes)}});
  }
  if (extent % lanes != 0) nodes.push_back(vector_at(whole * lanes, extent % lanes));
  return nodes;
}

void unroll_around(const Context& context, const Node& leaf, const std::vector<For*>& loops) {
  for (const Access& access : accesses_of(leaf)) {
    if (context.buffer(access.buffer).scope != Scope::kRegister) continue;
    std::vector<For*> picking;
    int64_t copies = 1;
    for (For* loop : loops) {
      const bool is_vector = std::holds_alternative<Vectorized>(loop->mode);
      if (is_vector || !access.indices[0].mentions(loop->var)) continue;
      if (!loop->extent.as_constant()) return;
      picking.push_back(loop);
      copies = checked_mul(copies, loop->var.range().count());
    }
    if (copies > kMostRegisterCopies) continue;
    for (For* loop : picking) loop->mode = Unrolled{};
  }
}

void unroll_within(const Context& context, Nodes& nodes, std::vector<For*>& loops) {
  for (Node& node : nodes) {
    if (node.is_leaf()) unroll_around(context, node, loops);
    if (node.as<For>() != nullptr) loops.push_back(node.as<For>());
    unroll_within(context, node.body, loops);
    if (node.as<For>() != nullptr) loops.pop_back();
  }
}

}  // namespace

int64_t threads_sharing(const Index& extent, const Target& target) {
  return std::clamp<int64_t>(extent.range().max, 1, target.processors);
}

// Takes each vectorized loop, and leaves loops of one machine vector each, around one assignment. A
// last, partial vector gets a guard. It refuses nothing: a loop that reduces, or holds more than
// one assignment, becomes serial.
//
//   for j4 < 16  vectorized         for j4 < 2  unrolled
//     Sum[i2, j4] = 0.0       =>      for lane < 8  vectorized
//                                       Sum[i2, 8 * j4 + lane] = 0.0
void split_vectors(Context& context) {
  replace_nodes(context.body, has_mode<Vectorized>, [&](Node node) -> Nodes {
    For& loop = *node.as<For>();
    if (loop.extent.range().max > 1 && holds_one_assignment(node)) {
      const Assign& assign = *node.body[0].as<Assign>();
      if (is_spatial(loop, assign)) return in_vectors(loop, assign, context.target.lanes());
    }
    loop.mode = Serial{};
    return {std::move(node)};
  });
}

// Unrolls the loops whose indices pick among registers, since the C compiler keeps an array in
// registers only if constants index it. It refuses nothing: a nest that is too large stays rolled.
void unroll_register_loops(Context& context) {
  std::vector<For*> loops;
  unroll_within(context, context.body, loops);
}

}  // namespace tilewright::lowering
