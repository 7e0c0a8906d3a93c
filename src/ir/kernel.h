// The statements of the kernel IR: what every thread of a kernel runs. Lowering produces them, and
// the printer and the simulator read nothing else.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "index/index.h"
#include "ir/kernel_expr.h"

namespace tilewright {
struct Intrinsic;
}

namespace tilewright::kir {

struct Stmt;
using Body = std::vector<Stmt>;

// ---- Data and control ----

/// Declares a variable, until the end of the enclosing body.
struct Let {
  Variable variable;
  Expr value;
};
struct Assign {
  Variable variable;
  Expr value;
};
/// Declares a register array with no contents yet, until the end of the enclosing body.
struct Declare {
  Memory memory;
};
struct Store {
  Address to;
  Expr value;
};
/// Copies `count` consecutive elements as one access of 2, 4, 8 or 16 bytes, aligned on both sides.
struct Move {
  Address to;
  Address from;
  int64_t count = 0;
};
/// Declares `result`, as Let does, with the `value` of the lane whose number is ours xor
/// `xor_lanes`. Every lane of the warp must run it together. It orders no memory access.
struct Shuffle {
  Variable result;
  Expr value;
  int64_t xor_lanes = 0;
  /// If set, names the lane to read instead.
  Expr from;
};
/// Declares the i32 `result`, in which the bit of each lane is set if its `condition` holds. Every
/// lane of the warp must run it together. It orders no memory access.
struct Vote {
  Variable result;
  Expr condition;
};
/// Changes one i32 or i64 of a shared or global array in a single step. Such changes need no order
/// among themselves, but do against ordinary accesses.
struct Atomic {
  enum class Kind : std::uint8_t {
    /// Integers wrap. It also takes f32, and may then flush subnormal numbers to zero.
    kAdd,
    kMin,
    kMax,
    /// Stores the value if the element is zero.
    kReplaceZero,
  };
  Kind kind{};
  Address at;
  Expr value;
  /// If set, is declared, as by Let, with what the element held before.
  Variable before;
  /// For kAdd on a global i32: orders all that this thread has done or learnt before all that
  /// follows a later such change of the element, in any CTA.
  bool synchronises = false;
};
std::string_view to_string(Atomic::Kind kind);
/// `for (variable = begin; variable < end; variable += step)`.
struct For {
  Variable variable;
  Expr begin;
  Expr end;
  Expr step;
  bool unrolled = false;
  Body body;
  /// On a CPU, if not zero: up to this many threads share the iterations, each taking one run of
  /// them. The step is a constant, and no such loop is around it.
  int64_t threads = 0;
  /// On a CPU, if not zero: the iterations are lanes of a vector of this many, a power of two, and
  /// the step is 1. The body is one Store, with no i64 value. It mentions the variable only in
  /// offsets of the form `first + variable`, as its target's is. If lane 0 runs, a register array
  /// has room for all the lanes.
  int64_t lanes = 0;
  /// On a GPU: whether the compiler must not unroll it, as it does any short loop.
  bool stays_rolled = false;
};
struct If {
  Expr condition;
  Body then;
  Body otherwise;
};
struct Comment {
  std::string text;
};

// ---- Synchronisation ----

/// Waits for other threads, and orders their ordinary accesses with ours.
struct Barrier {
  enum class Kind : std::uint8_t { kWarp, kNamed, kCta, kCluster };
  Kind kind{};
  /// For kNamed: which barrier (1 to 15), and how many threads meet at it (whole warps).
  Expr id;
  int64_t threads = 0;
  /// For kCluster: publishes no write but the mbarrier initialisations that a fence has, which
  /// makes it far cheaper.
  bool relaxed = false;
  /// For kCluster: orders only ordinary accesses to shared memory, and so does not wait for L2.
  bool is_for_shared = false;
};

struct Fence {
  enum class Kind : std::uint8_t {
    /// Orders this thread's ordinary shared accesses before those of the asynchronous proxy.
    kAsyncProxy,
    /// Publishes this thread's mbarrier initialisations to the cluster and the asynchronous proxy.
    kMbarrierInit,
    /// Orders ordinary accesses to `registers` before the asynchronous MMAs that follow.
    kMma,
  };
  Kind kind{};
  std::vector<Memory> registers;
};

/// Asynchronous instructions that complete in groups, in order, for the thread that issued them.
enum class Queue : std::uint8_t {
  kMma,   ///< A group is complete when its sources are read and its results written.
  kBulk,  ///< A group is complete when its sources are read; its writes land by the kernel's end.
  kCopy,  ///< A group is complete when its writes have landed, as ordinary writes of its thread.
};
std::string_view to_string(Queue queue);
/// Closes a group, which may be empty.
struct Commit {
  Queue queue{};
};
/// Waits until at most `pending` groups are incomplete. No access to `registers` may move above it.
struct Wait {
  Queue queue{};
  int64_t pending = 0;
  std::vector<Memory> registers;
};

// An mbarrier is an element of a shared array of i64.
struct MbarrierInit {
  Address barrier;
  int64_t arrivals = 0;
};
struct MbarrierArrive {
  Address barrier;
  /// If set, the current phase is first told to expect this many more bytes.
  Expr expect_bytes;
  /// If set, arrives at the same barrier in the CTA of this rank in the cluster.
  Expr rank;
  /// Whether the arrival is made later, once all the cp.async that this thread has issued have
  /// landed. It then has neither of the above.
  bool follows_copies = false;
};
/// Waits until the barrier's current phase has not this parity. A new barrier is in phase 0.
struct MbarrierWait {
  Address barrier;
  Expr parity;
};

/// Changes how many registers each thread of the warpgroup has. All its threads must run it.
struct SetRegisters {
  int64_t count = 0;
  bool increase = false;
};

/// Under a dependent launch: waits for the kernel before, and lets the next start its set-up. No
/// global memory may be accessed before it.
struct AwaitPreviousKernel {};

// ---- Intrinsics ----

/// Makes a map's box a run of pixels, with the box's channels for each. The map's axes are an
/// image, one to three spatial axes, and channels. The lists have one entry for each spatial axis.
///
/// A base pixel moves by `steps` from `lower` to at most `extent - 1 + upper`, innermost axis
/// first, and then on to the next image. What is read is the base pixel plus the call's offsets.
struct Im2col {
  std::vector<int64_t> lower;
  std::vector<int64_t> upper;
  std::vector<int64_t> steps;
  int64_t pixels = 0;

