// Scheduling by hand. docs/scheduling.md walks through an example.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/detail.h"
#include "tilewright/hardware.h"
#include "tilewright/intrinsic_name.h"
#include "tilewright/workload.h"

namespace tilewright {

/// Handles name what a step returned. They hold in that schedule and in its later copies, until a
/// step removes what they name.
enum class BlockRef : int {};
enum class LoopRef : int {};
enum class TileRef : int {};

/// As a factor of `split`: as many as are needed.
inline constexpr std::int64_t kRest = std::numeric_limits<std::int64_t>::min();

/// As an operand of a block: what it writes. Its loads count from 0, left to right.
inline constexpr std::int64_t kResult = -1;

/// A workload's loop nests, and the trace of the steps that have been applied to them.
///
/// Every step keeps what the program computes. One that is not legal throws ScheduleError, and
/// leaves the schedule as it was. A block is "unattached" while it has a top-level nest to itself.
class Schedule {
 public:
  /// Starts from the unscheduled program. `architecture` is one of sm_75 to sm_121 for
  /// a GPU, and portable, avx2, avx2_vnni, avx512 or avx512_vnni for a CPU.
  Schedule(const Workload& workload, std::string_view architecture);
  /// Replays a saved trace. Throws InputError if the text is no trace, and ScheduleError, naming
  /// the step, if one does not apply.
  static Schedule from_json(std::string_view json);

  Schedule(const Schedule& other);
  Schedule(Schedule&& other) noexcept;
  Schedule& operator=(const Schedule& other);
  Schedule& operator=(Schedule&& other) noexcept;
  ~Schedule();

  const Workload& workload() const;
  /// The loop nests and the steps, as text for people.
  std::string ir() const;
  std::string trace() const;
  /// The trace with its workload and target: all that is needed to rebuild the kernel.
  std::string to_json() const;

  // ---- Finding things ----

  /// The block at this position, in the order in which the program now runs them.
  BlockRef get_block(std::int64_t position);
  /// The loops around a block, outermost first.
  std::vector<LoopRef> get_loops(BlockRef block);

  // ---- Decisions ----

  /// Has the search choose one of `options`; by hand, takes the first. The trace keeps the choice
  /// under `name`.
  std::int64_t sample_categorical(std::string_view name, const std::vector<std::int64_t>& options);
  /// The same for alternatives that are words. Returns a position.
  std::size_t sample_branch(std::string_view name, const std::vector<std::string>& options);
  /// Chooses `count` factors whose product is the loop's extent, outermost first, for `split`. The
  /// last is at most `max_innermost`. The first takes what the others leave.
  std::vector<std::int64_t> sample_perfect_tile(std::string_view name, LoopRef loop,
                                                std::int64_t count, std::int64_t max_innermost);

  // ---- Loops ----

