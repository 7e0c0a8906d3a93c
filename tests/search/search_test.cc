#include "search/api/search.h"

#include <gmock/gmock.h>

#include <atomic>
#include <set>
#include <thread>

#include "search/api/bench.h"
#include "search/api/describe_space.h"
#include "search/api/load.h"
#include "search/evolve/default_schedule.h"
#include "search/evolve/point_search.h"
#include "search/evolve/trial_runner.h"
#include "search/records/queries.h"
#include "search/space/mutators.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class SearchTest : public ::testing::Test {
 protected:
  Outcome tune(const TuneOptions& options, int threads = 1) {
    return search(space, store, card, options, threads);
  }

  std::vector<Trial> stored() const {
    return store.trials(subject_of(space.workload, space.target));
  }

  Schedule winner() const {
    return Schedule::from_json(best_record(space, store).value_or(Winner{}).trial.trace);
  }

  Candidate candidate_with(Decisions decisions) const {
    Schedule schedule = make_schedule(space.workload, space.target, keeping(std::move(decisions)));
    apply_rules(schedule, space.rules);
    return rebuild(space, state_of(schedule).trace);
  }

  /// Leaves the 40 points of one tile and two depths.
  void shrink_space() {
    space.rules = {[](Schedule& schedule, BlockRef) {
      if (!decisions_of(state_of(schedule).trace).empty()) return;
      schedule.sample_categorical("rows", {128});
      schedule.sample_categorical("columns", {256});
      schedule.sample_categorical("depth", {3, 4});
      schedule.sample_categorical("cluster", {1, 2});
      schedule.sample_categorical("band", {1, 2, 4, 8, 16});
      schedule.sample_categorical("lag", {0, 1});
    }};
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  DesignSpace space = toy_space();
  ToyCard card;
};

TEST_F(SearchTest, LearnsWhatTheAnalyticalModelMisses) {
  const Outcome outcome = tune({.trials = 60});
  EXPECT_EQ(outcome.ending, Ending::kTrials);
  EXPECT_EQ(stored().size(), 60);
  EXPECT_DOUBLE_EQ(toy_truth(winner()), kToyOptimum);
}

TEST_F(SearchTest, TriesWhatWonForAnotherWorkloadRightAfterTheDefault) {
  submit(space, store, card, candidate_with({{"rows", "192"}, {"band", "16"}, {"lag", "1"}}));
  const Decisions won = decisions_of(stored().at(0));
  space.workload = parse("matmul m=64 n=64 k=128");
  tune({.trials = 2});
  EXPECT_EQ(decisions_of(stored().at(1)), won);
}

TEST_F(SearchTest, ExpectsAGainOnlyWhileAGoodPointIsUntried) {
  LearnedModel model;
  Rejections rejections;
  // The stored trial makes the best point known, and the warm start is a worse one.
  submit(space, store, card, candidate_with({{"rows", "128"}, {"columns", "256"}, {"depth", "4"}}));
  const std::vector<Decisions> warm_starts{{{"rows", "64"}}};
  Proposer proposer(space, model, rejections, stored(), 0, warm_starts);
  ASSERT_TRUE(proposer.attempt(1, {}));
  EXPECT_TRUE(proposer.expects_gain());
  for (int64_t number = 2; number < 60; ++number) {
    if (const std::optional<Proposal> proposal = proposer.attempt(number, {})) {
      model.learn_time(proposal->individual->features, toy_truth(proposal->candidate.schedule));
    }
  }
  EXPECT_FALSE(proposer.expects_gain());
}

TEST_F(SearchTest, StartsWithTheDefaultScheduleAndKeepsItsTime) {
  tune({.trials = 3});
  const Candidate by_default = default_candidate(space);
  EXPECT_DOUBLE_EQ(toy_estimate(by_default.schedule), kToyOptimum);
  EXPECT_EQ(stored().at(0).source_hash, source_hash(by_default));
  const auto baseline = store.baseline(subject_of(space.workload, space.target),
                                       Baseline::Kind::kDefaultSchedule, "");
  EXPECT_DOUBLE_EQ(baseline.value_or(Baseline{}).time.microseconds, toy_truth(by_default.schedule));
}

