// The form that a kernel has between the loop IR and the kernel IR. Passes edit it in place.
//
// It keeps the index algebra, so that passes can reason about addresses and guards, and a tile copy
// or an MMA is still one statement. Whatever is final already stands in it as a kernel statement.
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "analysis/tile_match.h"
#include "ir/intrinsic.h"

namespace tilewright::lowering {

// ---- Nodes with a body ----

struct For {
  Var var;
  Index extent;
  LoopMode mode;
  /// If set, it runs only this part of its extent.
  kir::Expr begin;
  kir::Expr end;
};

struct When {
  Guard guard;
  /// Whether its body is a list of branches, of which exactly one is taken. It then has no guard.
  bool has_cases = false;
};

/// A loop that was bound to warpgroups, warps or threads. The threads that reach it form teams of
/// `threads` each, and the first `count` teams run the body.
struct Team {
  int64_t threads = 0;
  int64_t count = 0;
  /// Holds in the threads of the first `count` teams.
  Guard guard;
};

// ---- Leaves: the work itself. Their global accesses are `flattened`. ----

struct Assign {
  Guard guard;
  Access target;
  Expr value;
  /// Set if the value is this operation on the target and a term.
  std::optional<Op> combine;
};

/// Copies `count` consecutive elements as one access.
struct Move {
  Access to;
  Access from;
  int64_t count = 0;
};

struct Issue {
  IntrinsicPtr intrinsic;
  /// The result, then the sources.
  std::vector<TileOperand> operands;
  /// As in kir::Call.
  std::optional<kir::Address> barrier;
  kir::Expr multicast;
  kir::Expr accumulates;
  bool prefetches = false;
};

/// `(thread / lower) % extent`.
struct ThreadDigit {
  int64_t lower = 1;
  int64_t extent = 1;
};

/// Threads combine their values of a register, and each gets the result.
struct AllReduce {
  BufferId buffer{};
  Op combine{};
  /// The digits in which those threads differ. If there is none, they are the whole team.
  std::vector<ThreadDigit> digits;
  /// If not zero, the CTAs along the cluster's last loop combine all its registers instead. So many
  /// neighbouring lanes have the same values.
  int64_t replicas = 0;
};

/// Starts the life of a shared or register buffer, which ends with the enclosing body.
struct Declare {
  BufferId buffer{};
};

struct Node;
using Nodes = std::vector<Node>;

struct Node {
  std::variant<For, When, Team, Assign, Move, Issue, AllReduce, Declare, kir::Stmt> kind;
  Nodes body;

  template <typename Kind>
  Kind* as() {
    return std::get_if<Kind>(&kind);
  }
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&kind);
  }
  bool is_leaf() const;
  /// The mode of a loop, if this is a loop of that mode.
  template <typename Mode>
  const Mode* mode() const {
    return as<For>() != nullptr ? std::get_if<Mode>(&as<For>()->mode) : nullptr;
  }
  /// The kernel statement, if this is one of that kind.
  template <typename Kind>
  const Kind* statement() const {
    return as<kir::Stmt>() != nullptr ? std::get_if<Kind>(&as<kir::Stmt>()->kind) : nullptr;
  }
  /// Whether this is a loop whose iterations the same threads run, one after another.
  bool repeats() const;
};

/// A kernel statement as a node.
template <typename Kind>
Node final_node(Kind statement) {
  return {kir::Stmt{std::move(statement)}};
}

/// `body` under `guard`, or as it is if that always holds.
Nodes when(Guard guard, Nodes body);
void append(Nodes& nodes, Nodes more);

/// Visits each node before its children.
void for_each_node(Nodes& nodes, const std::function<void(Node&)>& visit);
/// Whether the node, or any below it, passes the test.
bool any_node(const Node& node, const std::function<bool(const Node&)>& test);
/// Puts what `rewrite` makes of each node in its place, children first.
void rewrite_nodes(Nodes& nodes, const std::function<Nodes(Node)>& rewrite);

/// Like `rewrite_nodes`, for the nodes that pass `test`. The others stay.
void replace_nodes(Nodes& nodes, const std::function<bool(const Node&)>& test,
                   const std::function<Nodes(Node)>& replace);

template <typename Mode>
bool has_mode(const Node& node) {
  return node.mode<Mode>() != nullptr;
}
inline bool has_cases(const Node& node) {
  return node.as<When>() != nullptr && node.as<When>()->has_cases;
}
/// Whether one of the nodes is the declaration of the buffer.
bool declares(const Nodes& nodes, BufferId id);
/// Whether the loop's iterations write different elements. If not, they form a reduction.
bool is_spatial(const For& loop, const Assign& assign);
/// Whether the node issues an intrinsic that completes in that way.
bool issues(const Node& node, Completion completion);
/// Whether the node, or any below it, issues such an intrinsic.
bool issues_any(const Node& node, Completion completion);
/// Whether there are leaves in the node, and all of them issue such intrinsics.
bool issues_only(const Node& node, Completion completion);

/// What a leaf writes, then what it reads. Empty for other nodes.
std::vector<Access> accesses_of(const Node& node);
void rewrite_accesses(Node& node, const std::function<Access(const Access&)>& rewrite);
void substitute(Nodes& nodes, const Substitution& substitution);
/// Replaces the index of each loop of one iteration by zero. Drops the loop too, unless it is
/// bound, distributed or pipelined.
void drop_unit_loops(Nodes& nodes);

/// A loop whose bounds and step have the type of its index.
kir::For counted_loop(const kir::Variable& index, const kir::Expr& begin, const kir::Expr& end,
                      const kir::Expr& step = 1, kir::Body body = {});
void extend(kir::Body& body, kir::Body more);
/// `body` under `condition`; or, if that is a constant, `body` or nothing.
kir::Body only_if(const kir::Expr& condition, kir::Body body);

}  // namespace tilewright::lowering
