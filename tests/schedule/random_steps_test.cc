#include "tests/schedule/random_steps.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "schedule/primitives.h"
#include "tests/schedule/meaning.h"
#include "tests/schedule/programs.h"
#include "tests/support/attention_schedule.h"
#include "tests/support/hopper_schedule.h"

namespace tilewright::testing {
namespace {

constexpr int kStepsInSequence = 40;

/// TILEWRIGHT_SEQUENCES=100000 explores further.
int sequence_count() {
  const char* count = std::getenv("TILEWRIGHT_SEQUENCES");
  return count != nullptr ? std::stoi(count) : 600;
}

/// Calls `check` after each step that has changed the program.
Schedule random_sequence(const Workload& workload, int seed,
                         const std::function<void(const Schedule&)>& check = {}) {
  Schedule schedule(workload, "sm_90");
  RandomSteps steps(schedule, seed);
  for (int i = 0; i < kStepsInSequence && !::testing::Test::HasFailure(); ++i) {
    const Program before = program_of(schedule);
    try {
      steps.take(static_cast<double>(i) / kStepsInSequence);
    } catch (const ScheduleError& error) {
      EXPECT_THAT(error.what(), ::testing::MatchesRegex("[a-z_]+: .+"));
    }
    const Program& after = program_of(schedule);
    if (check && (after.body != before.body || after.buffers != before.buffers)) check(schedule);
  }
  return schedule;
}

TEST(RandomSteps, AreRefusedOrKeepTheResult) {
  for (int seed = 0; seed < sequence_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Workload workload = parse(kSmallPrograms.at(seed % kSmallPrograms.size()));
    const Meaning meaning(workload, seed);
    random_sequence(workload, seed,
                    [&](const Schedule& schedule) { EXPECT_TRUE(meaning.is_kept_by(schedule)); });
  }
}

TEST(RandomSteps, KeepTheResultOfLookups) {
  const Workload workload = parse(kLookups);
  for (int seed = 0; seed < sequence_count() / 4 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Meaning meaning(workload, seed);
    random_sequence(workload, seed,
                    [&](const Schedule& schedule) { EXPECT_TRUE(meaning.is_kept_by(schedule)); });
  }
}

TEST(RandomSteps, EveryPrimitiveIsSavedAndReloaded) {
  std::vector<Schedule> schedules{hopper_schedule(parse("matmul m=300 n=256 k=128 layout=nt"))};
  Schedule& by_hand = schedules.front();
  by_hand.stream_k(by_hand.get_loops(by_hand.get_block(1)).at(3), 1, 1);
  by_hand.cache_hint(by_hand.get_block(1), 0, Eviction::kFirst);
  by_hand.dependent_launch();
  by_hand.prefetch(by_hand.get_loops(by_hand.get_block(1)).at(3), 2);
  Schedule& balanced = schedules.emplace_back(parse("matmul m=1..64 n=8 k=8"), "sm_80");
  const BlockRef product = balanced.get_block(0);
  balanced.pad(product, {16, 1, 1});
  const LoopRef tiles = balanced.split(balanced.get_loops(product)[0], {kRest, 16})[0];
  balanced.distribute({tiles}, 4, 1);
  balanced.balance(tiles, 2);
  Schedule& packing = schedules.emplace_back(parse(kCodedWeights), "sm_80");
  const BlockRef codes = packing.extract(packing.get_block(0), 2);
  packing.split_iterator(codes, 1, 4);
  packing.pack_bits(codes);
  packing.prepare(codes);
  schedules.push_back(attention_schedule(parse(kCausalAttention)));
  Schedule& routed = schedules.emplace_back(unscheduled(kRoutedProducts));
  routed.group_rows({routed.get_block(0), routed.get_block(1)}, 1, 2);
  for (int seed = 0; seed < 300; ++seed) {
    schedules.push_back(
        random_sequence(parse(kSmallPrograms.at(seed % kSmallPrograms.size())), seed));
  }
  std::set<std::string> saved;
  for (const Schedule& schedule : schedules) {
    const Schedule reloaded = Schedule::from_json(schedule.to_json());
    ASSERT_EQ(reloaded.ir(), schedule.ir());
    ASSERT_EQ(reloaded.to_json(), schedule.to_json());
    for (const Step& step : state_of(schedule).trace) saved.insert(step.primitive);
  }
  for (const Primitive* primitive : kPrimitives) {
    EXPECT_TRUE(saved.contains(std::string(primitive->name))) << primitive->name;
  }
}

}  // namespace
}  // namespace tilewright::testing
