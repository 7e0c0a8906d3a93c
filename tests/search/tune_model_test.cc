// Tuning a model's workloads together, on made-up cards.

#include "search/api/tune_model.h"

#include <gmock/gmock.h>

#include <latch>
#include <set>

#include "search/api/load.h"
#include "search/api/search.h"
#include "search/api/verdicts.h"
#include "search/records/queries.h"
#include "tests/search/toy_space.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using ::testing::HasSubstr;

/// No test waits for it: a search on a made-up card ends when nothing is worth more.
constexpr Seconds kAmpleTime{600};

class TuneModel : public ::testing::Test {
 protected:
  static ModelTask toy_task(int64_t m, int64_t count = 1) {
    ModelTask task{toy_space(), count};
    task.space.workload = parse(fmt::format("matmul m={} n=64 k=64", m));
    return task;
  }

  ModelTask wave_task(int64_t size) {
    card.behaviour = [this](const Schedule& schedule) {
      ran_at[schedule.to_json()].insert(card.prepared.back().at(0));
      return right_in(WaveTile::of(schedule).truth(card.prepared.back().at(0)));
    };
    return {wave_space(), 1, {size}};
  }

  std::vector<TaskOutcome> tune(const std::vector<ModelTask>& tasks, Seconds time = {},
                                int threads = 2) {
    return tune_model(tasks, store, card, time, threads);
  }

  int64_t trials_for(const ModelTask& task) const {
    return store.counts(subject_of(task.space)).trials;
  }

  /// Fails the test if that compiles anything.
  Loaded stored_kernels(const ModelTask& task) const {
    DesignSpace space = task.space;
    space.compile = [](Candidate&) { ADD_FAILURE() << "its machine code is not stored"; };
    return load_cover(space, store, Trust::kOwnCode).value();
  }

  /// Each size has one piece, and each piece has run at the least size, at an odd one and at its
  /// largest.
  void expect_sound_table(const ModelTask& task) {
    RecordSet records = store.record_set(subject_of(task.space));
    std::vector<int> servers(4097);
    for (const Loaded::Part& part : stored_kernels(task).parts) {
      const std::set<int64_t>& sizes = ran_at[part.candidate.schedule.to_json()];
      EXPECT_THAT(sizes, ::testing::IsSupersetOf({int64_t{0}, part.serves.back().max}));
      EXPECT_TRUE(std::ranges::any_of(sizes, [](int64_t size) { return size % 2 == 1; }));
      for (const auto& [first, last] : part.serves) {
        for (int64_t size = first; size <= last; ++size) ++servers.at(size);
      }
    }
    EXPECT_THAT(servers, ::testing::Each(1));
    for (const Piece& piece : records.pieces) EXPECT_EQ(piece.sizes[0], piece.serves.back().max);
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  ToyCard card;
  /// The sizes at which each schedule has run.
  std::map<std::string, std::set<int64_t>> ran_at;
};

TEST_F(TuneModel, WithNoTimeEachTaskGetsItsDefaultScheduleAndNoRace) {
  const std::vector tasks{toy_task(1), toy_task(2), toy_task(3)};
  const std::vector<TaskOutcome> outcomes = tune(tasks);
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Loaded loaded = stored_kernels(tasks[i]);
    EXPECT_EQ(toy_estimate(loaded.largest().schedule), kToyOptimum);
    EXPECT_EQ(outcomes[i].microseconds, toy_truth(loaded.largest().schedule));
    EXPECT_EQ(outcomes[i].failure, std::nullopt);
  }
  EXPECT_EQ(card.timings, 3);
  EXPECT_EQ(card.races, 0);

  EXPECT_EQ(tune(tasks)[0].microseconds, outcomes[0].microseconds);
  EXPECT_EQ(trials_for(tasks[0]), 1);
}

TEST_F(TuneModel, TasksAreBuiltAtOnce) {
  std::latch all_compile(3);
  std::vector tasks{toy_task(1), toy_task(2), toy_task(3)};
  for (ModelTask& task : tasks) {
    task.space.compile = [&](Candidate& candidate) {
      all_compile.arrive_and_wait();
      candidate.binary.image = "cubin";
    };
  }
  for (const TaskOutcome& outcome : tune(tasks, {}, 3)) EXPECT_TRUE(outcome.microseconds);
}

