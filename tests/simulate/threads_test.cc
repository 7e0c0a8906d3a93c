// Kernels of ordinary threads: control, memory, poison, barriers.

#include <gtest/gtest.h>

#include "tests/simulate/reports.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::kir {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor counting(int64_t count) { return tabulated(i32, {count}, std::identity{}); }

/// Two warps, with an element for each thread in the input, the output and a shared array.
struct TwoWarps : ::testing::Test {
  PlanBuilder builder{64};
  Expr thread = builder.thread;
  Memory in = builder.input("in", i32, {64});
  Memory out = builder.output("out", i32, {64});
  Memory stage = builder.shared("stage", i32, 64);
  std::vector<Tensor> inputs{counting(64)};

  Store fill{{stage, thread}, load({in, thread})};
  Barrier cta_barrier{Barrier::Kind::kCta};
  Barrier warp_barrier{Barrier::Kind::kWarp};

  Store emit(Expr value) const { return {{out, thread}, std::move(value)}; }
  Store emit_staged(Expr offset) const { return emit(load({stage, std::move(offset)})); }

  template <typename Function>
  void expect_output(const Plan& plan, Function value_at) const {
    EXPECT_EQ(simulate(plan, inputs), std::vector{tabulated(i32, {64}, value_at)});
  }
};

// ---- Control ----

TEST_F(TwoWarps, LanesLeaveALoopAtDifferentTimes) {
  const Variable sum = make_variable("sum");
  const Variable i = make_variable("i");
  expect_output(builder.with(Let{sum, 0}, repeat(i, thread, Assign{sum, Expr(sum) + i}), emit(sum)),
                [](int64_t t) { return t * (t - 1) / 2; });
}

TEST_F(TwoWarps, EachLaneTakesItsOwnSideOfNestedBranches) {
  const If inner{less(thread, 40), block(emit(1)), block(emit(2))};
  expect_output(builder.with(If{equal(thread % 2, 0), block(inner), block(emit(3))}),
                [](int64_t t) { return t % 2 != 0 ? 3 : 1 + (t / 40); });
}

TEST_F(TwoWarps, SelectAndConjunctionSkipWhatTheyDoNotNeed) {
  const Expr next = load({in, thread + 1});
  const Expr odd_next = both(less(thread, 63), equal(next % 2, 1));
  expect_output(builder.with(emit(select(odd_next, next, -1))),
                [](int64_t t) { return t % 2 == 0 ? t + 1 : -1; });
}

TEST_F(TwoWarps, ALoopThatNeverStepsIsADeadlock) {
  EXPECT_TRUE(reports(Fault::kDeadlock, "a loop never ends",
                      builder.with(For{make_variable("i"), 0, 4, thread}), inputs));
}

TEST_F(TwoWarps, AddressArithmeticMustNotOverflow) {
  constexpr int64_t kLarge = int64_t{1} << 30;
  EXPECT_TRUE(reports(Fault::kOverflow, "thread 2 overflows i32",
                      builder.with(emit(thread * kLarge / kLarge)), inputs));
  const Expr wide = resize(DType::kI64, thread) * kLarge;
  expect_output(builder.with(emit(resize(i32, wide / kLarge))), std::identity{});
  EXPECT_TRUE(reports(Fault::kOverflow, "thread 2 narrows 2147483648",
                      builder.with(emit(resize(i32, wide))), inputs));
  EXPECT_TRUE(reports(Fault::kOverflow, "thread 0 divides -1 by 2",
                      builder.with(emit((thread - 1) / 2)), inputs));
}

// ---- Bounds and alignment ----

TEST_F(TwoWarps, EveryScopeHasBounds) {
  EXPECT_TRUE(reports(Fault::kOutOfBounds,
                      R"(^test: CTA 0, warp 1: thread 63 accesses in\[64\] out of bounds)",
                      builder.with(emit(load({in, thread + 1}))), inputs));
  EXPECT_TRUE(reports(Fault::kOutOfBounds, R"(thread 0 accesses stage\[-1\])",
                      builder.with(Store{{stage, thread - 1}, 0}), inputs));
  const Memory own = make_memory("own", i32, Scope::kRegister, 4);
  EXPECT_TRUE(reports(Fault::kOutOfBounds, R"(thread 4 accesses own\[4\])",
                      builder.with(Declare{own}, Store{{own, thread}, 0}), inputs));
}

TEST_F(TwoWarps, TheGapsOfAPitchedTensorAreOutOfBounds) {
  Global& pitched = builder.plan.globals.back();
  pitched.shape = {8, 8};
  pitched.strides = {10, 1};
  const Plan right = builder.with(Store{{out, (thread / 8 * 10) + (thread % 8)}, thread});
  EXPECT_EQ(simulate(right, inputs), std::vector{tabulated(i32, {8, 8}, std::identity{})});
  EXPECT_TRUE(reports(Fault::kOutOfBounds, R"(writes out\[8\], which lies in a gap)",
                      builder.with(emit(0)), inputs));
}

