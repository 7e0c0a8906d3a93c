// Tuning ranges, on a made-up card that has waves.

#include <gmock/gmock.h>

#include "frontend/ranges.h"
#include "search/api/bench.h"
#include "search/api/load.h"
#include "search/evolve/evolution.h"
#include "search/ranges/dispatch_table.h"
#include "search/space/mutators.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

constexpr int64_t kLastSize = 4096;

double best_possible(int64_t size) {
  double best = 1e9;
  for (const int64_t rows : {64, 128, 256}) {
    for (int64_t width = 16; width <= 256; width += 16) {
      best = std::min(best, WaveTile{rows, width}.truth(size));
    }
  }
  return best;
}

class RangeTest : public ::testing::Test {
 protected:
  RangeTest() {
    card.behaviour = [this](const Schedule& schedule) {
      return right_in(WaveTile::of(schedule).truth(size()));
    };
  }

  int64_t size() const { return card.prepared.back().at(0); }
  Outcome tune(const TuneOptions& options) { return search(space, store, card, options, 1); }

  static WaveTile tile_at(const Loaded& loaded, int64_t size) {
    return WaveTile::of(loaded.parts[loaded.part_for({{size}})].candidate.schedule);
  }

  Loaded load_for(const std::string& m) const {
    DesignSpace part = space;
    part.workload = parse("matmul n=64 k=64 m=" + m);
    return load_best(part, store);
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  DesignSpace space = wave_space();
  ToyCard card;
};

TEST_F(RangeTest, AFewKernelsServeEverySizeNearlyAsWellAsItsOwn) {
  card.noise = 0.01;
  const Outcome outcome = tune({.trials = 260});
  ASSERT_LE(outcome.pieces.size(), kMostPieces);
  std::vector<int> servers(kLastSize + 1);
  for (const Piece& piece : outcome.pieces) {
    for (const auto& [first, last] : piece.serves) {
      for (int64_t size = first; size <= last; ++size) ++servers.at(size);
    }
  }
  EXPECT_THAT(servers, ::testing::Each(1));
  EXPECT_TRUE(
      std::ranges::any_of(outcome.pieces, [](const Piece& p) { return p.serves.size() > 1; }));

  const int64_t timings = card.timings;
  const Loaded loaded = load_best(space, store);
  EXPECT_EQ(card.timings, timings);
  std::vector<double> lags;
  for (int64_t size = 1; size <= kLastSize; ++size) {
    lags.push_back(tile_at(loaded, size).truth(size) / best_possible(size));
  }
  std::ranges::sort(lags);
  EXPECT_LT(lags[kLastSize / 2], 1.05);
  EXPECT_LT(lags[kLastSize * 9 / 10], 1.1);
  // Even eight tiles that are picked with all times known lag by 15% somewhere.
  EXPECT_LT(lags.back(), 1.2);
}

TEST_F(RangeTest, ANarrowRangeSpendsItsTrials) {
  space.workload = parse("matmul m=200..256 n=64 k=64");
  const Outcome outcome = tune({.trials = 128});
  EXPECT_EQ(outcome.trials, 128);
  EXPECT_EQ(outcome.ending, Ending::kTrials);
}

TEST_F(RangeTest, ATunedRangeServesWhatLiesInsideIt) {
  EXPECT_EQ(tune({.trials = 48}).pieces.back().sizes, std::vector{kLastSize});
  const Loaded whole = load_best(space, store);
  ASSERT_GT(whole.parts.size(), 1);
  const Loaded part = load_for("20..3000");
  EXPECT_EQ(ranges_of(part.largest().schedule.workload()).at(0), (Interval{20, 3000}));
  for (const int64_t size : {20, 500, 3000}) {
    const Loaded one = load_for(std::to_string(size));
    EXPECT_EQ(one.origin, Origin::kTuned);
    EXPECT_EQ(WaveTile::of(one.largest().schedule).width, tile_at(whole, size).width);
    EXPECT_EQ(tile_at(part, size).width, tile_at(whole, size).width);
  }
  EXPECT_EQ(load_for("4097").origin, Origin::kDefault);
}

TEST_F(RangeTest, AKernelThatIsWrongAwayFromWhereItWasFoundServesNothing) {
  card.behaviour = [this](const Schedule& schedule) -> Measurement {
    const WaveTile tile = WaveTile::of(schedule);
    const bool is_at_home = ranges_of(schedule.workload()).at(0).max == size();
    if (tile.rows == 64 && !is_at_home) return {Status::kWrong, "a lost row"};
    return right_in(tile.truth(size()));
  };
  const Outcome outcome = tune({.trials = 64});
  EXPECT_GT(outcome.failed, 0);
  EXPECT_EQ(store.counts(subject_of(space)).failed, outcome.failed);
  for (const Loaded::Part& part : load_best(space, store).parts) {
    EXPECT_NE(WaveTile::of(part.candidate.schedule).rows, 64);
  }
}

class RaggedFlaw : public RangeTest, public ::testing::WithParamInterface<int64_t> {};

TEST_P(RaggedFlaw, KeepsAKernelFromServingAnything) {
  card.behaviour = [this](const Schedule& schedule) -> Measurement {
    const WaveTile tile = WaveTile::of(schedule);
    const bool is_flawed = tile.rows != 256;
    if (is_flawed && size() > 100 && size() % 2 == 1) return {Status::kWrong, "a lost row"};
    return right_in(tile.truth(size()));
  };
  const Outcome outcome = tune({.trials = GetParam()});
  EXPECT_THAT(to_string(outcome.rejections), ::testing::ContainsRegex("a lost row \\(at M=[0-9]+"));
  const Loaded loaded = load_best(space, store);
  EXPECT_EQ(loaded.origin, Origin::kTuned);
  for (const int64_t size : {300, 1000, 2000, 4096}) EXPECT_EQ(tile_at(loaded, size).rows, 256);
}

TEST_P(RaggedFlaw, InEveryKernelLeavesNoWinner) {
  card.behaviour = [this](const Schedule& schedule) -> Measurement {
    if (size() % 2 == 1) return {Status::kWrong, "a lost row"};
    return right_in(WaveTile::of(schedule).truth(size()));
  };
  // Interrupted searches leave more trials in the database than a later one races.
  for (int round = 0; round < 3; ++round) {
    tune({.trials = 16, .on_progress = [](const Progress& so_far) { return so_far.trials < 12; }});
  }
  EXPECT_THAT([&] { tune({.trials = GetParam()}); },
              ::testing::ThrowsMessage<ScheduleError>(::testing::HasSubstr("a lost row")));
  EXPECT_EQ(load_best(space, store).origin, Origin::kDefault);
}

// One search at the largest size, and several.
INSTANTIATE_TEST_SUITE_P(Trials, RaggedFlaw, ::testing::Values(24, 64));

TEST_F(RangeTest, AShortSearchGivesOneKernelAndNeverUndoesALongOne) {
  EXPECT_EQ(tune({.trials = 4}).pieces.size(), 1);
  const size_t pieces = tune({.trials = 64}).pieces.size();
  EXPECT_GT(pieces, 1);
  EXPECT_GE(tune({.trials = 2}).pieces.size(), pieces);
  EXPECT_EQ(bench(space, store, card, {}).size(), store.pieces(subject_of(space)).size());
}

TEST_F(RangeTest, AShortSearchSaysWhyItDroppedAStoredPiece) {
  tune({.trials = 64});
  const WaveTile narrowest = tile_at(load_best(space, store), 1);
  card.behaviour = [&](const Schedule& schedule) -> Measurement {
    const WaveTile tile = WaveTile::of(schedule);
    if (tile.width == narrowest.width && size() < kLastSize) return {Status::kWrong, "a lost row"};
    return right_in(tile.truth(size()));
  };
  const Outcome outcome = tune({.trials = 2});
  EXPECT_GT(outcome.failed, 0);
  EXPECT_THAT(to_string(outcome.rejections), ::testing::HasSubstr("a lost row"));
  EXPECT_NE(tile_at(load_best(space, store), 1).width, narrowest.width);
}

TEST_F(RangeTest, ACancelledSearchLeavesAKernelForTheWholeRange) {
  const Outcome outcome =
      tune({.on_progress = [this](const Progress&) { return size() == kLastSize; }});
  EXPECT_EQ(outcome.ending, Ending::kCancelled);
  EXPECT_EQ(outcome.pieces.at(0).serves, (std::vector<Interval>{{0, kLastSize}}));
  EXPECT_EQ(load_best(space, store).origin, Origin::kTuned);
}

class InterruptedRange : public RaggedFlaw {
 protected:
  /// The fastest kernels at the largest size are wrong at odd sizes.
  InterruptedRange() {
    card.behaviour = [this](const Schedule& schedule) -> Measurement {
      if (card.timings > last_timing) throw Error("the machine has stopped");
      const bool is_flawed = WaveTile::of(schedule).rows != 256;
      if (is_flawed && size() % 2 == 1) return {Status::kWrong, "a lost row"};
      return right_in(WaveTile::of(schedule).truth(size()) * (is_flawed ? flaws_lead : 1));
    };
  }

