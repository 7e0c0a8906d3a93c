// Copy groups, shuffles, reads of a partner's memory, relaxed barriers and im2col maps.

#include <gtest/gtest.h>

#include "intrinsics/intrinsics.h"
#include "tests/simulate/reports.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::kir {
namespace {

// ---- Copy groups ----

/// Each of 32 threads copies 4 elements to each half of a shared array.
struct CopyGroups : ::testing::Test {
  PlanBuilder builder;
  Memory in = builder.input("in", f32, {256});
  Memory out = builder.output("out", f32, {32});
  Memory ring = builder.shared("ring", f32, 256);
  std::vector<Tensor> inputs{tabulated(f32, {256}, std::identity{})};
  Commit commit{Queue::kCopy};
  Barrier barrier{Barrier::Kind::kCta};

  Call fill(int64_t half, int64_t shift = 0, Expr predicate = {}) const {
    const Var x = Var::below("x", 4);
    const Expr first = (lane_id() * 4) + (half * 128);
    return {.intrinsic = find_intrinsic({"cp_async", {f32}, {4}}),
            .operands = {MemoryTile{{ring, first}, {{x}, x}},
                         MemoryTile{{in, first + shift}, {{x}, x}}},
            .predicate = std::move(predicate)};
  }
  static Wait wait(int64_t pending) { return {Queue::kCopy, pending}; }
  /// Writes out an element that the thread `lane ^ distance` has copied.
  Store use(int64_t half, int64_t distance) const {
    return {{out, lane_id()}, load({ring, ((lane_id() ^ distance) * 4) + (half * 128)})};
  }
};

TEST_F(CopyGroups, AWaitCompletesAllButTheLatestGroups) {
  const auto using_half = [&](int64_t half) {
    return builder.with(fill(0), commit, fill(1), commit, wait(1), use(half, 0), wait(0));
  };
  EXPECT_EQ(simulate(using_half(0), inputs),
            std::vector{tabulated(f32, {32}, [](int64_t at) { return 4 * at; })});
  EXPECT_TRUE(reports(Fault::kRace,
                      R"(reads ring\[128\] while the write by a copy of thread 0 .* in flight)",
                      using_half(1), inputs));
}

TEST_F(CopyGroups, AWaitIgnoresWhatIsNotCommitted) {
  EXPECT_TRUE(
      reports(Fault::kRace, "in flight", builder.with(fill(0), wait(0), use(0, 0)), inputs));
}

TEST_F(CopyGroups, AnotherThreadNeedsTheWaitAndThenABarrier) {
  EXPECT_NO_THROW(simulate(builder.with(fill(0), commit, wait(0), barrier, use(0, 1)), inputs));
  EXPECT_TRUE(reports(Fault::kRace, "a copy of thread 1",
                      builder.with(fill(0), commit, wait(0), use(0, 1)), inputs));
  EXPECT_TRUE(reports(Fault::kRace, "a copy of thread 1",
                      builder.with(fill(0), commit, barrier, wait(0), use(0, 1)), inputs));
}

TEST_F(CopyGroups, ASlotIsRefilledOnlyAfterItsReadersAreDone) {
  const auto refilling = [&](const auto& between) {
    return builder.with(fill(0), commit, wait(0), barrier, use(0, 1), between, fill(0), commit,
                        wait(0));
  };
  EXPECT_NO_THROW(simulate(refilling(barrier), inputs));
  EXPECT_TRUE(reports(Fault::kRace, "a copy of thread 0 .* after the read by thread 1",
                      refilling(Comment{}), inputs));
}

TEST_F(CopyGroups, TheAsynchronousProxyNeedsAFenceAfterTheWait) {
  const Memory copied = builder.output("copied", f32, {128});
  builder.kernel.maps = {
      std::make_shared<const TensorMapInfo>(TensorMapInfo{"map", copied, {128}, {1}, {128}})};
  const Var x = Var::below("x", 128);
  const If store =
      when(equal(lane_id(), 0),
           Call{find_intrinsic({"tma_store", {f32}, {128}}),
                {MappedTile{builder.kernel.maps[0], {0}, {0}}, MemoryTile{{ring, 0}, {{x}, x}}}},
           Commit{Queue::kBulk}, Wait{Queue::kBulk});
  const Fence fence{Fence::Kind::kAsyncProxy};
  EXPECT_NO_THROW(
      simulate(builder.with(fill(0), commit, wait(0), fence, barrier, store, use(0, 0)), inputs));
  EXPECT_TRUE(reports(Fault::kRace, "no proxy fence follows the landing of a copy of thread 0",
                      builder.with(fill(0), commit, fence, wait(0), barrier, store, use(0, 0)),
                      inputs));
}

TEST_F(CopyGroups, AnArrivalThatFollowsCopiesPublishesThem) {
  const Address landed{builder.shared("landed", i64, 1), 0};
  const If set_up = when(equal(lane_id(), 0), MbarrierInit{landed, 32});
  const auto arriving = [&](bool follows_copies) {
    return builder.with(set_up, barrier, fill(0),
                        MbarrierArrive{.barrier = landed, .follows_copies = follows_copies},
                        MbarrierWait{landed, 0}, use(0, 1), commit, wait(0));
  };
  EXPECT_NO_THROW(simulate(arriving(true), inputs));
  EXPECT_TRUE(reports(Fault::kRace, "a copy of thread 1", arriving(false), inputs));
}

TEST_F(CopyGroups, ACopyIsAlignedInBoundsAndOverBeforeTheExit) {
  const auto running = [&](const Call& copy) {
    return builder.with(copy, commit, wait(0), use(1, 0));
  };
  EXPECT_TRUE(reports(Fault::kMisaligned, R"(in\[130\] must be aligned to 16)", running(fill(1, 2)),
                      inputs));
  EXPECT_TRUE(reports(Fault::kOutOfBounds, R"(in\[256\])", running(fill(1, 4)), inputs));
  EXPECT_NO_THROW(simulate(running(fill(1, 4, less(lane_id(), 31))), inputs));
  EXPECT_TRUE(reports(Fault::kProtocol, "may exit while a copy of thread 0",
                      builder.with(fill(0), commit), inputs));
}

// ---- Shuffles ----

TEST(Shuffles, NeedTheWholeWarpAndCarryPoison) {
  PlanBuilder builder;
  const Memory out = builder.output("out", i32, {32});
  const Memory cells = builder.shared("cells", i32, 32);
  const Variable theirs = make_variable("theirs");
  const Shuffle shuffle{theirs, load({cells, lane_id()}), 16};
  const Expr is_low = less(lane_id(), 16);
  EXPECT_TRUE(reports(Fault::kProtocol, "a shuffle needs the whole warp, but thread 16",
                      builder.with(when(is_low, shuffle))));
  EXPECT_TRUE(reports(Fault::kPoison, R"(thread 0 of CTA 0 writes out\[0\])",
                      builder.with(when(is_low, Store{{cells, lane_id()}, 1}), shuffle,
                                   Store{{out, lane_id()}, theirs})));
}

// ---- Clusters ----

/// Each CTA of two writes out what the other has put in its own shared memory.
struct RemoteReads : ::testing::Test {
  PlanBuilder builder{32, 2, 2};
  Memory out = builder.output("out", i32, {64});
  Memory cells = builder.shared("cells", i32, 32);
  Store put{{cells, lane_id()}, cta_id()};
  Store take{{out, (cta_id() * 32) + lane_id()}, load({cells, lane_id(), cta_id() ^ 1})};
  Barrier barrier{Barrier::Kind::kCluster};
  Barrier relaxed{.kind = Barrier::Kind::kCluster, .relaxed = true};
};

TEST_F(RemoteReads, OnlyAFullBarrierPublishesAWrite) {
  EXPECT_EQ(simulate(builder.with(put, barrier, take, barrier), {}),
            std::vector{tabulated(i32, {64}, [](int64_t at) { return 1 - (at / 32); })});
  EXPECT_TRUE(reports(Fault::kRace, R"(reads cells\[0\] with no synchronisation after the write)",
                      builder.with(put, relaxed, take, barrier)));
}

TEST_F(RemoteReads, TheOwnerNeitherExitsNorOverwritesMeanwhile) {
  EXPECT_TRUE(reports(Fault::kProtocol, "CTA 0 may exit while .* a read from thread 0 of CTA 1",
                      builder.with(put, barrier, take)));
  EXPECT_TRUE(reports(Fault::kRace, R"(writes cells\[0\] with no synchronisation after the read)",
                      builder.with(put, barrier, take, relaxed, put)));
}

TEST(RelaxedBarrier, PublishesOnlyAnMbarrierThatIsFencedBeforeIt) {
  PlanBuilder builder(32, 2, 2);
  const Address mbarrier{builder.shared("greeting", DType::kI64, 1), 0};
  const If init = when(equal(lane_id(), 0), MbarrierInit{mbarrier, 32});
  const Fence fence{Fence::Kind::kMbarrierInit};
  const Barrier relaxed{.kind = Barrier::Kind::kCluster, .relaxed = true};
  const MbarrierArrive greet{mbarrier, {}, cta_id() ^ 1};
  const Barrier full{Barrier::Kind::kCluster};
  EXPECT_NO_THROW(simulate(builder.with(init, fence, relaxed, greet, full), {}));
  EXPECT_TRUE(reports(Fault::kProtocol, "may exit while an arrival",
                      builder.with(init, fence, relaxed, greet, relaxed)));
  EXPECT_TRUE(reports(Fault::kProtocol, "no synchronisation after its initialisation",
                      builder.with(init, relaxed, fence, greet, relaxed)));
}

// ---- im2col ----

/// Loads 8 pixels of a row of 6 that is padded by 1, for a filter of 3.
struct PixelRun : ::testing::Test {
  Im2col im2col{{-1}, {-1}, {1}, 8};
  int64_t start = -1;
  int64_t tap = 0;

