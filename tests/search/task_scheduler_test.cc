#include "search/api/task_scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <latch>

#include "search/api/search.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

using TaskWeights = std::vector<std::optional<double>>;

struct Played {
  /// The seconds that each job got, and when each worker ended.
  std::vector<double> shares;
  std::vector<double> ends;
};

/// As if each job took exactly its time.
Played play(const TaskWeights& weights, size_t workers, double seconds) {
  TaskScheduler scheduler(weights, workers, Seconds(seconds));
  Played played{std::vector<double>(weights.size()), std::vector<double>(workers)};
  while (true) {
    const auto free = std::ranges::min_element(played.ends);
    const auto turn = scheduler.next(free - played.ends.begin(), Seconds(*free));
    if (!turn) return played;
    if (weights[turn->job]) *free += played.shares[turn->job] = turn->time.value().count();
  }
}

auto about(double seconds) { return DoubleNear(seconds, 1e-9); }

TEST(TaskScheduler, OneWorkerSharesItsTimeByTheWeightsAndKeepsNoneForWhatIsNotSearched) {
  EXPECT_THAT(play({1, std::nullopt, 3}, 1, 45).shares, ElementsAre(12.5, 0, 32.5));
}

TEST(TaskScheduler, SeveralWorkersPoolTheirTime) {
  const Played played = play({1, 1, 1, 1, 1, 1}, 3, 20);
  EXPECT_THAT(played.shares, ::testing::Each(about(10)));
  EXPECT_THAT(played.ends, ::testing::Each(about(20)));
}

TEST(TaskScheduler, TheLargestWeightStartsFirstAndGetsNoMoreThanOneWorkerHas) {
  const Played played = play({1, 3, 1000}, 2, 45);
  EXPECT_THAT(played.shares, ElementsAre(about(12.5), about(32.5), about(45)));
  EXPECT_THAT(played.ends, ::testing::Each(about(45)));
}

TEST(TaskScheduler, TimeThatIsLeftOverGoesToLaterJobsAndOneThatIsLateStillRuns) {
  TaskScheduler scheduler({1, 1, 1}, 1, Seconds(30));
  EXPECT_EQ(scheduler.next(0, Seconds(0)).value().time, Seconds(10));
  EXPECT_EQ(scheduler.next(0, Seconds(2)).value().time, Seconds(14));
  EXPECT_GT(scheduler.next(0, Seconds(31)).value().time, Seconds(0));
  EXPECT_FALSE(scheduler.next(0, Seconds(32)));
}

TEST(TaskScheduler, TooShortATimeGoesToTheLargestWeightsAndEndsTheWholeList) {
  TaskScheduler scheduler({1, 9, 1, 1, 1, 1}, 1, Seconds(6));
  EXPECT_EQ(scheduler.next(0, Seconds(0)).value().job, 1);
  EXPECT_GT(scheduler.next(0, Seconds(5)).value().left.value(), Seconds(1));
  EXPECT_LE(scheduler.next(0, Seconds(7)).value().left.value(), Seconds(0));
}

class TaskRunnerTest : public ::testing::Test {
 protected:
  TaskRunnerTest() {
    for (int i = 0; i < 3; ++i) workers.push_back({Store(path), std::make_unique<ToyCard>()});
  }

  ScratchFolder folder;
  std::filesystem::path path = folder.path() / "a.db";
  std::vector<DeviceWorker> workers;
};

TEST_F(TaskRunnerTest, ThreeCardsSearchAtOnceIntoOneFile) {
  std::vector<DesignSpace> spaces(5, toy_space());
  for (size_t i = 0; i < spaces.size(); ++i) {
    spaces[i].workload = parse(fmt::format("matmul m=64 n=64 k={}", 64 + i));
  }
  std::latch all_started(3);
  TaskRunner runner(
      TaskScheduler(TaskWeights(spaces.size()), workers.size(), std::nullopt), workers,
      [&](const TaskScheduler::Turn& turn, DeviceWorker& worker, const std::stop_token&) {
        if (turn.job < 3) all_started.arrive_and_wait();
        search(spaces[turn.job], worker.store, *worker.measurer, {.trials = 6}, 1);
        return spaces[turn.job].workload.text();
      });
  const Store store(path);
  for (size_t i = 0; i < spaces.size(); ++i) {
    EXPECT_EQ(runner.report_of(i), spaces[i].workload.text());
    EXPECT_EQ(store.counts(subject_of(spaces[i])).trials, 6);
    EXPECT_TRUE(best_record(spaces[i], store));
  }
  for (const DeviceWorker& worker : workers)
    EXPECT_GE(dynamic_cast<ToyCard&>(*worker.measurer).timings, 6);
}

TEST_F(TaskRunnerTest, TimeThatAWorkerIsExcusedIsNotTakenFromLaterSearches) {
  const auto an_hour_ago = std::chrono::steady_clock::now() - std::chrono::hours(1);
  TaskRunner runner(
      TaskScheduler({1, 1}, 1, Seconds(1000)), std::span(workers).first(1),
      [](const TaskScheduler::Turn& turn, DeviceWorker& worker, const std::stop_token&) {
        worker.excused = std::chrono::hours(1);
        return turn.time > Seconds(1) ? "ample" : "none";
      },
      an_hour_ago);
  EXPECT_EQ(runner.report_of(0), "none");
  EXPECT_EQ(runner.report_of(1), "ample");
}

/// The default schedule builds only after another candidate has been measured, and is the best.
TEST_F(TaskRunnerTest, ASearchWhoseTimeIsUpStillWaitsForTheDefaultSchedule) {
  DesignSpace space = toy_space();
  const std::string slow_source = default_candidate(space).source;
  std::promise<void> measured;
  std::once_flag once;
  space.compile = [&, gate = measured.get_future().share()](Candidate& candidate) {
    if (candidate.source == slow_source) gate.wait();
    candidate.binary.image = "cubin";
  };
  ToyCard card;
  card.behaviour = [&](const Schedule& schedule) {
    std::call_once(once, [&] { measured.set_value(); });
    return right_in(to_string(decisions_of(state_of(schedule).trace)) == slow_source ? 1 : 2);
  };
  const Outcome outcome = search(space, workers[0].store, card, {.time = Seconds(1e-9)}, 2);
  EXPECT_EQ(outcome.best.value().time.microseconds, 1);
}

TEST_F(TaskRunnerTest, AJobThatFailsCostsOnlyItself) {
  TaskRunner runner(TaskScheduler(TaskWeights(8), workers.size(), std::nullopt), workers,
                    [](const TaskScheduler::Turn& turn, DeviceWorker&, const std::stop_token&) {
                      if (turn.job == 1) refuse("nothing is valid");
                      return std::to_string(turn.job);
                    });
  EXPECT_EQ(runner.report_of(0), "0");
  EXPECT_THAT([&] { runner.report_of(1); },
              ::testing::ThrowsMessage<ScheduleError>("nothing is valid"));
  EXPECT_EQ(runner.report_of(7), "7");
}

TEST_F(TaskRunnerTest, WhenItIsAbandonedRunningJobsStopAndNoOtherStarts) {
  std::latch started(2);
  std::atomic<int> stopped = 0;
  {
    const TaskRunner runner(
        TaskScheduler(TaskWeights(8), workers.size(), std::nullopt), workers,
        [&](const TaskScheduler::Turn&, DeviceWorker&, const std::stop_token& stop) {
          started.count_down();
          while (!stop.stop_requested()) std::this_thread::yield();
          return std::to_string(++stopped);
        });
    started.wait();
  }
  EXPECT_EQ(stopped, 2);
}

}  // namespace
}  // namespace tilewright
