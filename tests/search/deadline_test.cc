// Time limits and cancellation, against stages that never end by themselves.

#include "support/deadline.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "search/api/search.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "support/parallel.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

[[noreturn]] void wait_for_deadline() {
  while (true) {
    check_deadline();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Deadline, PassesWithItsOuterOneButNotTheReverse) {
  const Deadline outer = Deadline().within(Seconds(1000));
  const Deadline inner = outer.within(Seconds(2000));
  EXPECT_LE(inner.left().value(), Seconds(1000));
  outer.within(std::nullopt).cancel();
  EXPECT_TRUE(finishes(inner, [] {}));
  outer.cancel();
  EXPECT_FALSE(finishes(inner, [] {}));
  EXPECT_TRUE(finishes(Deadline::current(), [] {}));
}

TEST(Deadline, AsksOnlyOnItsOwnThreadAndEndsTheHelpersToo) {
  const std::thread::id own = std::this_thread::get_id();
  std::atomic<int> waiting = 0;
  const Deadline asking = Deadline().asking([&] {
    EXPECT_EQ(std::this_thread::get_id(), own);
    EXPECT_FALSE(Deadline::current().is_set());
    return waiting < 3;
  });
  EXPECT_FALSE(finishes(asking, [&] {
    in_parallel(3, 3, [&](size_t) {
      ++waiting;
      wait_for_deadline();
    });
  }));
  EXPECT_TRUE(asking.is_cancelled());
}

TEST(CompileLimit, FollowsTheOtherCompilesAndGrowsUntilOneSucceeds) {
  CompileLimit limit(/*holds_up_all=*/false);
  const Seconds first = limit.get();
  limit.note_overrun(first);
  EXPECT_EQ(limit.get(), 2 * first);
  limit.note_success(Seconds(0.5));
  EXPECT_EQ(limit.get(), Seconds(10));
  limit.note_success(Seconds(7.5));
  EXPECT_EQ(limit.get(), Seconds(40));
}

/// Never gets past one stage.
class StuckCard : public ToyCard {
 public:
  void prepare(const Workload& workload, std::span<const int64_t> sizes) override {
    pass("reference");
    ToyCard::prepare(workload, sizes);
  }
  Measurement measure(const Candidate& candidate, std::optional<double> to_beat) override {
    pass("timing");
    return ToyCard::measure(candidate, to_beat);
  }
  Race race(std::span<const Candidate* const> candidates, bool with_vendor) override {
    pass("race");
    return ToyCard::race(candidates, with_vendor);
  }

  void pass(std::string_view stage) {
    if (stage != stuck_in) return;
    is_stuck = true;
    wait_for_deadline();
  }

  std::string stuck_in;
  std::atomic<bool> is_stuck = false;
};

class StuckSearch : public ::testing::TestWithParam<std::string> {
 protected:
  StuckSearch() {
    space.rules.insert(space.rules.begin(), [this](Schedule&, BlockRef) { card.pass("ranking"); });
    space.compile = [this, compile = space.compile](Candidate& candidate) {
      card.pass("compiling");
      compile(candidate);
    };
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  DesignSpace space = toy_space();
  StuckCard card;
};

TEST_P(StuckSearch, EndsWhenItIsCancelled) {
  card.stuck_in = GetParam();
  const auto until_stuck = [&](const Progress&) { return !card.is_stuck; };
  const Outcome outcome = search(space, store, card, {.trials = 2, .on_progress = until_stuck}, 2);
  EXPECT_EQ(outcome.ending, Ending::kCancelled);
  EXPECT_EQ(outcome.best.has_value(), GetParam() == "race");
  EXPECT_EQ(store.counts(subject_of(space)).failed, 0);
}

TEST_P(StuckSearch, EndsAtItsTimeLimitAndKeepsTheStoredWinner) {
  const TrialId winner = search(space, store, card, {.trials = 1}, 1).best.value().trial.id;
  card.stuck_in = GetParam();
  card.behaviour = [](const Schedule&) { return right_in(1e3); };
  const Outcome outcome = search(space, store, card, {.time = Seconds(0.3)}, 2);
  EXPECT_EQ(outcome.ending, Ending::kTime);
  EXPECT_EQ(outcome.best.value().trial.id, winner);
}

TEST_P(StuckSearch, EndsWithItsListAndSaysIfItHasNoKernel) {
  card.stuck_in = GetParam();
  const Deadline::Scope list(Deadline().within(Seconds(0.2)));
  const Outcome outcome = search(space, store, card, {.time = Seconds(100), .trials = 2}, 2);
  EXPECT_EQ(outcome.ending, Ending::kTime);
  EXPECT_EQ(lack_of_time(outcome).has_value(), outcome.trials == 0);
}

TEST_P(StuckSearch, PassesOnWhatItsCallbackThrows) {
  card.stuck_in = GetParam();
  const auto throws = [&](const Progress&) {
    return card.is_stuck ? throw std::range_error("mine") : true;
  };
  EXPECT_THROW(search(space, store, card, {.trials = 2, .on_progress = throws}, 2),
               std::range_error);
}

INSTANTIATE_TEST_SUITE_P(Stages, StuckSearch,
                         ::testing::Values("ranking", "compiling", "reference", "timing", "race"),
                         [](const auto& info) { return info.param; });

TEST(SearchInTurns, MeasuresItsFirstCandidateWithoutTheRestOfTheBatchOnceTimeIsUp) {
  DesignSpace space = toy_space();
  space.target = architecture("avx2").value();
  const std::string first = default_candidate(space).source;
  space.compile = [&, compile = space.compile](Candidate& candidate) {
    if (candidate.source != first) wait_for_deadline();
    compile(candidate);
  };
  const ScratchFolder folder;
  Store store(folder.path() / "a.db");
  ToyCard card;
  const Outcome outcome = search(space, store, card, {.time = Seconds(1e-3)}, 2);
  EXPECT_EQ(outcome.trials, 1);
  EXPECT_THAT(to_string(outcome.rejections), ::testing::Not(::testing::HasSubstr("stopped")));
}

TEST(InterruptedRace, StillDisqualifiesAKernelThatItFoundWrong) {
  struct Card : ToyCard {
    Race race(std::span<const Candidate* const> candidates, bool /*with_vendor*/) override {
      std::vector<Measurement> ours(candidates.size());
      ours.front() = {Status::kWrong, "a data race"};
      throw RaceInterrupted{{}, ours};
    }
  } card;
  const ScratchFolder folder;
  Store store(folder.path() / "a.db");
  const DesignSpace space = toy_space();
  const Outcome outcome = search(space, store, card, {.trials = 3}, 1);
  EXPECT_EQ(outcome.failed, 1);
  EXPECT_EQ(store.counts(subject_of(space)).failed, 1);
  EXPECT_EQ(outcome.best.value().trial.status, Status::kRight);
}

}  // namespace
}  // namespace tilewright