  ::testing::AssertionResult is_reported(Fault fault, const std::string& pattern) const {
    PlanBuilder builder;
    const Memory in = builder.input("in", f32, {1, 6, 4});
    const Address landed{builder.shared("landed", DType::kI64, 1), 0};
    builder.kernel.maps = {std::make_shared<const TensorMapInfo>(
        TensorMapInfo{"map", in, {1, 6, 4}, {24, 4, 1}, {1, 1, 4}, 0, im2col})};
    const Var y = Var::below("y", 8);
    const Var x = Var::below("x", 4);
    const Call copy{find_intrinsic({"tma_load_im2col", {f32}, {8, 4}}),
                    {MemoryTile{{builder.shared("box", f32, 32), 0}, {{y, x}, y * 4 + x}},
                     MappedTile{builder.kernel.maps[0], {0, start, 0}, {}, {tap}}},
                    landed};
    return reports(fault, pattern,
                   builder.with(when(equal(lane_id(), 0), MbarrierInit{landed, 1}, copy)),
                   {Tensor::zeros(f32, {1, 6, 4})});
  }
};

TEST_F(PixelRun, StartsWithinItsCorners) {
  start = 5;
  EXPECT_TRUE(is_reported(Fault::kOutOfBounds, "starts at 5 on axis 1, outside its corners"));
}

TEST_F(PixelRun, KeepsToTheHardwaresLimits) {
  tap = -1;
  EXPECT_TRUE(is_reported(Fault::kProtocol, "cannot take the offset -1"));
  im2col.pixels = 16;
  EXPECT_TRUE(is_reported(Fault::kProtocol,
                          R"(has the box \[16, 4\], but the instruction moves \[8, 4\])"));
  im2col = {{-1}, {-1}, {9}, 8};
  EXPECT_TRUE(is_reported(Fault::kProtocol, "cannot step by 9"));
  im2col = {{-1}, {40000}, {1}, 8};
  EXPECT_TRUE(is_reported(Fault::kProtocol, "cannot have the corners -1 and 40000"));
}

}  // namespace
}  // namespace tilewright::kir