  bool operator==(const Im2col&) const = default;

  /// The hardware's limits. The corners are signed and the offsets unsigned numbers of this width.
  static constexpr int corner_bits(size_t spatial_axes) {
    return spatial_axes == 1 ? 16 : (spatial_axes == 2 ? 8 : 5);
  }
  static constexpr int64_t kMaxStep = 8;
  static constexpr int64_t kMaxPixels = 1024;
};

/// The recipe for a tensor map: a box that moves over a global tensor. All lists run from the
/// outermost axis to the innermost. Elements beyond the extents are read as zero, and not written.
struct TensorMapInfo {
  std::string name;
  Memory memory;
  std::vector<Expr> extents;
  /// In elements. The last is 1.
  std::vector<Expr> strides;
  /// For a load, it may lack the last rows of the call's tile, which then stay as they were.
  std::vector<Expr> box;
  int64_t swizzle = 0;
  /// If set, `box` is 1 on every axis but the last.
  std::optional<Im2col> im2col;
  /// No part of the encoded map: each copy through it carries this hint.
  Eviction eviction = Eviction::kNormal;
  /// Whether a load rounds its f32 elements to TF32, to nearest with ties to even.
  bool rounds_to_tf32 = false;
};
using TensorMap = std::shared_ptr<const TensorMapInfo>;

struct PrefetchTensorMap {
  TensorMap map;
};

/// Where the elements of a tile lie in an array, counted from its first.
struct TileLayout {
  /// One for each axis of the operand, as the intrinsic's meaning has them.
  std::vector<Var> coordinates;
  /// In elements, in terms of the coordinates alone.
  Index offset;
  /// As Layout::swizzle. It applies to the offset from the array's start: see `swizzled`.
  int64_t swizzle = 0;
};

/// An element's offset in an array with that swizzle. The number of its 16-byte unit within a row
/// of `swizzle` bytes is xor-ed with the low bits of the number of its 128-byte line.
Expr swizzled(const Expr& offset, DType type, int64_t swizzle);
int64_t swizzled(int64_t offset, DType type, int64_t swizzle);

/// Consecutive registers of each issuing thread, laid out as the intrinsic's fragment says.
struct RegisterTile {
  Address first;
};
/// In shared or global memory.
struct MemoryTile {
  /// Before the swizzle. The same in every issuing thread.
  Address first;
  TileLayout layout;
};
struct MappedTile {
  TensorMap map;
  /// The box's corner on each axis of the map, as i32. For im2col, that of the first base pixel.
  std::vector<Expr> corner;
  /// For each axis of the operand, the axis of the map that it runs along; -1 if its extent is 1.
  /// Empty for im2col, whose operand is pixels by channels.
  std::vector<int> axes;
  /// For im2col: what is added to every base pixel on each spatial axis, as i32.
  std::vector<Expr> offsets;
};
using Operand = std::variant<RegisterTile, MemoryTile, MappedTile>;

/// Issues an intrinsic. Every thread of its issuing unit must run the call together.
struct Call {
  std::shared_ptr<const Intrinsic> intrinsic;
  /// The result, then the sources.
  std::vector<Operand> operands;
  /// For Completion::kMbarrier: the barrier that is credited with the result's bytes.
  std::optional<Address> barrier;
  /// If set, a mask of cluster ranks. The result and the credit go to each of those CTAs.
  Expr multicast;
  /// For a source that `zero_fills`: if set and false, it is not read and the result is zero. Its
  /// address is still computed, and may then lie outside its array.
  Expr predicate;
  /// For a product that `can_overwrite`: if set and false, it adds to zero, not to its result.
  Expr accumulates;
  /// For a load through a tensor map: it only asks L2 for its source, and has no other effect.
  bool prefetches = false;
};

struct Stmt {
  std::variant<Let, Assign, Declare, Store, Move, Shuffle, Vote, Atomic, For, If, Comment, Barrier,
               Fence, Commit, Wait, MbarrierInit, MbarrierArrive, MbarrierWait, SetRegisters,
               AwaitPreviousKernel, PrefetchTensorMap, Call>
      kind;
};

}  // namespace tilewright::kir