  /// `for i < 100` by {kRest, 32} becomes `for a < 4: for b < 32`, where i = 32 a + b and i < 100.
  /// Without kRest, the factors must multiply to the extent.
  std::vector<LoopRef> split(LoopRef loop, const std::vector<std::int64_t>& factors);
  /// `for i < 4: for j < 8` becomes `for f < 32`, where i = f / 8 and j = f % 8.
  LoopRef fuse(const std::vector<LoopRef>& loops);
  /// Puts these loops of one perfect nest in this order, in the places that they held.
  void reorder(const std::vector<LoopRef>& loops);
  /// `for i: A` and `for j: B` become `for i: A; B`. The loops must be siblings, serial and of one
  /// extent, and none may need what another computes in a different iteration.
  LoopRef merge(const std::vector<LoopRef>& loops);
  /// Runs the iterations, which must be independent, on one unit each. A loop that holds nothing
  /// but a reduction over it may be bound to threads, which then combine their terms.
  void bind(LoopRef loop, Unit unit);
  /// Has a CPU's cores share the iterations, which must be independent. No loop around it may be
  /// parallel.
  void parallel(LoopRef loop);
  void unroll(LoopRef loop);
  /// On a GPU, lets each access of an innermost loop be as wide as its alignment and its guards
  /// allow. On a CPU, its iterations become the lanes of vectors, unless they depend on each other.
  void vectorize(LoopRef loop);
  /// Deals the iterations of directly nested loops in turn to `workers` CTAs or clusters. So that
  /// those running together share operands in L2, `band` iterations of the last but one loop are
  /// walked before the last loop steps.
  void distribute(const std::vector<LoopRef>& loops, std::int64_t workers, std::int64_t band);
  /// Stream-K, for a reducing loop inside distributed ones. In the tiles of the last `waves` waves,
  /// the workers divide its iterations evenly, and each takes at least `least`. The one that is
  /// last to complete a piece of a tile adds all its pieces in a fixed order, and runs what follows
  /// the loop. At sizes where that would save fewer than `least` iterations, tiles stay whole.
  void stream_k(LoopRef loop, std::int64_t waves, std::int64_t least);
  /// For a distributed loop over padded tiles of one axis: each launch narrows them to the least
  /// multiple of `granule` that needs no more waves than whole tiles would.
  void balance(LoopRef loop, std::int64_t granule);
  /// For the last of distributed loops, along which tiles grow longer or shorter, as under a causal
  /// mask: walks it from both ends, and gives each worker a long tile and then a short one.
  void pair_tiles(LoopRef loop);
  /// Where `loop` holds a copy that is the same for every iteration of the cluster loop `rank`,
  /// has each CTA run one iteration, and send it to all.
  void multicast(LoopRef loop, LoopRef rank);
  /// Has a `producer` of their own (a warp or a warpgroup) run the `fills` ahead of the rest of the
  /// loop, in `depth` stages of buffers. A stage is released `lag` iterations after it was read,
  /// which lets that many batches of asynchronous MMAs stay in flight. With no producer, all
  /// threads run the fills, `depth` - 1 iterations ahead.
  void pipeline(LoopRef loop, const std::vector<BlockRef>& fills, std::int64_t depth,
                std::int64_t lag = 0, std::optional<Unit> producer = std::nullopt);
  /// For a loop whose body starts and ends with a product by wgmma: delays the last product until
  /// the next iteration's first has been issued, so that what lies between them runs meanwhile.
  void overlap(LoopRef loop);
  /// Has the warpgroups take turns to issue the two products of an overlapped loop.
  void ping_pong(LoopRef loop);
  /// Has a loop skip the iterations in which a mask on indices leaves it nothing to change. To skip
  /// terms whose weight is zero, the workload must allow `rescale`. A loop of any mode also skips
  /// those that have none of the rows that `group_rows` has sorted.
  void trim(LoopRef loop);

  // ---- Blocks ----

