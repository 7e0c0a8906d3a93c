#include "search/campaign.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <latch>

#include "search/search.h"
#include "search/stored.h"
#include "search/unmeasured.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

using Stakes = std::vector<std::optional<double>>;

struct Played {
  /// The seconds that each job got, and when each lane ended.
  std::vector<double> shares;
  std::vector<double> ends;
};

/// As if each job took exactly its time.
Played play(const Stakes& stakes, size_t lanes, double seconds) {
  Agenda agenda(stakes, lanes, Seconds(seconds));
  Played played{std::vector<double>(stakes.size()), std::vector<double>(lanes)};
  while (true) {
    const auto free = std::ranges::min_element(played.ends);
    const auto turn = agenda.next(free - played.ends.begin(), Seconds(*free));
    if (!turn) return played;
    if (stakes[turn->job]) *free += played.shares[turn->job] = turn->time.value().count();
  }
}

auto about(double seconds) { return DoubleNear(seconds, 1e-9); }

TEST(Agenda, OneLaneSharesItsTimeByTheStakesAndKeepsNoneForWhatIsNotSearched) {
  EXPECT_THAT(play({1, std::nullopt, 3}, 1, 45).shares, ElementsAre(12.5, 0, 32.5));
}

TEST(Agenda, SeveralLanesPoolTheirTime) {
  const Played played = play({1, 1, 1, 1, 1, 1}, 3, 20);
  EXPECT_THAT(played.shares, ::testing::Each(about(10)));
  EXPECT_THAT(played.ends, ::testing::Each(about(20)));
}

TEST(Agenda, TheLargestStakeStartsFirstAndGetsNoMoreThanOneLaneHas) {
  const Played played = play({1, 3, 1000}, 2, 45);
  EXPECT_THAT(played.shares, ElementsAre(about(12.5), about(32.5), about(45)));
  EXPECT_THAT(played.ends, ::testing::Each(about(45)));
}

TEST(Agenda, TimeThatIsLeftOverGoesToLaterJobsAndOneThatIsLateStillRuns) {
  Agenda agenda({1, 1, 1}, 1, Seconds(30));
  EXPECT_EQ(agenda.next(0, Seconds(0)).value().time, Seconds(10));
  EXPECT_EQ(agenda.next(0, Seconds(2)).value().time, Seconds(14));
  EXPECT_GT(agenda.next(0, Seconds(31)).value().time, Seconds(0));
  EXPECT_FALSE(agenda.next(0, Seconds(32)));
}

TEST(Agenda, TooShortATimeGoesToTheLargestStakesAndEndsTheWholeList) {
  Agenda agenda({1, 9, 1, 1, 1, 1}, 1, Seconds(6));
  EXPECT_EQ(agenda.next(0, Seconds(0)).value().job, 1);
  EXPECT_GT(agenda.next(0, Seconds(5)).value().left.value(), Seconds(1));
  EXPECT_LE(agenda.next(0, Seconds(7)).value().left.value(), Seconds(0));
}

class CampaignTest : public ::testing::Test {
 protected:
  CampaignTest() {
    for (int i = 0; i < 3; ++i) lanes.push_back({Store(path), std::make_unique<ToyCard>()});
  }

  ScratchFolder folder;
  std::filesystem::path path = folder.path() / "a.db";
  std::vector<Lane> lanes;
};

TEST_F(CampaignTest, ThreeCardsSearchAtOnceIntoOneFile) {
  std::vector<DesignSpace> spaces(5, toy_space());
  for (size_t i = 0; i < spaces.size(); ++i) {
    spaces[i].workload = parse(fmt::format("matmul m=64 n=64 k={}", 64 + i));
  }
  std::latch all_started(3);
  Campaign campaign(Agenda(Stakes(spaces.size()), lanes.size(), std::nullopt), lanes,
                    [&](const Agenda::Turn& turn, Lane& lane, const std::stop_token&) {
                      if (turn.job < 3) all_started.arrive_and_wait();
                      search(spaces[turn.job], lane.store, *lane.measurer, {.trials = 6}, 1);
                      return spaces[turn.job].workload.text();
                    });
  const Store store(path);
  for (size_t i = 0; i < spaces.size(); ++i) {
    EXPECT_EQ(campaign.report_of(i), spaces[i].workload.text());
    EXPECT_EQ(store.counts(subject_of(spaces[i])).trials, 6);
    EXPECT_TRUE(best_record(spaces[i], store));
  }
  for (const Lane& lane : lanes) EXPECT_GE(dynamic_cast<ToyCard&>(*lane.measurer).timings, 6);
}

TEST_F(CampaignTest, TimeThatALaneIsExcusedIsNotTakenFromLaterSearches) {
  const auto an_hour_ago = std::chrono::steady_clock::now() - std::chrono::hours(1);
  Campaign campaign(
      Agenda({1, 1}, 1, Seconds(1000)), std::span(lanes).first(1),
      [](const Agenda::Turn& turn, Lane& lane, const std::stop_token&) {
        lane.excused = std::chrono::hours(1);
        return turn.time > Seconds(1) ? "ample" : "none";
      },
      an_hour_ago);
  EXPECT_EQ(campaign.report_of(0), "none");
  EXPECT_EQ(campaign.report_of(1), "ample");
}

/// The default schedule builds only after another candidate has been measured, and is the best.
TEST_F(CampaignTest, ASearchWhoseTimeIsUpStillWaitsForTheDefaultSchedule) {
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
  const Outcome outcome = search(space, lanes[0].store, card, {.time = Seconds(1e-9)}, 2);
  EXPECT_EQ(outcome.best.value().time.microseconds, 1);
}

TEST_F(CampaignTest, AJobThatFailsCostsOnlyItself) {
  Campaign campaign(Agenda(Stakes(8), lanes.size(), std::nullopt), lanes,
                    [](const Agenda::Turn& turn, Lane&, const std::stop_token&) {
                      if (turn.job == 1) refuse("nothing is valid");
                      return std::to_string(turn.job);
                    });
  EXPECT_EQ(campaign.report_of(0), "0");
  EXPECT_THAT([&] { campaign.report_of(1); },
              ::testing::ThrowsMessage<ScheduleError>("nothing is valid"));
  EXPECT_EQ(campaign.report_of(7), "7");
}

TEST_F(CampaignTest, WhenItIsAbandonedRunningJobsStopAndNoOtherStarts) {
  std::latch started(2);
  std::atomic<int> stopped = 0;
  {
    const Campaign campaign(Agenda(Stakes(8), lanes.size(), std::nullopt), lanes,
                            [&](const Agenda::Turn&, Lane&, const std::stop_token& stop) {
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