TEST_F(TuneModel, ADefaultThatFailsGivesWayAndAHopelessTaskCostsOnlyItself) {
  std::vector tasks{toy_task(1), toy_task(2), toy_task(3), toy_task(4), toy_task(5)};
  tasks[1].space.compile = [](Candidate&) { refuse("a bad mood"); };
  tasks[4].sizes = {7};
  int faults = 0;
  card.behaviour = [&](const Schedule& schedule) {
    const std::string text = schedule.workload().text();
    if (text == tasks[2].space.workload.text() ||
        (text == tasks[3].space.workload.text() && faults++ == 0)) {
      return Measurement{Status::kWrong, "C[0] is off"};
    }
    return right_in(toy_truth(schedule));
  };
  const std::vector<TaskOutcome> outcomes = tune(tasks);
  EXPECT_TRUE(outcomes[0].microseconds);
  EXPECT_THAT(outcomes[1].failure.value(), HasSubstr("a bad mood"));
  EXPECT_THAT(outcomes[2].failure.value(), HasSubstr("C[0] is off"));
  EXPECT_FALSE(load_cover(tasks[2].space, store, Trust::kOwnCode));
  EXPECT_EQ(outcomes[3].microseconds, toy_truth(stored_kernels(tasks[3]).largest().schedule));
  EXPECT_EQ(trials_for(tasks[3]), 2);
  EXPECT_THAT(outcomes[4].failure.value(), HasSubstr("a value within each"));
}

TEST_F(TuneModel, CancellingKeepsWhatIsStoredAndStopsACompilerThatNeverEnds) {
  std::vector tasks{toy_task(1), toy_task(2)};
  tasks[1].space.compile = [](Candidate&) {
    while (true) check_deadline();
  };
  const Deadline::Scope scope(Deadline().asking([&] { return card.timings == 0; }));
  const std::vector<TaskOutcome> outcomes = tune(tasks, kAmpleTime);
  EXPECT_TRUE(outcomes[0].microseconds);
  EXPECT_TRUE(outcomes[1].failure);
  EXPECT_EQ(trials_for(tasks[0]), 1);
}

TEST_F(TuneModel, TheSearchGoesWhereTheTimeIsAndEndsByItself) {
  const std::vector tasks{toy_task(1), toy_task(2, 1000)};
  const double by_default = tune(tasks)[1].microseconds.value();
  const std::vector<TaskOutcome> outcomes = tune(tasks, kAmpleTime);
  EXPECT_EQ(trials_for(tasks[0]), 1);
  EXPECT_LT(outcomes[1].microseconds.value(), 0.95 * by_default);
  EXPECT_EQ(outcomes[1].microseconds, toy_truth(stored_kernels(tasks[1]).largest().schedule));
}

TEST_F(TuneModel, AKernelThatTakesNoLongerThanALaunchIsNotSearched) {
  card.behaviour = [](const Schedule&) { return right_in(2.2); };
  tune({toy_task(1, 1000)}, kAmpleTime);
  EXPECT_EQ(card.timings, 1);
}

TEST_F(TuneModel, NoiseReplacesNoWinner) {
  const ModelTask task = toy_task(1);
  card.behaviour = [](const Schedule&) { return right_in(100); };
  card.noise = 0.035;
  tune({task});
  const std::string before = store.serving_stamps(subject_of(task.space));
  tune({task}, kAmpleTime);
  EXPECT_GT(card.races, 0);
  EXPECT_EQ(store.serving_stamps(subject_of(task.space)), before);
}

