// The parts of the worker that need no GPU.

#include "search/measure/worker/machine/array_kernels.h"
#include "search/measure/worker/machine/timing.h"
#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

using worker::Replayable;

TEST(ArrayKernels, CompileForTheOldestAndTheNewestArchitecture) {
  for (const int arch : {75, 90}) {
    EXPECT_THAT(worker::ArrayKernels::compile(arch).ptx, testing::HasSubstr(".entry compare"));
  }
}

/// A graph of ten launches whose replays take these times, and then the last for ever. Each replay
/// adds `name` to `order`.
Replayable scripted(std::vector<double> times, std::string& order, char name = 'a') {
  return {10, [times = std::move(times), &order, name] {
            const auto done = static_cast<size_t>(std::ranges::count(order, name));
            order += name;
            return times[std::min(done, times.size() - 1)];
          }};
}

TEST(Replays, HoldWholeTurnsThroughTheOperands) {
  EXPECT_EQ(worker::launches_per_replay(5, 200, worker::kSoloReplay), 200);
  EXPECT_EQ(worker::launches_per_replay(190, 2, worker::kRaceReplay), 10);
  EXPECT_EQ(worker::launches_per_replay(100, 3, worker::kRaceReplay), 12);
  EXPECT_EQ(worker::launches_per_replay(1e6, 200, worker::kSoloReplay), 1);
}

TEST(Replays, TheFirstAndAnOutlierDoNotCount) {
  std::string order;
  const Timing timing = worker::time_alone(scripted({900, 500, 4000, 500}, order), std::nullopt);
  EXPECT_EQ(timing.microseconds, 50);
  EXPECT_EQ(timing.spread, 0);
}

TEST(Replays, AreFewerTheClearerALoserIs) {
  const auto replays = [](double to_beat) {
    std::string order;
    EXPECT_EQ(worker::time_alone(scripted({1000}, order), to_beat).microseconds, 100);
    return order.size();
  };
  EXPECT_EQ(replays(40), 1);
  EXPECT_EQ(replays(80), 4);
  EXPECT_EQ(replays(99), 15);
}

TEST(Replays, ARaceWarmsUpAndThenRotatesWhoStarts) {
  std::string order;
  const std::array graphs{scripted({999, 90, 100, 110}, order, 'a'), scripted({200}, order, 'b'),
                          scripted({300}, order, 'c')};
  const std::vector<Timing> timings = worker::time_in_turn(graphs, 0);
  EXPECT_EQ(order, "abcabcbcacab");
  EXPECT_EQ(timings.at(0).microseconds, 10);
  EXPECT_DOUBLE_EQ(timings.at(0).spread, 0.05);
  EXPECT_EQ(timings.at(2).microseconds, 30);
}

}  // namespace
}  // namespace tilewright::test
