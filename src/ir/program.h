// The loop IR: an immutable tree of loops and blocks over a table of buffers.
//
// Run in order on one thread, with every loop mode, scope and layout ignored, a program computes
// its outputs. Scheduling changes how, never what.
#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/coding.h"
#include "ir/expr.h"
#include "tilewright/hardware.h"

namespace tilewright {

struct Intrinsic;
using IntrinsicPtr = std::shared_ptr<const Intrinsic>;

/// Names a loop, a block or a tile across edits of the tree.
enum class NodeId : int64_t {};
inline NodeId fresh_node_id() { return NodeId{fresh_id()}; }

std::string_view to_string(Scope scope);
std::string_view to_string(Unit unit);
std::string_view to_string(Eviction eviction);

inline constexpr int64_t kWarpThreads = 32;
inline constexpr int64_t kWarpgroupThreads = 128;
/// Whether the unit is a part of one CTA.
constexpr bool is_within_cta(Unit unit) { return unit >= Unit::kWarpgroup; }
/// The threads in one unit that is within a CTA.
int64_t threads_in(Unit unit);

// ---- Buffers ----

/// The digit `(coordinate / lower) % extent` of one logical axis.
struct AxisDigit {
  int axis = 0;
  int64_t lower = 1;
  int64_t extent = Term::kUnbounded;

  bool operator==(const AxisDigit&) const = default;
};

/// How a shared buffer is stored. It applies last, to coordinates within the allocated region.
struct Layout {
  /// The physical axes, outermost first. Empty for row-major.
  std::vector<AxisDigit> axes;
  /// 0, or the width in bytes (32, 64 or 128) of the rows whose 16-byte units are permuted.
  int64_t swizzle = 0;
  /// Successive iterations of the declaring loop take this many copies in turn.
  int64_t copies = 1;
  /// The unused elements after each innermost row.
  int64_t row_padding = 0;
};

enum class BufferRole : std::uint8_t { kInput, kOutput, kTemporary };

/// A tensor. One that is not global is declared in the innermost loop around all its accesses, and
/// only the region that one iteration touches is allocated.
struct Buffer {
  std::string name;
  DType type{};
  std::vector<Index> shape;
  BufferRole role = BufferRole::kTemporary;
  /// In elements, for a global buffer that is not dense; else empty.
  std::vector<int64_t> strides;
  Scope scope = Scope::kGlobal;
  Layout layout;
  /// For a global buffer: the bytes that the schedule assumes to divide its address.
  int64_t alignment = 1;
  /// For an input or an output: whether a launch may pass the same memory for one of the other
  /// role.
  bool may_alias = false;
  /// For a global buffer: the hint that goes with its accesses through tensor maps.
  Eviction eviction = Eviction::kNormal;
  /// Whether it stays the same over many launches: a `constant` input, or a prepared temporary.
  bool is_constant = false;
  /// Set if it was declared in a coded type. An input or an output is then of u8, and perhaps
  /// packed.
  std::optional<Coding> coding;

  /// As the program's text has them.
  std::string_view declared_type() const { return coding ? to_string(*coding) : to_string(type); }
  std::vector<Index> declared_shape() const;
};

// ---- Statements ----

struct Loop;
struct Block;
struct Tile;
using LoopPtr = std::shared_ptr<const Loop>;
using BlockPtr = std::shared_ptr<const Block>;
using TilePtr = std::shared_ptr<const Tile>;
using Stmt = std::variant<LoopPtr, BlockPtr, TilePtr>;
using Body = std::vector<Stmt>;

struct Serial {};
struct Unrolled {};
struct Vectorized {};
/// A CPU's cores share the iterations.
struct Parallel {};
struct Bound {
  Unit unit{};
};
/// The workers divide the iterations of `loop` in the tiles of the last `waves` waves evenly. Each
/// takes at least `least` of them, and they keep to whole tiles unless they save as many.
struct Streamed {
  NodeId loop{};
  int64_t waves = 1;
  int64_t least = 1;
};
/// Directly nested loops of this mode form one list of tiles, dealt in turn to `workers` CTAs or
/// clusters. The list walks `band` iterations of the last but one loop before it steps the last.
struct Distributed {
  int64_t workers = 0;
  int64_t band = 1;
  std::optional<Streamed> stream;
  /// If not zero, this loop is balanced: each launch narrows its tiles to the least multiple of
  /// this width that needs no more waves.
  int64_t granule = 0;
  /// Whether this loop, the last of the list, is walked from both ends, and each worker takes two
  /// tiles in a row. Tiles whose length grows along it then make pairs of one length.
  bool is_paired = false;
};
/// Each CTA along the cluster loop `rank` runs one iteration, on behalf of all of them.
struct Multicast {
  NodeId rank{};
};
/// What the `fills` blocks write becomes a ring of `depth` slots, filled ahead by a `producer` of
/// its own, or else by all threads. A slot is released `lag` iterations after it was read.
struct Pipelined {
  std::vector<NodeId> fills;
  int64_t depth = 1;
  int64_t lag = 0;
  std::optional<Unit> producer = Unit::kWarpgroup;
  /// The first iterations, whose loads L2 is asked for before the previous kernel has ended.
  int64_t prefetched = 0;
};
/// The body's last statement runs one iteration late, just after the next iteration's first. Both
/// are asynchronous products, so the statements between them run while the tensor cores work.
struct Overlapped {
  /// Ping-pong: whether the warpgroups also take turns to issue those two products.
  bool takes_turns = false;
};
using LoopMode = std::variant<Serial, Unrolled, Vectorized, Parallel, Bound, Distributed, Multicast,
                              Pipelined, Overlapped>;

/// What is known of a loop's body without a walk, so that a step in one nest of a long program need
/// not visit the others.
struct BodySummary {
  /// The buffers that it reads or writes, by their numbers modulo the size.
  std::bitset<256> buffers;
  /// The levels of loops and tiles in it.
  int depth = 0;

