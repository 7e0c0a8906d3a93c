// Finding and replacing the statements of a program.
#pragma once

#include <functional>
#include <vector>

#include "ir/program.h"

namespace tilewright {

NodeId id_of(const Stmt& stmt);
/// Empty for a block.
const Body& children_of(const Stmt& stmt);
bool contains(const Stmt& stmt, NodeId id);

/// A statement's surroundings.
struct Position {
  /// Its place in Program::body.
  size_t nest = 0;
  /// The loops around it, outermost first.
  std::vector<LoopPtr> loops;
  /// The tile around it, if any.
  TilePtr tile;

  bool is_under(NodeId loop) const;
  /// The loops inside `loop`, which must be one of ours.
  std::vector<LoopPtr> loops_inside(NodeId loop) const;
};

/// A statement and where it stands. It describes the program as it was when it was looked up.
template <typename Node>
struct Site : Position {
  std::shared_ptr<const Node> node;

  const Node* operator->() const { return node.get(); }
  const Node& operator*() const { return *node; }
};
using BlockSite = Site<Block>;
using LoopSite = Site<Loop>;
using TileSite = Site<Tile>;

/// Visits each statement before its children, in the order in which they run.
void walk(const Program& program, const std::function<void(const Stmt&, const Position&)>& visit);
void walk_nest(const Program& program, size_t nest,
               const std::function<void(const Stmt&, const Position&)>& visit);

// These give blocks in the order in which they run. A site is costly to make, so whatever is done
// for each step or each kernel of a program asks for no more of them than it needs.
std::vector<BlockSite> blocks_of(const Program& program);
/// Those that read or write the buffer.
std::vector<BlockSite> users_of(const Program& program, BufferId buffer);
std::vector<BlockSite> blocks_in_nest(const Program& program, size_t nest);
/// Those of the nests from `first` to `last`, both included.
std::vector<BlockSite> blocks_in_nests(const Program& program, size_t first, size_t last);
std::vector<BlockSite> blocks_under(const Program& program, NodeId loop);

/// Throws ScheduleError if the program has no such statement, or one of another kind.
template <typename Node>
Site<Node> locate(const Program& program, NodeId id);

/// Puts `replacement` in a statement's place, copying the path to it. Loops left empty go too.
void replace(Program& program, NodeId id, const Body& replacement);
/// Replaces the statement that has the same id.
template <typename Node>
void update(Program& program, Node node) {
  const NodeId id = node.id;
  replace(program, id, {make_stmt(std::move(node))});
}

/// Nests `loops`, whose own bodies are dropped, around `body`.
Body wrap(std::vector<Loop> loops, Body body);
/// Replaces loop variables in bindings and in loop guards.
Body substitute(const Body& body, const Substitution& substitution);

/// Takes a block's iterators to their bindings.
Substitution bindings_of(const Block& block);
/// Where the block runs, in terms of its loops, less what their extents already ensure.
Guard run_condition(const BlockSite& block);
bool reads(const Block& block, BufferId buffer);
/// The block's loads, from left to right.
std::vector<Access> loads_of(const Block& block);
/// Whether a variable is the index of one of `loops`, which must outlive the result.
std::function<bool(const Var&)> is_index_of(const std::vector<LoopPtr>& loops);
/// Takes the index of each of the loops that has one iteration to 0.
Substitution only_steps(const std::vector<LoopPtr>& loops);

}  // namespace tilewright