TEST_F(SearchTest, FiveSearchesAgreeThoughTheCardWarmsAndIsNoisy) {
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    space = toy_space(fmt::format("Toy {}", seed));
    card = {};
    card.drift = 0.2;  // More than the optimum gains on the first trial.
    card.noise = 0.01;
    card.random = Random(seed);
    tune({.trials = 80, .seed = seed});
    EXPECT_LE(toy_truth(winner()), kToyOptimum * 1.015) << "seed " << seed;
  }
}

TEST_F(SearchTest, ComparesTrialsAsIfTheCardWereStillCold) {
  card.drift = 0.1;
  Rejections rejections;
  TrialRunner runner(space, store, card, rejections);
  const Candidate candidate = candidate_with({});
  std::vector<double> steady(60);
  for (double& time : steady) {
    time = runner.enter(candidate, nullptr).value_or(Timing{}).microseconds;
  }
  EXPECT_DOUBLE_EQ(steady.back(), steady.front());
  EXPECT_GT(stored().back().time.value_or(Timing{}).microseconds, 1.09 * steady.front());
}

TEST_F(SearchTest, ARaceOverrulesALuckyTiming) {
  shrink_space();
  card.behaviour = [&](const Schedule& schedule) {
    const bool lucky = card.races == 0 && choice_of(schedule, "band") == 2;
    return right_in(toy_truth(schedule) * (lucky ? 0.92 : 1));
  };
  tune({.trials = 1000});
  EXPECT_DOUBLE_EQ(toy_truth(winner()), kToyOptimum);
}

TEST_F(SearchTest, ACandidateThatFailsCostsOneTrialAndNeverWins) {
  shrink_space();
  card.behaviour = [](const Schedule& schedule) -> Measurement {
    const int64_t band = choice_of(schedule, "band");
    if (band == 8) return {Status::kWrong, "half is unwritten", Timing{1, 0}};
    if (band == 4) return {Status::kFaulted, "illegal address"};
    if (band == 2) return {Status::kTimedOut, "spins"};
    return right_in(toy_truth(schedule));
  };
  const Outcome outcome = tune({.trials = 1000});
  EXPECT_EQ(outcome.trials, 40);
  EXPECT_EQ(outcome.failed, 24);
  for (const Status status : {Status::kWrong, Status::kFaulted, Status::kTimedOut}) {
    EXPECT_EQ(std::ranges::count(stored(), status, &Trial::status), 8);
  }
  EXPECT_DOUBLE_EQ(toy_truth(winner()), kToyOptimum * 1.04);
}

TEST_F(SearchTest, AFinalistThatIsWrongInTheRaceIsDisqualified) {
  shrink_space();
  card.behaviour = [&](const Schedule& schedule) -> Measurement {
    if (card.races > 0 && choice_of(schedule, "band") == 8) return {Status::kWrong, "a data race"};
    return right_in(toy_truth(schedule));
  };
  EXPECT_GT(tune({.trials = 1000}).failed, 0);
  EXPECT_NE(choice_of(winner(), "band"), 8);
}

TEST_F(SearchTest, WhenAllAreWrongNothingWins) {
  card.behaviour = [](const Schedule&) { return Measurement{Status::kWrong, "C[0] is 1"}; };
  EXPECT_THAT([&] { tune({.trials = 5}); },
              ThrowsMessage<ScheduleError>(HasSubstr("5 x wrong: C[0] is 1")));
  EXPECT_EQ(load_best(space, store).origin, Origin::kDefault);
}

TEST_F(SearchTest, APostprocessorThatRejectsEverythingEndsItWithTheCounts) {
  space.postprocs = {[](Schedule& schedule) {
    if (choice_of(schedule, "lag") == 0) refuse("no lag");
    refuse("{} slots are too many", choice_of(schedule, "depth"));
  }};
  EXPECT_THAT([&] { tune({.trials = 1000}, 2); },
              ThrowsMessage<ScheduleError>(AllOf(ContainsRegex("[0-9]+ x no lag"),
                                                 ContainsRegex("[0-9]+ x . slots are too many"))));
  EXPECT_EQ(card.timings, 0);
}