  bool may_use(BufferId id) const { return buffers[static_cast<size_t>(id) % buffers.size()]; }
};

/// `for var < extent: if guard: body`. The extent depends on dynamic sizes alone.
struct Loop {
  NodeId id{};
  Var var;
  Index extent;
  LoopMode mode;
  /// Skips the iterations that an uneven split would repeat, or that `trim` has found idle.
  Guard guard;
  Body body;
  /// Set by `make_stmt`.
  BodySummary summary;
};

struct Iterator {
  Var var;
  Index extent;
  bool reduces = false;
  /// Its value, in terms of the enclosing loops.
  Index binding;
};

/// One assignment, `target = value` or `target = combine(target, value)`, written in terms of its
/// own iterators. It runs where every binding lies within its extent and the guard holds.
struct Block {
  NodeId id{};
  std::string name;
  std::vector<Iterator> iterators;
  Guard guard;
  /// Each value of the spatial iterators has an element of its own. The indices are those
  /// iterators, until they are fused or split and the buffer keeps its shape.
  Access target;
  Expr value;
  /// kAdd, kMin or kMax, in a reduction.
  std::optional<Op> combine;
  /// What a reduction's target is set to first, when every reducing iterator is zero.
  std::optional<Scalar> init;
};

/// A perfect nest around one block, to be run as one instruction. The nest stays as its meaning.
struct Tile {
  NodeId id{};
  Body body;
  IntrinsicPtr intrinsic;
  /// False while `intrinsic` is only an annotation; true once it has been matched with the nest.
  bool tensorized = false;
  /// An annotation for the block that the reduction's initial value will be moved to.
  IntrinsicPtr init;
};

// ---- Programs ----

/// The ways in which a workload loosens the numeric contract.
struct Allowances {
  bool tf32 = false;
  bool f16_sums = false;
  bool fp8_sums = false;
  bool atomics = false;
  bool rescale = false;

  bool operator==(const Allowances&) const = default;
};

struct Program {
  /// The sizes that are given at each call, in declared order.
  std::vector<Var> sizes;
  /// Inputs in declared order among themselves, and likewise outputs. Never shrinks.
  std::vector<std::shared_ptr<const Buffer>> buffers;
  /// On a GPU, each statement is one kernel.
  Body body;
  Allowances allow;
  /// Whether a kernel may start its set-up while the one before it is still running.
  bool dependent_launch = false;

  const Buffer& buffer(BufferId id) const { return *buffers.at(static_cast<size_t>(id)); }
  BufferId add(Buffer buffer);
  void replace(BufferId id, Buffer buffer);
  std::vector<BufferId> with_role(BufferRole role) const;
  Expr load(Access access) const;
};

BodySummary summarize(const Body& body);

Stmt make_stmt(Loop loop);
inline Stmt make_stmt(Block block) { return std::make_shared<const Block>(std::move(block)); }
inline Stmt make_stmt(Tile tile) { return std::make_shared<const Tile>(std::move(tile)); }

/// Wraps a block in one new serial loop for each iterator, in order, and binds them.
Stmt make_nest(Block block);

/// The value that leaves any other unchanged under `combine`.
Scalar identity_of(Op combine, DType type);

}  // namespace tilewright