TEST_F(TuneModel, ARangeGetsACheckedTableThatALaterSearchImproves) {
  const ModelTask task = wave_task(300);
  const double microseconds = tune({task})[0].microseconds.value();
  const auto time_at = [&](const Loaded& loaded, int64_t size) {
    return WaveTile::of(loaded.parts[loaded.part_for({{size}})].candidate.schedule).truth(size);
  };
  const Loaded first = stored_kernels(task);
  EXPECT_GT(first.parts.size(), 1);
  EXPECT_EQ(microseconds, time_at(first, 300));
  EXPECT_EQ(card.races, 0);
  expect_sound_table(task);

  search(task.space, store, card, {.trials = 96}, 1);
  const Loaded later = stored_kernels(task);
  double gain = 0;
  for (int64_t size = 1; size <= 4096; ++size)
    gain += std::log(time_at(first, size) / time_at(later, size));
  EXPECT_GT(gain / 4096, 0.02);
}

TEST_F(TuneModel, APieceThatIsWrongAtAnOddSizeNeverServes) {
  const ModelTask task = wave_task(300);
  std::string culprit;
  card.behaviour = [&, right = card.behaviour](const Schedule& schedule) {
    const std::string decisions = to_string(decisions_of(state_of(schedule).trace));
    if (card.prepared.back().at(0) % 2 == 0) return right(schedule);
    if (culprit.empty()) culprit = decisions;
    return decisions == culprit ? Measurement{Status::kWrong, "C[0] is off"} : right(schedule);
  };
  EXPECT_TRUE(tune({task})[0].microseconds);
  for (const Piece& piece : store.pieces(subject_of(task.space)))
    EXPECT_NE(to_string(decisions_of(piece.trial)), culprit);
  expect_sound_table(task);
}

TEST_F(TuneModel, ARangeIsSearchedAtTheTasksSizeAlone) {
  const ModelTask task = wave_task(1000);
  card.behaviour = [right = card.behaviour](const Schedule& schedule) {
    Measurement measured = right(schedule);
    if (WaveTile::of(schedule).rows != 64) measured.timing->microseconds *= 2;
    return measured;
  };
  const double by_default = tune({task})[0].microseconds.value();
  const Loaded before = stored_kernels(task);
  EXPECT_LT(tune({task}, kAmpleTime)[0].microseconds.value(), 0.9 * by_default);
  expect_sound_table(task);
  const Loaded after = stored_kernels(task);
  const auto source_at = [](const Loaded& loaded, int64_t size) {
    return loaded.parts[loaded.part_for({{size}})].candidate.source;
  };
  EXPECT_NE(source_at(after, 1000), source_at(before, 1000));
  for (const int64_t size : {10, 500, 1001, 4096})
    EXPECT_EQ(source_at(after, size), source_at(before, size));
}

TEST_F(TuneModel, TwoTasksOfOneRangeShareItsTable) {
  const std::vector tasks{wave_task(300), wave_task(2000)};
  const std::vector<TaskOutcome> outcomes = tune(tasks);
  EXPECT_LT(outcomes[0].microseconds.value(), outcomes[1].microseconds.value());
  EXPECT_EQ(trials_for(tasks[0]), std::ssize(store.pieces(subject_of(tasks[0].space))));
}

TEST_F(TuneModel, AVerdictStandsUntilOtherKernelsServeAndOnlyOthersTuningRevises) {
  const ModelTask range = wave_task(300);
  const Target& target = range.space.target;
  const Workload inside = parse("matmul m=300 n=64 k=64");
  const auto revision = [&] { return store.revision(target.arch_name(), target.card); };
  const std::string at_first = revision();

  store_verdict(range.space.workload, target, "rival", {std::nullopt, 9}, store);
  EXPECT_EQ(standing_verdict(range.space.workload, target, "rival", store).value().theirs, 9);
  tune({range});
  EXPECT_FALSE(standing_verdict(range.space.workload, target, "rival", store));
  store_verdict(inside, target, "rival", {8, 9}, store);
  EXPECT_EQ(standing_verdict(inside, target, "rival", store).value().ours, 8);
  EXPECT_EQ(revision(), at_first);

  search(range.space, store, card, {.trials = 64}, 1);
  EXPECT_FALSE(standing_verdict(inside, target, "rival", store));
  EXPECT_NE(revision(), at_first);
}

}  // namespace
}  // namespace tilewright