  /// In `C[i, j] += f32(A[k, 2 i]) * ...`, gives factor 0 a buffer indexed by the iterators that it
  /// uses, in the block's order: `As[i, k] = A[k, 2 i]`. Returns that new block.
  BlockRef reindex(BlockRef block, std::int64_t factor, Scope scope);
  /// The same with one copy for several blocks over the same domain that have the factor in common.
  BlockRef reindex(const std::vector<BlockRef>& readers, std::int64_t factor, Scope scope);
  /// `C[i] = f(A[i + 1])` becomes `As[a] = A[a]` for all of A, then `C[i] = f(As[i + 1])`. Returns
  /// the copy, unattached.
  BlockRef cache_read(BlockRef block, std::int64_t operand, Scope scope);
  /// The same with one copy for several readers. The operand is that of the first.
  BlockRef cache_read(const std::vector<BlockRef>& readers, std::int64_t operand, Scope scope);
  /// `C[i] = f(i)` becomes `Cs[i] = f(i)`, then `C[i] = Cs[i]`. Returns the copy. The `readers`
  /// read Cs in place of C.
  BlockRef cache_write(BlockRef block, Scope scope, const std::vector<BlockRef>& readers = {});
  /// Moves an unattached block into a loop around all its readers, to compute at each iteration
  /// just what they read there.
  void compute_at(BlockRef block, LoopRef loop);
  /// Moves an unattached block into a loop around its producer, to consume at each iteration just
  /// what was finished there. If it reduces over what the loop walks, it accumulates there.
  void reverse_compute_at(BlockRef block, LoopRef loop);
  /// `T[i] = f(i)`, then `U[i] = g(T[i + 1])` becomes `U[i] = g(f(i + 1))`. T's rounding is kept.
  void compute_inline(BlockRef block);
  /// `T[i, j] = f(i, j)`, then `U[j, i] = g(T[i, j])` becomes `U[j, i] = g(f(i, j))`, in T's loops.
  void reverse_compute_inline(BlockRef block);
  /// Rounds each iterator's extent up to its multiple, and with it the shared and register buffers
  /// that it indexes and the blocks on their other side. Global accesses get guards, and added
  /// terms of a reduction change nothing. None of these blocks may have been tiled or moved.
  void pad(BlockRef block, const std::vector<std::int64_t>& multiples);
  /// Moves a reduction's initial value into a block of its own, just before `loop`. Returns it.
  BlockRef decompose_reduction(BlockRef block, LoopRef loop);
  /// For `a`, `C[i] += f(i, 8 a + b)` becomes `P[a, i] += f(i, 8 a + b)` in the same loops, then
  /// `C[i] += P[a, i]`. P is global until `set_scope` moves it. Returns the second block, which
  /// is unattached unless a reader of C shares these loops.
  BlockRef rfactor(LoopRef loop);
  /// `C[i] += f(i, j) * a[i] / b[i]` becomes `S[i] += f(i, j)`, `R[i] = a[i] / b[i]` and
  /// `C[i] = S[i] * R[i]`, through any roundings of the term. The sum must be unscheduled, and the
  /// workload allow `rescale`.
  void hoist_factors(BlockRef block);
  /// For an unscheduled `M[i] = amax(j) x`: each sum of terms with a factor `exp(x - m)`, where m
  /// is M or the maximum of several M, takes it from one new block E against M, and is repaired
  /// after its last term. Returns E. The workload must allow `rescale`.
  BlockRef rebase(BlockRef maximum);
  /// Moves unattached blocks, in order, into a loop as `reverse_compute_at` does. But one that
  /// `rebase` made may read a maximum that the loop is still taking: the sums of its terms are then
  /// repaired whenever that maximum moves. Their initial values go before the loop.
  void rolling_update(const std::vector<BlockRef>& blocks, LoopRef loop);
  /// Gives an unscheduled block one iterator, and one new loop, for each group of positions of its
  /// old iterators, which are fused with the first outermost. An empty group makes a spatial
  /// iterator of extent 1. A temporary result is reshaped to the new spatial iterators, unless a
  /// reader has been scheduled.
  void transform_block_layout(BlockRef block, const std::vector<std::vector<std::int64_t>>& groups);
  /// Likewise turns the iterator i at `position` into two, a and b, with i = `inner` a + b.
  /// `inner` must divide its extent.
  void split_iterator(BlockRef block, std::int64_t position, std::int64_t inner);
  /// For an unscheduled reduction of `select(e % m == c, x, identity)`, where the index e has the
  /// reducing iterator at `position`: visits only those of its values at which that holds.
  void skip_terms(BlockRef block, std::int64_t position);
  /// For unscheduled sums of products whose `factor` is read at one index from data, as in
  /// `W[E[i], j, k]`: sorts the rows i by that index into tiles of `rows`, over each of which it is
  /// constant. Returns the blocks that sort, in order.
  std::vector<BlockRef> group_rows(const std::vector<BlockRef>& products, std::int64_t factor,
                                   std::int64_t rows);
  /// In a sum of products, `f32(A[i, k])` becomes `f32(f16(A[i, k]))`, so that `reindex` converts
  /// on the way in. The factor must have 8 bits and `type` be f16 or bf16, which is exact.
  void convert_factor(BlockRef block, std::int64_t factor, DType type);
  /// Has a sum of products of f16 accumulate in f16. The workload must allow `f16_sums`.
  void narrow_sums(BlockRef block);
  /// `As[i, k] = A[i, k]` and `C[i, j] += f32(As[i, k]) * ...` become `As[i, k] = f32(A[i, k])` and
  /// `C[i, j] += As[i, k] * ...`, so that each element is converted once.
  void hoist_cast(BlockRef block, std::int64_t factor);

