// Schedules whose every step is legal, but which no kernel can carry out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/checking.h"
#include "tests/support/hopper_schedule.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void expect_refusal(const Schedule& schedule, const std::string& reason) {
  EXPECT_THAT([&] { plan_of(schedule); }, ThrowsMessage<ScheduleError>(HasSubstr(reason)));
}

/// A copy through a buffer of that scope, whose two sides each have a 4 x 32 nest of their own.
struct Relay {
  explicit Relay(Scope scope)
      : schedule(parse("input X: f32[2, 4, 32]\n"
                       "output Y: f32[b: 2, i: 4, j: 32] = X[b, i, j] + 1"),
                 "sm_90"),
        writer(schedule.get_block(0)),
        reader(schedule.cache_write(writer, scope)),
        first(schedule.get_loops(writer)) {
    schedule.reverse_compute_at(reader, first[0]);
    schedule.bind(first[0], Unit::kGrid);
    second = schedule.get_loops(reader);
  }

  Schedule schedule;
  BlockRef writer;
  BlockRef reader;
  std::vector<LoopRef> first;
  std::vector<LoopRef> second;
};

TEST(Owners, FollowTheFirstBoundAccess) {
  Relay relay(Scope::kRegister);
  relay.schedule.bind(relay.first[2], Unit::kThread);
  EXPECT_TRUE(is_right_in_simulator(relay.schedule));
}

TEST(Owners, MustAgree) {
  Relay relay(Scope::kRegister);
  relay.schedule.bind(relay.first[2], Unit::kThread);
  relay.schedule.bind(relay.second.end()[-2], Unit::kThread);
  expect_refusal(relay.schedule, "do not hold the registers");
}

TEST(Hazards, LetThreadsTradeThroughSharedMemory) {
  Relay relay(Scope::kShared);
  relay.schedule.bind(relay.first[1], Unit::kWarp);
  relay.schedule.bind(relay.first[2], Unit::kThread);
  relay.schedule.bind(relay.second.end()[-2], Unit::kThread);
  EXPECT_TRUE(is_right_in_simulator(relay.schedule));
}

TEST(Lowering, NeedsAScopeForAPrivateBuffer) {
  expect_refusal(Relay(Scope::kGlobal).schedule, "set its scope to shared or register");
}

TEST(Lowering, NamesABrokenLimitWithItsValue) {
  Schedule schedule = hopper_schedule(parse("matmul m=256 n=256 k=64 layout=nt"));
  schedule.multi_buffer(schedule.get_block(5), kResult, 3);
  expect_refusal(schedule, "245824 bytes of shared memory, and sm_90 has 232448");
}

TEST(Lowering, ChecksLayoutsAgainstEachInstruction) {
  Schedule schedule = hopper_schedule(parse("matmul m=256 n=256 k=64 layout=nt"));
  schedule.swizzle(schedule.get_block(1), kResult, 64);
  expect_refusal(schedule, "rows of 128 bytes");
}

TEST(Lowering, NeedsTheTargetToHaveEachInstruction) {
  const Schedule schedule = hopper_schedule(parse("matmul m=256 n=256 k=64 layout=nt"));
  Target older = hopper();
  older.arch = 89;
  EXPECT_THAT([&] { lower(state_of(schedule).program, older); },
              ThrowsMessage<ScheduleError>(HasSubstr("sm_89 has no tma_load<f16, 128, 64>")));
}

}  // namespace
}  // namespace tilewright::testing
