// What each primitive says when it is not legal.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/schedule/programs.h"

namespace tilewright::testing {
namespace {

/// `step` must be refused with the message, and change nothing.
#define EXPECT_REFUSED(step, message) expect_refused([&] { step; }, message, __LINE__)

class Refusal : public ::testing::Test {
 protected:
  Refusal() { start(kBiasedProduct); }

  void start(const char* program) {
    s = unscheduled(program);
    a = s.get_block(0);
    b = s.get_block(1);
    la = s.get_loops(a);
    lb = s.get_loops(b);
  }

  void expect_refused(const std::function<void()>& step, const std::string& message, int line) {
    const ::testing::ScopedTrace place(__FILE__, line, "");
    const std::string before = s.ir() + s.trace();
    EXPECT_THAT(step, ::testing::ThrowsMessage<ScheduleError>(::testing::HasSubstr(message)));
    EXPECT_EQ(s.ir() + s.trace(), before);
  }

  Schedule s = unscheduled(kBiasedProduct);
  /// The first two blocks, and their loops.
  BlockRef a{};
  BlockRef b{};
  std::vector<LoopRef> la;
  std::vector<LoopRef> lb;
};

TEST_F(Refusal, OfLookUpsAndDecisions) {
  EXPECT_REFUSED(s.get_block(2), "get_block: there is no block 2: the program has 2");
  EXPECT_REFUSED(s.get_tile(a), "block C is in no tile");
  EXPECT_REFUSED(s.sample_categorical("depth", {}), "no choice of depth fits");
  EXPECT_REFUSED(s.sample_perfect_tile("i", la[0], 1, 4), "two factors or more");
  s.split(la[0], {2, 3});
  EXPECT_REFUSED(s.unroll(la[0]), "an earlier step has removed that loop");
  start(kRangedProduct);
  EXPECT_REFUSED(s.sample_perfect_tile("i", la[0], 2, 4), "the extent M, which has no divisors");
}

TEST_F(Refusal, OfSplit) {
  EXPECT_REFUSED(s.split(la[0], {kRest, kRest}), "at most one that takes the rest");
  EXPECT_REFUSED(s.split(la[0], {kRest, -2}), "the factors must be positive");
  EXPECT_REFUSED(s.split(la[0], {2, 4}), "multiply to 8, but loop i has 6 iterations");
  s.unroll(la[0]);
  EXPECT_REFUSED(s.split(la[0], {2, 3}), "loop i has been given a mode already");
  start(kRangedProduct);
  EXPECT_REFUSED(s.split(la[0], {2, kRest}), "its first factor must take the rest");
  const std::vector<LoopRef> i = s.split(la[0], {kRest, 2});
  s.reorder({la[1], i[1]});
  const LoopRef mixed = s.fuse({i[0], la[1]});
  EXPECT_REFUSED(s.split(mixed, {kRest, 3}), "the factors do not divide the dynamic extent");
}

TEST_F(Refusal, OfFuseAndReorder) {
  EXPECT_REFUSED(s.fuse({}), "no loop was given");
  EXPECT_REFUSED(s.fuse({la[0], la[2]}), "loop k is not the whole body of loop i");
  EXPECT_REFUSED(s.fuse({la[1], la[2]}), "both spatial and reducing iterators of block C");
  EXPECT_REFUSED(s.reorder({}), "no loop was given");
  EXPECT_REFUSED(s.reorder({la[0], lb[1]}), "not distinct loops of one nest");
  EXPECT_REFUSED(s.reorder({la[0], la[0]}), "not distinct loops of one nest");
  s.reverse_compute_at(b, la[1]);
  EXPECT_REFUSED(s.reorder({la[2], la[1]}), "loop j holds more than the next loop");
  start(kRangedProduct);
  s.reorder({la[1], la[0]});
  EXPECT_REFUSED(s.fuse({la[1], la[0]}), "loop i has a dynamic extent, and is not the outermost");
}

TEST_F(Refusal, OfMerge) {
  EXPECT_REFUSED(s.merge({la[0]}), "two loops or more");
  EXPECT_REFUSED(s.merge({la[0], la[0]}), "the loops are not distinct");
  EXPECT_REFUSED(s.merge({la[0], lb[1]}), "loops i and j are not siblings");
  s.reorder({lb[1], lb[0]});
  EXPECT_REFUSED(s.merge({la[0], lb[1]}), "loops i and j run different iterations");
  s.reorder({la[1], la[0]});
  const BlockRef init = s.decompose_reduction(a, la[1]);
  const LoopRef zeroes = s.get_loops(init)[0];
  EXPECT_REFUSED(s.merge({zeroes, la[1]}), "blocks C_init and C write one buffer");
  EXPECT_REFUSED(s.merge({zeroes, lb[1]}), "block C stands between the loops, and needs C_init");
  start(kStencil);
  EXPECT_REFUSED(s.merge({la[0], lb[0]}), "block Q needs what P computes in another iteration");
}

TEST_F(Refusal, OfLoopModes) {
  EXPECT_REFUSED(s.bind(la[2], Unit::kWarp), "loop k carries the reduction of block C");
  EXPECT_REFUSED(s.distribute({la[0]}, 0, 1), "the workers and the band must be positive");
  EXPECT_REFUSED(s.vectorize(la[1]), "holds more than one block, or another loop");
  const std::vector<LoopRef> k = s.split(la[2], {kRest, 4});
  EXPECT_REFUSED(s.bind(k[0], Unit::kThread), "loop k0 carries the reduction of block C");
  s.bind(la[0], Unit::kWarp);
  EXPECT_REFUSED(s.bind(la[1], Unit::kWarpgroup), "cannot stand inside the warp loop i");
  const LoopRef wide = s.split(k[1], {kRest, 64})[1];
  EXPECT_REFUSED(s.bind(wide, Unit::kThread), "has 64 iterations, but a warp has only 32");
  start(kRangedProduct);
  EXPECT_REFUSED(s.unroll(la[0]), "loop i has the dynamic extent M");
}

TEST_F(Refusal, OfMulticast) {
  const BlockRef rows = s.reindex(a, 0, Scope::kShared);
  const BlockRef columns = s.reindex(a, 1, Scope::kShared);
  const std::vector<LoopRef> i = s.split(la[0], {2, 3});
  for (const BlockRef copy : {rows, columns}) s.compute_at(copy, i[0]);
  const LoopRef own = s.split(s.get_loops(rows).back(), {2, 5})[0];
  const std::vector<LoopRef> common = s.split(s.get_loops(columns).back(), {2, 5});
  const LoopRef results = s.split(la[1], {2, 2})[0];
  EXPECT_REFUSED(s.multicast(common[0], i[0]), "loop i0 is no cluster loop around k0");
  s.bind(i[0], Unit::kCluster);
  EXPECT_REFUSED(s.multicast(common[1], i[0]), "loop k1 has 5 iterations for 2 CTAs");
  EXPECT_REFUSED(s.multicast(own, i[0]), "block A_shared differs along the cluster loop i0");
  EXPECT_REFUSED(s.multicast(results, i[0]), "block C does not write shared memory");
}

TEST_F(Refusal, OfPrefetchAndCacheHint) {
  const BlockRef fill = s.reindex(a, 0, Scope::kShared);
  EXPECT_REFUSED(s.cache_hint(a, 0, Eviction::kFirst), "A_shared is not in global memory");
  s.compute_at(fill, la[2]);
  EXPECT_REFUSED(s.prefetch(la[2], 1), "loop k has no producer");
  s.pipeline(la[2], {fill}, 2, 0, Unit::kWarp);
  EXPECT_REFUSED(s.prefetch(la[2], 1), "only a dependent launch");
  s.dependent_launch();
  EXPECT_REFUSED(s.prefetch(la[2], 0), "must be positive, not 0");
}

TEST_F(Refusal, OfPipeline) {
  const BlockRef fill = s.reindex(a, 0, Scope::kShared);
  EXPECT_REFUSED(s.pipeline(la[2], {fill}, 2), "block A_shared is not inside loop k");
  const BlockRef earlier = s.cache_read(fill, 0, Scope::kRegister);
  s.compute_at(fill, la[2]);
  EXPECT_REFUSED(s.pipeline(la[2], {}, 2), "a pipeline needs a fill");
  EXPECT_REFUSED(s.pipeline(la[2], {fill}, 2, 2), "a pipeline of 2 stages cannot lag by 2");
  EXPECT_REFUSED(s.pipeline(la[2], {fill}, 2, 0, Unit::kGrid), "a warp or a warpgroup, not a grid");
  EXPECT_REFUSED(s.pipeline(la[2], {a}, 2), "block C is no copy into shared memory");
  EXPECT_REFUSED(s.pipeline(la[1], {fill}, 2), "to its readers in the body of loop j");
  s.compute_at(earlier, la[2]);
  EXPECT_REFUSED(s.pipeline(la[2], {fill}, 2), "cannot run ahead of A_register");
  s.bind(la[0], Unit::kWarp);
  EXPECT_REFUSED(s.pipeline(la[2], {fill}, 2),
                 "share one pipeline, but loop i around it parts them");
  const LoopRef uneven = s.split(s.split(la[2], {2, 5})[1], {kRest, 2})[1];
  EXPECT_REFUSED(s.pipeline(uneven, {fill}, 2, 0, Unit::kWarp), "skips some of its iterations");
  EXPECT_REFUSED(s.rfactor(uneven), "skips some of its iterations, and holds other blocks");
}

TEST_F(Refusal, OfACopyForSeveralProducts) {
  start(kGatedProducts);
  EXPECT_REFUSED(s.reindex(std::vector<BlockRef>{}, 0, Scope::kShared), "no block was given");
  EXPECT_REFUSED(s.reindex({a, b}, 1, Scope::kShared), "G and U do not have factor 1 in common");
}

TEST_F(Refusal, OfCaches) {
  EXPECT_REFUSED(s.reindex({b, b}, 0, Scope::kShared), "block D is no sum of products");
  EXPECT_REFUSED(s.reindex(b, kResult, Scope::kShared), "cached by cache_write");
  EXPECT_REFUSED(s.reindex(a, 2, Scope::kShared), "the factors 0 and 1, not 2");
  EXPECT_REFUSED(s.cache_read(std::vector<BlockRef>{}, 0, Scope::kShared), "no block was given");
  EXPECT_REFUSED(s.cache_read(a, kResult, Scope::kShared), "cached by cache_write");
  EXPECT_REFUSED(s.cache_read(a, 2, Scope::kShared), "block C has 2 loads, and no operand 2");
  EXPECT_REFUSED(s.cache_read({a, b}, 0, Scope::kShared), "block D does not read A");
  EXPECT_REFUSED(s.cache_write(b, Scope::kShared, {a}), "block C does not read D");
  s.reverse_compute_at(b, la[0]);
  EXPECT_REFUSED(s.cache_read(b, 0, Scope::kShared), "C is computed in the loops of its reader");
  EXPECT_REFUSED(s.cache_write(a, Scope::kShared), "block C shares its loops with another");
}

TEST_F(Refusal, OfComputeAt) {
  EXPECT_REFUSED(s.compute_at(a, la[0]), "loop i is one of the block's own");
  EXPECT_REFUSED(s.compute_at(b, la[0]), "D is an output, needed whole");
  s.unroll(lb[1]);
  s.transform_block_layout(a, {{0, 1}, {2}});
  EXPECT_REFUSED(s.compute_at(a, lb[0]), "iterators of block C are not the axes of its result");
  start(kRowStatistics);
  const LoopRef sums = s.get_loops(s.get_block(2))[0];
  EXPECT_REFUSED(s.compute_at(b, sums), "block Y reads E outside loop i");
  const BlockRef unread = s.cache_write(a, Scope::kGlobal, {b});
  EXPECT_REFUSED(s.compute_at(unread, lb[0]), "no block reads Top");
}

TEST_F(Refusal, OfReverseComputeAt) {
  EXPECT_REFUSED(s.reverse_compute_at(a, lb[0]), "loop i holds no producer of block C");
  EXPECT_REFUSED(s.reverse_compute_at(b, la[2]), "block C is still reducing over loop k");
  const LoopRef ragged = s.split(s.fuse({la[0], la[1]}), {kRest, 3})[0];
  EXPECT_REFUSED(s.reverse_compute_at(b, ragged), "finishes no whole box of C");

  start(kStencil);
  EXPECT_REFUSED(s.reverse_compute_at(b, la[0]),
                 "does not read the result of P element by element");

  start(kRowStatistics);
  const BlockRef total = s.get_block(2);
  const BlockRef result = s.get_block(3);
  EXPECT_REFUSED(s.reverse_compute_at(result, lb[0]), "block Total must run after E is complete");
  s.bind(lb[1], Unit::kThread);
  EXPECT_REFUSED(s.reverse_compute_at(total, lb[1]), "loop j carries the reduction of block Total");
  s.reverse_compute_at(total, lb[0]);
  EXPECT_REFUSED(s.reverse_compute_at(result, lb[1]),
                 "Total writes what is read here, but not inside");

  start(kGatedProducts);
  const BlockRef gated = s.get_block(2);
  const LoopRef rows = s.split(la[0], {2, 2})[0];
  const std::vector<LoopRef> interleaved = s.split(lb[0], {2, 2});
  s.reorder({interleaved[1], interleaved[0]});
  const LoopRef merged = s.merge({rows, interleaved[1]});
  EXPECT_REFUSED(s.reverse_compute_at(gated, merged), "finishes no whole box of U");
}

TEST_F(Refusal, OfInlining) {
  EXPECT_REFUSED(s.compute_inline(a), "block C is a reduction");
  EXPECT_REFUSED(s.compute_inline(b), "D is an output, and must be stored");
  start(kStencil);
  const BlockRef doubled = s.get_block(2);
  EXPECT_REFUSED(s.reverse_compute_inline(a), "block P reads only inputs");
  EXPECT_REFUSED(s.reverse_compute_inline(b), "block Q does not read each element of P once");
  s.pad(b, {3, 3});
  EXPECT_REFUSED(s.reverse_compute_inline(doubled), "block Q is padded beyond its result");
  start(kRowStatistics);
  const BlockRef copy = s.cache_read(s.get_block(2), 0, Scope::kShared);
  EXPECT_REFUSED(s.reverse_compute_inline(copy), "E has other readers");
}

TEST_F(Refusal, OfPad) {
  EXPECT_REFUSED(s.pad(a, {4, 4}), "block C has 3 iterators, not 2");
  EXPECT_REFUSED(s.pad(a, {4, 4, 0}), "a multiple must be positive, not 0");
  s.pad(a, {4, 1, 1});
  s.set_scope(a, kResult, Scope::kRegister);
  EXPECT_REFUSED(s.pad(b, {4, 1}), "no iterator of block C spans axis 0 of its result");
  s.split(lb[1], {2, 2});
  EXPECT_REFUSED(s.pad(a, {1, 8, 1}), "the loops of block D have been changed");
  start(kStencil);
  s.set_scope(a, kResult, Scope::kShared);
  EXPECT_REFUSED(s.pad(b, {1, 8}), "block Q does not index P by j alone");
}

TEST_F(Refusal, OfChangesToIterators) {
  EXPECT_REFUSED(s.transform_block_layout(a, {{0, 1}}), "name each of the 3 iterators of C once");
  EXPECT_REFUSED(s.transform_block_layout(a, {{0}, {1, 2}}),
                 "one of the iterators j and k reduces");
  EXPECT_REFUSED(s.split_iterator(a, 3, 2), "block C has no iterator 3");
  EXPECT_REFUSED(s.split_iterator(a, 0, 4), "4 does not divide the extent 6 of iterator i");
  start(kRangedProduct);
  EXPECT_REFUSED(s.transform_block_layout(a, {{1, 0}, {2}}), "is not the first of its group");
}

TEST_F(Refusal, OfChangesToReductions) {
  EXPECT_REFUSED(s.rfactor(la[0]), "loop i carries 0 reductions, not one");
  EXPECT_REFUSED(s.decompose_reduction(b, lb[0]), "block D has no initial value");
  EXPECT_REFUSED(s.decompose_reduction(a, lb[0]), "block C is not inside loop i");
  const std::vector<LoopRef> k = s.split(la[2], {2, 5});
  EXPECT_REFUSED(s.decompose_reduction(a, k[1]), "loop k0 reduces, and stands outside loop k1");
  s.reverse_compute_at(b, la[1]);
  EXPECT_REFUSED(s.decompose_reduction(a, la[0]), "block D reads the result inside loop i");
  s.decompose_reduction(a, k[0]);
  EXPECT_REFUSED(s.rfactor(k[0]), "block C is part of a decomposed reduction");
}

TEST_F(Refusal, OfChangesToTypes) {
  EXPECT_REFUSED(s.convert_factor(a, 0, bf16), "f16 cannot become bf16");
  start(kGatedProducts);
  EXPECT_REFUSED(s.convert_factor(a, 0, e4m3), "i8 cannot become e4m3");
  EXPECT_REFUSED(s.narrow_sums(a), "the workload does not allow f16_sums");
  EXPECT_REFUSED(s.hoist_cast(a, 0), "is no plain load of a temporary");
  s = Schedule(parse("matmul m=2 n=2 k=2 dtype=bf16 allow=f16_sums"), "sm_90");
  a = s.get_block(0);
  EXPECT_REFUSED(s.narrow_sums(a), "are not f16");
}

TEST_F(Refusal, OfChangesToBuffers) {
  EXPECT_REFUSED(s.set_scope(a, 0, Scope::kShared), "A is the caller's memory");
  EXPECT_REFUSED(s.storage_align(a, 0, 8), "A is not in shared memory");
  EXPECT_REFUSED(s.assume_aligned(a, 0, 24), "a power of two up to 256, not 24");
  for (const int64_t factor : {0, 1}) s.reindex(a, factor, Scope::kShared);
  EXPECT_REFUSED(s.assume_aligned(a, 0, 16), "A_shared is not in global memory");
  EXPECT_REFUSED(s.transform_layout(a, 0, {0, 0}, 0), "each of the 2 axes of A_shared once");
  EXPECT_REFUSED(s.transform_layout(a, 0, {0, 1}, -8), "a panel cannot be -8 wide");
  EXPECT_REFUSED(s.swizzle(a, 0, 16), "32, 64 or 128 bytes, not 16");
  EXPECT_REFUSED(s.multi_buffer(a, 0, 0), "a buffer cannot have 0 copies");
  EXPECT_REFUSED(s.storage_align(a, 0, -1), "a row cannot be padded by -1");
  s.swizzle(a, 0, 32);
  s.storage_align(a, 1, 8);
  EXPECT_REFUSED(s.storage_align(a, 0, 8), "the rows of A_shared are swizzled");
  EXPECT_REFUSED(s.swizzle(a, 1, 32), "the rows of B_shared are padded");
  start(kRangedProduct);
  const BlockRef copy = s.cache_read(a, 0, Scope::kGlobal);
  EXPECT_REFUSED(s.storage_align(copy, kResult, 8), "axis 1 of A_global has a dynamic extent");
}

TEST_F(Refusal, OfTiles) {
  const TileRef tile = s.blockize(la[1]);
  EXPECT_REFUSED(s.blockize(la[0]), "loop i is not part of a perfect nest around one block");
  EXPECT_REFUSED(s.unroll(la[2]), "loop k is part of a tile");
  EXPECT_REFUSED(s.cache_write(a, Scope::kShared), "block C is part of a tile");
  EXPECT_REFUSED(s.unannotate(tile), "the tile has no annotation");
  EXPECT_REFUSED(s.annotate(tile, {"nothing"}), "there is no intrinsic 'nothing'");
  EXPECT_REFUSED(s.tensorize(tile, {"wgmma", {f16}, {8}}),
                 "the tile's loops have the extents [4, 10]");
  start(kRangedProduct);
  EXPECT_REFUSED(s.blockize(la[2]), "loop k does not always run the same iterations");
}

TEST_F(Refusal, OfATensorizedTile) {
  s = Schedule(parse("matmul m=64 n=8 k=16 layout=nt"), "sm_90");
  a = s.get_block(0);
  la = s.get_loops(a);
  for (const int64_t factor : {0, 1}) s.reindex(a, factor, Scope::kShared);
  s.decompose_reduction(a, la[0]);
  const TileRef tile = s.blockize(la[0]);
  const IntrinsicName wgmma{"wgmma", {f16}, {8}};
  EXPECT_REFUSED(s.tensorize(tile, {"wgmma", {bf16}, {8}}), "does not compute what wgmma<bf16, 8>");
  EXPECT_REFUSED(s.tensorize(tile, wgmma), "the scope global, and the intrinsic needs register");
  s.set_scope(a, kResult, Scope::kRegister);
  s.tensorize(tile, wgmma);
  EXPECT_REFUSED(s.unannotate(tile), "the tile has been tensorized already");
}

}  // namespace
}  // namespace tilewright::testing
