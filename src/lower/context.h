// One kernel, while it is being lowered.
#pragma once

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

/// Consecutive warps of the CTA, and the nest that they run.
struct Role {
  std::string name;
  int64_t first_thread = 0;
  int64_t threads = 0;
  /// A thread's place in the role.
  Var thread;
  Nodes body;
  /// Asynchronous stores are issued by the first threads of teams of this size.
  int64_t storing_team = 0;

  /// Holds in the first `leaders` threads of each team of `team` threads.
  Guard leads(int64_t team, int64_t leaders = 1) const {
    return among_first(thread % team, leaders);
  }
};

/// The loop in which a worker of a streamed distribution takes its tiles and pieces of tiles.
struct Pieces {
  /// For the host: how many workers to launch.
  kir::Expr workers;
  kir::Variable index;
  kir::Expr count;
  /// These start each iteration, and define the tile's place in the list among other things.
  kir::Body definitions;
  kir::Expr tile;
};

/// The tiles of a balanced loop, whose width each launch sets.
struct BalancedTiles {
  int64_t granule = 0;
  int64_t least_mma_width = 0;
  /// These follow from the sizes. The last tile that has a part of the axis has `last_width` of it.
  Index granules;
  Index last_width;
  /// Where a tile starts, and its definition. That is a product of variables, which no Index holds.
  Var first_granule;
  kir::Stmt placement;
  /// Those of all the Followers.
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
  /// The slot of the ring that a thread is at.
  std::optional<Var> stage;
  std::optional<Pieces> pieces;
  std::optional<BalancedTiles> balanced;

  /// What every thread runs before its role, and what the CTA's first thread does meanwhile.
  kir::Body entry;
  kir::Body setup;
  /// Who must meet before any role may rely on the set-up.
  std::optional<kir::Barrier> setup_barrier;
  /// Whether other CTAs reach this one's shared memory, so that it may not end before they do.
  bool outlives_cluster = false;

  /// Passes fill in its parameters and shared arrays, and the last its body.
  kir::Kernel kernel;
  /// The arrays that passes add to the workspace, and a kernel that must run first to set them up.
  std::vector<kir::Global> workspace;
  std::optional<kir::Kernel> preparation;

  const Buffer& buffer(BufferId id) const { return program.buffer(id); }
  /// Null for a global buffer.
  const Allocation* allocation(BufferId id) const;
  bool is_pipelined(BufferId id) const;
  /// Whether the node is a leaf that writes a buffer of the ring.
  bool fills_pipeline(const Node& node) const;
  /// Where a team of that many of the role's threads meets.
  kir::Barrier barrier(const Role& role, int64_t team);
  /// Makes the buffer a parameter of the kernel, if it is not yet one.
  kir::Address global_address(const Access& access);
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