TEST_F(SearchTest, ARuleThatThrowsForOneCandidateDropsOnlyThatOne) {
  shrink_space();
  space.rules = {[rule = space.rules[0]](Schedule& schedule, BlockRef block) {
    rule(schedule, block);
    if (toy_truth(schedule) == kToyOptimum) throw std::out_of_range("a slip in a rule");
  }};
  const Outcome outcome = tune({.trials = 1000}, 4);
  EXPECT_EQ(outcome.ending, Ending::kExhausted);
  EXPECT_EQ(outcome.trials, 39);
  EXPECT_THAT(to_string(outcome.rejections), HasSubstr("x a slip in a rule"));
}

TEST_F(SearchTest, MeasuresOneSourceOnce) {
  shrink_space();
  space.lower = [](Schedule schedule) {
    std::string source = std::to_string(choice_of(schedule, "band"));
    return Candidate{.schedule = std::move(schedule), .source = std::move(source)};
  };
  EXPECT_EQ(tune({.trials = 1000}, 4).trials, 5);
}

TEST_F(SearchTest, ResumesWithoutRepeatingATrialOrLosingTheWinner) {
  shrink_space();
  EXPECT_EQ(tune({.trials = 25}, 4).trials, 25);
  EXPECT_EQ(tune({.trials = 25}, 4).trials, 15);
  const Outcome spent = tune({.trials = 25}, 4);
  EXPECT_EQ(spent.trials, 0);
  EXPECT_DOUBLE_EQ(spent.best.value_or(Winner{}).time.microseconds, kToyOptimum);
  std::set<std::uint64_t> sources;
  for (const Trial& trial : stored()) sources.insert(trial.source_hash);
  EXPECT_EQ(sources.size(), 40);
}

TEST_F(SearchTest, StoresEachTrialAsItFinishesAndKeepsTheBestWhenCancelled) {
  const Store other_process(store.path());
  const Subject subject = subject_of(space.workload, space.target);
  const Outcome outcome = tune({.trials = 1000, .on_progress = [&](const Progress& progress) {
                                  EXPECT_EQ(other_process.counts(subject).trials, progress.trials);
                                  return progress.trials < 5;
                                }});
  EXPECT_EQ(outcome.ending, Ending::kCancelled);
  EXPECT_EQ(outcome.trials, 5);
  EXPECT_TRUE(outcome.best);
}

TEST_F(SearchTest, WithNoLimitItConverges) { EXPECT_EQ(tune({}, 2).ending, Ending::kConverged); }

TEST_F(SearchTest, TheShortestTimeLimitStillRunsOneCandidate) {
  const Outcome outcome = tune({.time = Seconds(1e-9)});
  EXPECT_EQ(outcome.ending, Ending::kTime);
  EXPECT_EQ(outcome.trials, 1);
}

