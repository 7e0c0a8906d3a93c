// The lowering context: one kernel, and all that the passes have derived of it so far.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/resources.h"
#include "ir/plan.h"
#include "lower/nest.h"
#include "lower/symbols.h"

namespace tilewright::lowering {

/// Holds where `place`, which counts threads, is less than `count`.
Guard among_first(const Index& place, int64_t count);
/// Evaluates a guard whose only variable is a thread's place in its role.
bool holds_in_thread(const Guard& guard, int64_t thread);

/// Consecutive warps of the CTA, and the nest that they run. A warp-specialized kernel has two
/// roles, and any other has one.
struct Role {
  std::string name;
  int64_t first_thread = 0;
  int64_t threads = 0;
  /// A thread's place in the role.
  Var thread;
  Nodes body;
  /// TMA stores are issued by the first thread of each team of this size.
  int64_t storing_team = 0;

  /// Holds in the first `leaders` threads of each team of `team` threads.
  Guard leads(int64_t team, int64_t leaders = 1) const {
    return among_first(thread % team, leaders);
  }
};

/// Stream-K's loop, in which a worker (a CTA or a cluster) takes its whole tiles, and then its
/// pieces: the parts of a tile's reduction that fall to it.
struct Pieces {
  /// For the host: how many workers to launch.
  kir::Expr workers;
  kir::Variable index;
  kir::Expr count;
  /// The statements that start each iteration. They define `tile`, the tile's place in the list.
  kir::Body definitions;
  kir::Expr tile;
};

/// The tiles of a balanced loop, whose width each launch sets.
struct BalancedTiles {
  int64_t granule = 0;
  int64_t least_mma_width = 0;
  /// Functions of the sizes: a tile's width in granules, and the width of the axis's last tile.
  Index granules;
  Index last_width;
  /// The granule at which a tile starts, and the statement that defines it. The value is a product
  /// of two variables, which an Index cannot hold.
  Var first_granule;
  kir::Stmt placement;
  /// The instructions' loops that shrink with the tile: each Follower's `narrowed`.
  std::vector<Var> narrowed;

  Index origin() const { return first_granule * granule; }
  Index width() const { return granules * granule; }
};

/// Gives a value a variable at the end of `body`, unless it is a constant.
kir::Expr named(std::string name, const kir::Expr& value, kir::Body& body);

struct Context {
  /// Passes add buffers of their own.
  Program program;
  const Target& target;
  size_t nest = 0;
  Resources resources;
  Symbols symbols;

  /// The shared buffers whose elements are rounded to TF32 as they are written.
  std::set<BufferId> tf32_buffers;
  /// The whole nest, until it is split into roles.
  Nodes body;
  /// The consumers, then the producer if there is one.
  std::vector<Role> roles;
  /// A thread's place in the CTA.
  Var warp;
  Var lane;
  /// The stage that a thread is at in each pipeline, by the id of the pipelined loop's index.
  /// Generated source calls it `slot`.
  std::map<int64_t, Var> stages;
  std::optional<Pieces> pieces;
  std::optional<BalancedTiles> balanced;

  /// What every thread runs before its role, and what the CTA's first thread does meanwhile.
  kir::Body entry;
  kir::Body setup;
  /// The barrier that publishes the set-up to the roles.
  std::optional<kir::Barrier> setup_barrier;
  /// Whether the set-up has ordinary stores, which a relaxed barrier does not publish.
  bool setup_stores = false;
  /// Set if other CTAs read this one's shared memory, so that it may not end before they have.
  std::optional<kir::Barrier> exit_barrier;

  /// The result. Passes add its parameters and shared arrays, and the last pass writes its body.
  kir::Kernel kernel;
  /// The arrays that passes add to the workspace, and a kernel that must run first to set them up.
  std::vector<kir::Global> workspace;
  std::optional<kir::Kernel> preparation;

  const Buffer& buffer(BufferId id) const { return program.buffer(id); }
  /// Null for a global buffer.
  const Allocation* allocation(BufferId id) const;
  bool is_pipelined(BufferId id) const;
  /// Whether the node is a leaf that writes a pipelined buffer.
  bool fills_pipeline(const Node& node) const;
  /// The cheapest barrier for `team` of the role's threads: a warp's, a named one, or the CTA's.
  kir::Barrier barrier(const Role& role, int64_t team);
  /// Where an access lies, once local ones are offsets. A global buffer becomes a parameter of the
  /// kernel, if it is not yet one.
  kir::Address address(const Access& access);
  /// Gives an array the next bytes of shared memory.
  void place_shared(const kir::Memory& memory);
  /// A new shared array of so many bytes, placed in that way.
  kir::Memory add_shared(std::string name, DType type, int64_t bytes);
  /// Declares, at the end of `nodes`, a new register for each iteration of the loop. Returns the
  /// access of an iteration's own.
  Access add_registers(std::string name, DType type, const For& loop, Nodes& nodes);
  /// The kernel IR's declaration of a register buffer. A shared one needs none.
  kir::Body declaration(BufferId id) const;
  /// An access of a local buffer, with its indices counted from the start of the allocated region.
  Access within_region(Access access) const;
};

/// The kernel between two passes as text, for people. Nothing parses it.
std::string to_string(const Context& context);

}  // namespace tilewright::lowering