TEST_F(TwoWarps, SharedArraysLieWithinTheKernelsBytes) {
  builder.kernel.shared_bytes -= 1;
  EXPECT_TRUE(reports(Fault::kOutOfBounds, "stage does not fit", builder.with(), inputs));
}

TEST_F(TwoWarps, AMoveNeedsTheAlignmentThatThePlanPromises) {
  const Plan aligned =
      builder.with(when(less(thread, 16), Move{{out, thread * 4}, {in, thread * 4}, 4}));
  expect_output(aligned, std::identity{});

  EXPECT_TRUE(reports(Fault::kMisaligned, R"(moves 16 bytes at in\[2\])",
                      builder.with(when(equal(thread, 0), Move{{out, 0}, {in, 2}, 4})), inputs));
  Plan unpromised = aligned;
  unpromised.globals.front().alignment = 8;
  EXPECT_TRUE(reports(Fault::kMisaligned, R"(moves 16 bytes at in\[0\])", unpromised, inputs));
}

// ---- Poison ----

TEST_F(TwoWarps, PoisonIsReportedWhereItMatters) {
  const Expr poison = load({stage, thread}) + 1;
  EXPECT_TRUE(reports(Fault::kPoison, R"(writes out\[0\] with a value that depends on unwritten)",
                      builder.with(emit(poison)), inputs));
  EXPECT_TRUE(reports(Fault::kPoison, "an address in in depends on unwritten",
                      builder.with(emit(load({in, poison}))), inputs));
  EXPECT_TRUE(reports(Fault::kPoison, "a branch depends on unwritten",
                      builder.with(when(less(poison, 5), emit(0))), inputs));
  EXPECT_TRUE(reports(Fault::kPoison, R"(writes out\[0\])",
                      builder.with(emit(select(less(poison, 5), 1, 2))), inputs));
}

TEST_F(TwoWarps, PoisonMayBeMovedAndDropped) {
  const Variable junk = make_variable("junk");
  expect_output(builder.with(Let{junk, load({stage, thread}) * 3}, Store{{stage, thread}, junk},
                             emit(select(less(thread, 0), junk, thread))),
                std::identity{});
}

TEST_F(TwoWarps, RegistersForgetAtEachDeclaration) {
  const Memory own = make_memory("own", i32, Scope::kRegister, 1);
  const Variable i = make_variable("i");
  const For loop =
      repeat(i, 2, Declare{own}, when(equal(i, 0), Store{{own, 0}, 7}), emit(load({own, 0})));
  EXPECT_TRUE(reports(Fault::kPoison, R"(writes out\[0\])", builder.with(loop), inputs));
}

TEST_F(TwoWarps, EveryOutputElementMustBeWritten) {
  EXPECT_TRUE(reports(Fault::kPoison, R"(out\[63\] is never written)",
                      builder.with(when(less(thread, 63), emit(0))), inputs));
}

// ---- Races and barriers ----

TEST_F(TwoWarps, ABarrierOrdersAWriteBeforeARead) {
  expect_output(builder.with(fill, cta_barrier, emit_staged(63 - thread)),
                [](int64_t t) { return 63 - t; });
}

TEST_F(TwoWarps, ARaceIsFoundEvenIfTheRunWentWell) {
  // The first warp has long finished when the second reads.
  EXPECT_TRUE(reports(
      Fault::kRace,
      R"(thread 32 of CTA 0 reads stage\[0\] with no synchronisation after the write by thread 0 )",
      builder.with(fill, warp_barrier, emit_staged(lane_id())), inputs));
}

TEST_F(TwoWarps, LanesOfOneWarpNeedABarrierToo) {
  expect_output(builder.with(fill, warp_barrier, emit_staged(thread ^ 1)),
                [](int64_t t) { return t ^ 1; });
  EXPECT_TRUE(reports(Fault::kRace, "thread 0 of CTA 0 reads .* the write by thread 1 ",
                      builder.with(fill, emit_staged(thread ^ 1)), inputs));
}

TEST_F(TwoWarps, AWriteMustWaitForEveryReader) {
  const Store read = emit_staged(32);
  const If rewrite = when(equal(thread, 0), Store{{stage, 32}, 0});
  EXPECT_TRUE(reports(Fault::kRace, R"(thread 0 of CTA 0 writes stage\[32\] .* read by thread 32 )",
                      builder.with(fill, cta_barrier, read, warp_barrier, rewrite), inputs));
  expect_output(builder.with(fill, cta_barrier, read, cta_barrier, rewrite),
                [](int64_t) { return 32; });
}

