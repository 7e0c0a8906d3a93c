// The parts of a search, each alone.

#include <gmock/gmock.h>

#include <set>

#include "search/evolve/budget.h"
#include "search/evolve/learned_model.h"
#include "search/records/queries.h"
#include "search/space/decision_tree.h"
#include "search/space/mutators.h"
#include "tests/search/toy_space.h"

namespace tilewright {
namespace {

TEST(Budget, ConvergesAfterALongRunWithoutAGainBeyondTheNoise) {
  Budget budget({});
  for (int i = 0; i < 90; ++i) budget.note(100, {});
  budget.note(90, {});
  for (int i = 0; i < 90; ++i) budget.note(89.9, {});
  EXPECT_FALSE(budget.ending(Seconds(2)));
  for (int i = 0; i < 10; ++i) budget.note(std::nullopt, {});
  EXPECT_EQ(budget.ending(Seconds(2)), Ending::kConverged);
}

TEST(Budget, EndsInSecondsEvenWhileImprovingButNotBeforeAFewTrials) {
  Budget budget({});
  for (int i = 1; i <= 10; ++i) budget.note(1000.0 / i, {});
  EXPECT_FALSE(budget.ending(Seconds(60)));
  for (int i = 11; i <= 30; ++i) budget.note(1000.0 / i, {});
  EXPECT_FALSE(budget.ending(Seconds(3)));
  EXPECT_EQ(budget.ending(Seconds(3.5)), Ending::kConverged);
}

TEST(Budget, GoesOnForAWhileIfTheModelExpectsAGain) {
  Budget budget({});
  for (int i = 0; i < 200; ++i) budget.note(100, {});
  EXPECT_EQ(budget.ending(Seconds(1), [] { return false; }), Ending::kConverged);
  EXPECT_FALSE(budget.ending(Seconds(6), [] { return true; }));
  EXPECT_EQ(budget.ending(Seconds(8), [] { return true; }), Ending::kConverged);
}

TEST(Budget, WithNoLimitOnlyAnUnsteadyCardGetsARetimingRound) {
  EXPECT_TRUE(Budget({}).wants_retiming(true));
  EXPECT_FALSE(Budget({}).wants_retiming(false));
}

TEST(Budget, TimeBeyondWhatEachSearchNeedsGoesByTheWeights) {
  const std::vector<double> weights{3, 1};
  EXPECT_DOUBLE_EQ(share_of_first(Seconds(4), weights).count(), 2);
  EXPECT_DOUBLE_EQ(share_of_first(Seconds(45), weights).count(), 32.5);
  EXPECT_DOUBLE_EQ(share_of_first(Seconds(45), std::span(weights).last(1)).count(), 45);
  EXPECT_DOUBLE_EQ(share_of_first(Seconds(45), std::vector<double>{0, 0}).count(), 22.5);
}

TEST(Budget, RunsToATimeLimitLessWhatTheRacesNeed) {
  Budget ample({.time = Seconds(15)});
  for (int i = 0; i < 1000; ++i) ample.note(100, {});
  EXPECT_TRUE(ample.wants_retiming(false));
  EXPECT_FALSE(ample.ending(Seconds(12)));
  EXPECT_EQ(ample.ending(Seconds(13)), Ending::kTime);
  EXPECT_FALSE(Budget({.time = Seconds(2)}).wants_retiming(true));
}

TEST(Mutators, AChoiceThatIsNoLongerOfferedBecomesTheNearest) {
  const Chooser chooser = keeping({{"depth", "7"}, {"tile", "128x240"}});
  EXPECT_EQ(chooser("depth", std::vector<std::string>{"2", "5", "3"}), 1);
  EXPECT_EQ(chooser("tile", std::vector<std::string>{"none", "256x128", "128x256"}), 2);
  EXPECT_EQ(chooser("new", std::vector<std::string>{"a", "b"}), 0);
}

TEST(Mutators, AMutationAlwaysChangesSomethingAndCanReachEveryOption) {
  const Path path{{"fixed", {"x"}, 0}, {"band", {"1", "2", "4", "8"}, 1}};
  Random random(0);
  std::set<std::string> reached;
  for (int i = 0; i < 100; ++i) reached.insert(to_string(mutate(path, random)));
  EXPECT_THAT(reached,
              ::testing::ElementsAre("fixed=x band=1", "fixed=x band=4", "fixed=x band=8"));
}

TEST(DecisionTree, VisitsEachPointOnceWhereLaterDecisionsDependOnEarlierOnes) {
  DesignSpace space = toy_space();
  space.rules = {[](Schedule& schedule, BlockRef) {
    if (!decisions_of(state_of(schedule).trace).empty()) return;
    const int64_t count = schedule.sample_categorical("count", {0, 1, 2, 3});
    for (int64_t i = 0; i < count; ++i) schedule.sample_categorical("bit", {0, 1});
  }};
  Rejections rejections;
  DecisionTree tree;
  Random random(0);
  int visits = 0;
  for (; !tree.exhausted(); ++visits) {
    space.estimate = [](const Schedule&, std::span<const int64_t>) { return Estimate{}; };
    ASSERT_TRUE(tree.insert(derive(space, tree.unvisited(random), rejections).path, std::nullopt));
  }
  EXPECT_EQ(visits, 1 + 2 + 4 + 8);
}

TEST(Regression, MatchesTheClosedFormForOneWeight) {
  // A standard normal prior, and one sample 2 w = 3 with noise 1: the mean is 6/5, the variance
  // 1/5.
  const Posterior posterior({{{{7, 2}}, 3, 1}});
  Random random(0);
  EXPECT_NEAR(posterior.draw(0, random)[7], 1.2, 1e-12);
  constexpr int kDraws = 400;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) squares += std::pow(posterior.draw(1, random)[7] - 1.2, 2);
  EXPECT_NEAR(squares / kDraws, 0.2, 0.04);
}

TEST(LearnedModel, CarriesAnObservationOverToATileThatItHasNotSeen) {
  const auto features = [](int tile, const char* store) {
    return features_of({tile * 1e-6}, {{"tile", std::to_string(tile)}, {"store", store}});
  };
  LearnedModel model;
  for (int tile = 100; tile < 106; ++tile) {
    model.learn_time(features(tile, "tma"), 2 * tile);
    model.learn_time(features(tile, "direct"), 2.2 * tile);
    model.learn_failure(features(tile, "broken"));
  }
  Random random(0);
  const Ranking ranking = model.draw(0, random);
  const double best = ranking.cost(features(50, "tma"));
  EXPECT_NEAR(ranking.cost(features(50, "direct")) - best, std::log(1.1), 0.03);
  EXPECT_GT(ranking.cost(features(50, "broken")), best + 0.1);
}

std::string key_of(std::string_view workload) { return subject_of(parse(workload), {}).canonical; }

TEST(Keys, DifferWithTypeLayoutPitchEpilogueAndAllowance) {
  std::set<std::string> keys;
  for (const char* extra :
       {"", "dtype=bf16", "out_dtype=f32", "layout=nt", "layout=tn", "lda=72", "ldb=72", "ldc=72",
        "batch=2", "epilogue=relu", "epilogue=bias,relu", "epilogue=relu,bias", "allow=f16_sums"}) {
    EXPECT_TRUE(keys.insert(key_of(fmt::format("matmul m=64 n=64 k=64 {}", extra))).second)
        << extra;
  }
  EXPECT_NE(key_of("input X: f16[8]  output Y: f16[i: 8] = pad(X[i + 1], 0)"),
            key_of("input X: f16[8]  output Y: f16[i: 8] = pad(X[i + 1], 1)"));
}

TEST(Keys, SurviveRenaming) {
  EXPECT_EQ(key_of("input X: f16[8]  output Y: f16[i: 8] = relu(X[i])"),
            key_of("size N = 8  input in: f16[N]  output out: f16[j: N] = relu(in[j])  # renamed"));
}

}  // namespace
}  // namespace tilewright