TEST_F(SearchTest, AnExplorationMeasuresWhatWasCompilingWhenItsTimeEnded) {
  // The default compiles once two others have begun. One of those ends after the time has, and the
  // rest when that one has been measured.
  const Decisions first = top_pick(space).value_or(Decisions{});
  std::atomic<int> others = 0;
  std::atomic<int> reports = 0;
  std::atomic<int64_t> trials = 0;
  const auto wait_until = [](const auto& holds) {
    for (int patience = 10'000; patience > 0 && !holds(); --patience) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  space.compile = [&, compile = space.compile](Candidate& candidate) {
    if (decisions_of(state_of(candidate.schedule).trace) == first) {
      wait_until([&] { return others >= 2; });
    } else if (++others == 1) {
      wait_until([&] { return reports >= 2; });
    } else {
      wait_until([&] { return trials >= 2; });
    }
    compile(candidate);
  };
  const auto on_progress = [&](const Progress& so_far) {
    trials = so_far.trials;
    if (so_far.trials > 0) ++reports;
    return true;
  };
  LearnedModel model;
  const Experience experience{&model};
  const Outcome outcome = search_at_largest(
      space, store, card, {.time = Seconds(1e-6), .on_progress = on_progress}, 3, &experience);
  EXPECT_EQ(outcome.ending, Ending::kTime);
  EXPECT_GT(outcome.trials, 1);
}

TEST_F(SearchTest, OneThreadAndOneSeedRepeatASearch) {
  const auto decisions_with = [&](const char* name, std::uint64_t seed) {
    space = toy_space(name);
    tune({.trials = 12, .seed = seed});
    std::vector<std::string> decisions;
    for (const Trial& trial : stored()) decisions.push_back(to_string(decisions_of(trial)));
    return decisions;
  };
  const std::vector<std::string> first = decisions_with("a", 1);
  EXPECT_EQ(decisions_with("b", 1), first);
  EXPECT_NE(decisions_with("c", 2), first);
}

TEST_F(SearchTest, BadLimitsAndEmptyWorkloadsCreateNoFile) {
  EXPECT_THAT([&] { tune({.trials = 0}); }, ThrowsMessage<InputError>(HasSubstr("at least 1")));
  EXPECT_THAT([&] { tune({.time = Seconds(-1)}); },
              ThrowsMessage<InputError>(HasSubstr("above 0")));
  space.workload = parse("matmul m=0 n=64 k=64");
  EXPECT_FALSE(tune({}).best);
  EXPECT_THAT(folder.names(), ::testing::IsEmpty());
}

TEST_F(SearchTest, ASubmittedScheduleWinsOnlyIfItIsFaster) {
  submit(space, store, card, candidate_with({{"rows", "192"}}));
  submit(space, store, card, candidate_with({{"rows", "256"}}));
  EXPECT_EQ(choice_of(winner(), "rows"), 192);
  submit(space, store, card, candidate_with({{"rows", "128"}}));
  EXPECT_EQ(choice_of(winner(), "rows"), 128);
}

TEST_F(SearchTest, BenchTunesOnlyWhatIsMissingAndStoresTheVendorsTime) {
  int searches = 0;
  const auto tune_briefly = [&] {
    ++searches;
    return tune({.trials = 3});
  };
  bench(space, store, card, tune_briefly);
  const Comparison again = bench(space, store, card, tune_briefly).at(0);
  EXPECT_EQ(searches, 1);
  EXPECT_DOUBLE_EQ(again.ours.time.microseconds, toy_truth(winner()));
  const auto vendor =
      store.baseline(subject_of(space.workload, space.target), Baseline::Kind::kVendor, "");
  EXPECT_EQ(vendor.value_or(Baseline{}).name, "toyBLAS");

  const Candidate slow = candidate_with({});
  EXPECT_DOUBLE_EQ(bench_candidate(space, store, card, slow).at(0).ours.time.microseconds,
                   toy_truth(slow.schedule));
}

TEST_F(SearchTest, BenchRacesTheDefaultScheduleTooAndStoresItsTime) {
  const Candidate best = candidate_with({{"rows", "128"},
                                         {"columns", "256"},
                                         {"depth", "4"},
                                         {"cluster", "2"},
                                         {"band", "8"},
                                         {"lag", "1"}});
  submit(space, store, card, best);
  const double by_default = toy_truth(default_candidate(space).schedule);
  ASSERT_GT(by_default, kToyOptimum);

  card.races = 0;
  const Comparison result = bench(space, store, card, {}).at(0);
  EXPECT_EQ(card.races, 1);
  EXPECT_DOUBLE_EQ(result.ours.time.microseconds, kToyOptimum);
  EXPECT_DOUBLE_EQ(result.default_timing.value_or(Timing{}).microseconds, by_default);
  const auto kept = store.baseline(subject_of(space), Baseline::Kind::kDefaultSchedule, "");
  EXPECT_DOUBLE_EQ(kept.value_or(Baseline{}).time.microseconds, by_default);

  card.behaviour = [](const Schedule& schedule) {
    return toy_truth(schedule) > kToyOptimum ? Measurement{Status::kWrong} : right_in(1);
  };
  EXPECT_FALSE(bench(space, store, card, {}).at(0).default_timing);
  EXPECT_DOUBLE_EQ(toy_truth(winner()), kToyOptimum);
}

TEST_F(SearchTest, LoadTakesThisCardsBestThenAnothersThatIsValidHere) {
  submit(space, store, card, candidate_with({{"rows", "256"}}));
  space = toy_space("Other");
  Loaded loaded = load_best(space, store);
  EXPECT_EQ(loaded.origin, Origin::kOtherCard);
  EXPECT_EQ(loaded.card, "Toy");

  DesignSpace smaller = space;
  smaller.lower = [&](Schedule schedule) {
    if (choice_of(schedule, "rows") == 256) refuse("too large for this card");
    return space.lower(std::move(schedule));
  };
  EXPECT_EQ(load_best(smaller, store).origin, Origin::kDefault);

  submit(space, store, card, candidate_with({{"rows", "64"}}));
  loaded = load_best(space, store);
  EXPECT_EQ(loaded.origin, Origin::kTuned);
  EXPECT_EQ(choice_of(loaded.largest().schedule, "rows"), 64);
  EXPECT_EQ(choice_of(load_best(toy_space(), store).largest().schedule, "rows"), 256);
}

TEST_F(SearchTest, ADescriptionCountsASmallSpaceAndEstimatesALargeOne) {
  const SpaceDescription::Branch large = describe_space(space).branches.at(0);
  EXPECT_FALSE(large.exact);
  EXPECT_NEAR(large.size, 2240, 500);
  shrink_space();
  EXPECT_THAT(to_string(describe_space(space)),
              AllOf(HasSubstr("band     1 | 2 | 4 | 8 | 16"), HasSubstr("schedules: 40\n")));
}

/// The analytical model puts the branch "old" a little behind and "plain" far behind. In truth,
/// "old" wins.
class BranchTest : public SearchTest {
 protected:
  BranchTest() {
    space.rules = {[](Schedule& schedule, BlockRef) {
      if (!decisions_of(state_of(schedule).trace).empty()) return;
      if (schedule.sample_branch("group", {"new", "old", "plain"}) == 2) {
        schedule.sample_categorical("threads", {64, 128, 256});
      } else {
        toy_decisions(schedule);
      }
    }};
    space.estimate = [](const Schedule& schedule, std::span<const int64_t>) {
      if (branch_of(schedule) == "plain") return Estimate{1e-3};
      return Estimate{toy_estimate(schedule) * (branch_of(schedule) == "old" ? 1.6e-6 : 1e-6)};
    };
    card.behaviour = [](const Schedule& schedule) {
      if (branch_of(schedule) == "plain") return right_in(1000);
      return right_in(toy_truth(schedule) * (branch_of(schedule) == "old" ? 0.8 : 1));
    };
  }

  static std::string branch_of(const Schedule& schedule) {
    return decisions_of(state_of(schedule).trace).at(0).choice;
  }
};

TEST_F(BranchTest, EachGetsEarlyTrialsUnlessItIsFarBehindAndItsBiasIsLearned) {
  tune({.trials = 50});
  std::string initials;
  for (const Trial& trial : stored()) initials += trial.decisions.at(0).second.front();
  EXPECT_GE(std::ranges::count(initials.substr(0, 10), 'o'), 3) << initials;
  EXPECT_GE(std::ranges::count(initials.substr(30), 'o'), 15) << initials;
  EXPECT_THAT(initials, ::testing::Not(HasSubstr("p")));
  EXPECT_EQ(branch_of(winner()), "old");
  EXPECT_DOUBLE_EQ(toy_truth(winner()), kToyOptimum);
}

TEST_F(BranchTest, ADescriptionGivesEachItsOwnDecisionsAndSize) {
  EXPECT_THAT(to_string(describe_space(space)),
              AllOf(ContainsRegex("group=old: about 2.*schedules\n  rows "),
                    HasSubstr("group=plain: 3 schedules\n  threads  64 | 128 | 256\n")));
}

}  // namespace
}  // namespace tilewright