TEST_F(TwoWarps, TwoWritesRace) {
  EXPECT_TRUE(reports(Fault::kRace,
                      R"(thread 1 of CTA 0 writes out\[0\] .* the write by thread 0 )",
                      builder.with(Store{{out, thread / 2}, 0}), inputs));
}

TEST_F(TwoWarps, NothingOrdersTwoClusters) {
  builder.kernel.ctas = 2;
  EXPECT_TRUE(reports(Fault::kRace, "of CTA 1 writes .* after the write by thread .* of CTA 0",
                      builder.with(cta_barrier, emit(0), cta_barrier), inputs));
}

TEST_F(TwoWarps, ArraysThatShareBytesRace) {
  const Memory alias = builder.shared("alias", f16, 2);
  builder.kernel.shared.back().byte_offset = 0;
  const If overwrite = when(equal(thread, 40), Store{{alias, 1}, Expr(Scalar::of(f16, 1))});
  EXPECT_TRUE(reports(Fault::kRace, R"(writes alias\[1\] .* the write by thread 0 )",
                      builder.with(fill, overwrite), inputs));
}

TEST_F(TwoWarps, ABarrierThatAWarpSkipsIsADeadlock) {
  EXPECT_TRUE(reports(Fault::kDeadlock,
                      "warp 0 waits for the CTA's barrier, which 32 of 64 threads",
                      builder.with(when(less(thread, 32), cta_barrier)), inputs));
}

TEST_F(TwoWarps, ABarrierNeedsWholeWarps) {
  EXPECT_TRUE(reports(Fault::kProtocol, "needs the whole warp, but thread 16 does not reach it",
                      builder.with(when(less(thread, 16), cta_barrier)), inputs));
}

TEST_F(TwoWarps, GroupsMustNotShareANamedBarrier) {
  EXPECT_TRUE(reports(Fault::kProtocol, "more than 32 threads may be at barrier 1 together",
                      builder.with(Barrier{Barrier::Kind::kNamed, 1, 32}), inputs));
  EXPECT_TRUE(reports(Fault::kProtocol, "there is no barrier 16",
                      builder.with(Barrier{Barrier::Kind::kNamed, 16, 64}), inputs));
}

// ---- The launch ----

TEST_F(TwoWarps, ADependentLaunchMustAwaitTheKernelBefore) {
  builder.kernel.dependent_launch = true;
  expect_output(builder.with(AwaitPreviousKernel{}, emit(thread)), std::identity{});
  EXPECT_TRUE(reports(Fault::kProtocol, "accesses in before it has awaited the previous kernel",
                      builder.with(fill, AwaitPreviousKernel{}), inputs));
}

TEST_F(TwoWarps, AnInputIsNeverWritten) {
  EXPECT_TRUE(reports(Fault::kProtocol, "the input in is written",
                      builder.with(Store{{in, thread}, 0}), inputs));
}

TEST_F(TwoWarps, AKernelSeesAllThatTheOneBeforeWrote) {
  const Memory between = builder.global("between", i32, {64}, BufferRole::kTemporary);
  Plan plan = builder.with(Store{{between, thread}, thread});
  plan.kernels.push_back(builder.with(emit(load({between, 63 - thread}))).kernels.front());
  expect_output(plan, [](int64_t t) { return 63 - t; });
}

TEST(Simulate, TheGridFollowsTheSizes) {
  PlanBuilder builder(20);
  const Expr n = builder.size("N", {0, 100});
  const Memory in = builder.input("in", i32, {n});
  const Memory out = builder.output("out", i32, {n});
  builder.kernel.ctas = (n + 19) / 20;
  const Expr i = (cta_id() * 20) + builder.thread;
  const Plan plan = builder.with(when(less(i, n), Store{{out, i}, load({in, i})}));

  for (const int64_t size : {0, 1, 20, 41, 100}) {
    const std::vector inputs{counting(size)};
    EXPECT_EQ(simulate(plan, inputs, std::vector{size}), inputs) << size;
  }
  const auto running = [&](const std::vector<Tensor>& inputs, const std::vector<int64_t>& sizes) {
    return [=, &plan] { simulate(plan, inputs, sizes); };
  };
  EXPECT_THAT(running({counting(101)}, {101}),
              ThrowsMessage<InputError>(HasSubstr("N is 101, which is outside its range 0..100")));
  EXPECT_THAT(running({counting(5)}, {}),
              ThrowsMessage<InputError>(HasSubstr("1 dynamic sizes, but 0 are given")));
  EXPECT_THAT(running({}, {5}), ThrowsMessage<InputError>(HasSubstr("1 inputs, but 0 are given")));
  EXPECT_THAT(running({counting(4)}, {5}),
              ThrowsMessage<InputError>(HasSubstr("in is i32[5], but the tensor given")));
}

}  // namespace
}  // namespace tilewright::kir