  // ---- Constants ----

  /// Has a new, unattached block compute a part of a block's value into global memory, once for
  /// each value that it can take: `S[k / 128] + 1` gets an element for each 128 of k. An integer
  /// that fits a byte is stored in one. The parts are the value, then those of each of its operands
  /// in turn.
  BlockRef extract(BlockRef block, std::int64_t part);
  /// Packs the last axis of an unscheduled block's result into one i32, its first element lowest.
  /// The values must be integers that are known to fit their share of the bits.
  void pack_bits(BlockRef block);
  /// Moves a block that depends only on constants into the preparation, which runs once for many
  /// launches. Its result must be a global temporary, and it must keep a nest to itself.
  void prepare(BlockRef block);

  // ---- Buffers, each named by an operand of a block ----

  /// Moves a temporary to another kind of memory.
  void set_scope(BlockRef block, std::int64_t operand, Scope scope);
  /// Stores a shared buffer with its axes in `order`. If `panel` is not 0, the last of them is cut
  /// into panels that wide, which follow one another: [r, c] lies at [c / panel, r, c % panel].
  void transform_layout(BlockRef block, std::int64_t operand,
                        const std::vector<std::int64_t>& order, std::int64_t panel);
  /// Permutes the 16-byte units in a shared buffer's rows of 32, 64 or 128 `bytes`, as TMA and
  /// wgmma expect, so that a column is spread over all banks.
  void swizzle(BlockRef block, std::int64_t operand, std::int64_t bytes);
  /// Leaves `padding` unused elements after each row of a shared buffer, against bank conflicts,
  /// or of a global temporary, to align its rows.
  void storage_align(BlockRef block, std::int64_t operand, std::int64_t padding);
  /// Has successive iterations use `copies` of a shared buffer in turn.
  void multi_buffer(BlockRef block, std::int64_t operand, std::int64_t copies);
  /// Relies on an input's or output's address being a multiple of `bytes`. A launch checks it.
  void assume_aligned(BlockRef block, std::int64_t operand, std::int64_t bytes);
  /// Says when L2 should give up the lines of a global buffer that tensor maps move.
  void cache_hint(BlockRef block, std::int64_t operand, Eviction eviction);

  // ---- Instructions ----

  /// Wraps the perfect nest from `loop` inward as a tile, which later steps leave whole.
  TileRef blockize(LoopRef loop);
  /// Notes the intrinsic that a tile is meant for. A postprocessor then tensorizes it.
  void annotate(TileRef tile, const IntrinsicName& intrinsic);
  /// Notes the intrinsic for the block that a postprocessor moves the tile's initial value to.
  void annotate_init(TileRef tile, const IntrinsicName& intrinsic);
  void unannotate(TileRef tile);
  /// Runs a tile as one instruction. Its loops must be the intrinsic's, in order.
  void tensorize(TileRef tile, const IntrinsicName& intrinsic);
  /// The tile around a block.
  TileRef get_tile(BlockRef block);

  /// Lets each kernel do its set-up while the one before it on the stream is still running.
  void dependent_launch();
  /// In such a launch, has the producer of a pipelined loop also ask L2 for what its first `steps`
  /// iterations load through tensor maps.
  void prefetch(LoopRef loop, std::int64_t steps);

  struct State;

 private:
  friend struct detail::Internals;
  explicit Schedule(State state);

  std::unique_ptr<State> state_;
};

}  // namespace tilewright