  double flaws_lead = 0.5;
  int64_t last_timing = std::numeric_limits<int64_t>::max();
};

TEST_P(InterruptedRange, IsServedByAKernelThatPassedAtOtherSizes) {
  const auto until = [](const Progress& so_far) { return so_far.trials < 14; };
  EXPECT_EQ(tune({.trials = GetParam(), .on_progress = until}).ending, Ending::kCancelled);
  const Loaded loaded = load_best(space, store);
  EXPECT_EQ(loaded.origin, Origin::kTuned);
  EXPECT_EQ(tile_at(loaded, 1001).rows, 256);
}

TEST_P(InterruptedRange, IsNotServedIfThereWasNoChanceToCheck) {
  last_timing = 6;
  EXPECT_THROW(tune({.trials = GetParam()}), Error);
  EXPECT_TRUE(own_winner(space, store));
  EXPECT_EQ(load_best(space, store).origin, Origin::kDefault);
}

TEST_P(InterruptedRange, KeepsItsCheckedKernelThoughAFasterTrialIsTheWinner) {
  flaws_lead = 2;
  const TrialId checked = tune({.trials = 10}).best.value().trial.id;
  flaws_lead = 0.5;
  last_timing = card.timings + 12;
  EXPECT_THROW(tune({.trials = GetParam()}), Error);
  EXPECT_NE(own_winner(space, store).value().trial.id, checked);
  EXPECT_EQ(best_pieces(space, store).at(0).trial.id, checked);
}

INSTANTIATE_TEST_SUITE_P(Trials, InterruptedRange, ::testing::Values(24, 64));

TEST_F(RangeTest, PiecesThatWereNotCheckedInTimeLeaveTheirSizesToOneThatWas) {
  card.behaviour = [this, usual = card.behaviour](const Schedule& schedule) {
    if (card.races > 2) throw Interrupted();
    return usual(schedule);
  };
  const std::vector<Piece> pieces = tune({.trials = 128}).pieces;
  ASSERT_EQ(pieces.size(), 2);
  std::vector<int> servers(kLastSize + 1);
  for (const Piece& piece : pieces) {
    for (const auto& [first, last] : piece.serves) {
      for (int64_t size = first; size <= last; ++size) ++servers.at(size);
    }
  }
  EXPECT_THAT(servers, ::testing::Each(1));
  EXPECT_EQ(pieces.back().reach, kLastSize);
}

/// By the real rules and analytical model: tiles of 128 x 256 for a range that ends at 1024, in one
/// wave.
Individual wide_tiles(const DesignSpace& space, const std::string& tiles) {
  Rejections rejections;
  Evolution evolution(space, rejections);
  const Individual* individual = evolution.visit(
      keeping({{"rows", "second"}, {"width", "256"}, {"tiles", tiles}, {"cluster", "2x1"}}));
  if (individual == nullptr) throw Error(to_string(rejections.counted()));
  return *individual;
}

TEST(NarrowedRange, OnlyABroadRankingPrefersTilesThatFollowTheSize) {
  const DesignSpace space = narrowed(
      design_space(parse("matmul m=1..4096 n=4096 k=4096 layout=nt"), *architecture("sm_90")), 0,
      1024);
  const Features whole = wide_tiles(space, "whole").features;
  const Features balanced = wide_tiles(space, "balanced").features;
  EXPECT_NEAR(Ranking{}.cost(balanced), Ranking{}.cost(whole), 1e-9);
  const Ranking broad{.is_broad = true};
  EXPECT_LT(broad.cost(balanced), broad.cost(whole) - 0.05);
}

TEST(Partition, MeetsAStepExactlyAndKeepsOnlyTheKernelsThatHelp) {
  const Forecast stepped(
      [](int64_t size) { return 10.0 * static_cast<double>(ceil_div(size, 1001)); }, 9000);
  const Forecast flat([](int64_t) { return 15.0; }, 9000);
  const Forecast useless([](int64_t) { return 14.9; }, 1500);
  const std::vector<ServedIntervals> served_intervals =
      partition({1, 2000}, {&useless, &flat, &stepped}, 8);
  ASSERT_EQ(served_intervals.size(), 2);
  EXPECT_EQ(served_intervals[0].serves, (std::vector<Interval>{{1, 1001}}));
  EXPECT_EQ(served_intervals[1].kernel, 1);
  EXPECT_EQ(partition({1, 2000}, {&useless, &flat, &stepped}, 1).size(), 1);
}

TEST(Forecast, PassesThroughItsMeasurementsAndKeepsTheAnalyticalModelShapeBetween) {
  Forecast forecast([](int64_t size) { return static_cast<double>(size); }, 1000);
  forecast.learn(4, 4);
  forecast.learn(64, 256);
  EXPECT_DOUBLE_EQ(forecast.at(2), 2);
  EXPECT_DOUBLE_EQ(forecast.at(16), 32);
  EXPECT_DOUBLE_EQ(forecast.at(100), 400);
  EXPECT_TRUE(std::isinf(forecast.at(1001)));
}

}  // namespace
}  // namespace tilewright
