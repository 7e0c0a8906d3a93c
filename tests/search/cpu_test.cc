// Searches on this machine's CPU, with a real compiler, a real worker and real faults.

#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "runtime/device.h"
#include "search/api/load.h"
#include "search/api/search.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "tests/support/scratch_folder.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Has a kernel on the f32 tensors A, B and C run `body`, in which `right()` is what it did.
void spoil(Candidate& candidate, std::string_view body) {
  candidate.source = fmt::format(R"(
#define tilewright_run run_rightly
{}
#undef tilewright_run
#define right() run_rightly(arrays, sizes)
void tilewright_run(void* const* arrays, const long long* sizes) {{
  volatile float *A = arrays[0], *B = arrays[1], *C = arrays[2];
  {}
}})",
                                 candidate.source, body);
}

class SearchOnCpu : public ::testing::Test {
 protected:
  static DesignSpace space_of(std::string_view workload, const Extensions& extensions = {}) {
    return design_space(parse(workload), resolve_target("cpu"), {}, extensions);
  }
  /// With one thread, candidates are measured in the order in which they are compiled.
  Outcome tune(const DesignSpace& space, int64_t trials) {
    return search(space, store, *measurer, {.trials = trials}, 1);
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  std::unique_ptr<Measurer> measurer = make_measurer(resolve_target("cpu"));
};

TEST_F(SearchOnCpu, AnUntimedCheckOnCasesThatWereFoundAheadRefusesAWrongKernel) {
  const DesignSpace space = space_of("matmul m=1..24 n=24 k=24 dtype=f32");
  const Candidate right = sample_candidate(space, 0);
  Candidate wrong = right;
  spoil(wrong, "right(); C[5] += 1;");
  compile(wrong);
  measurer->build_reference(space.workload);
  const std::array problems{Problem{space.workload, {7}}, Problem{space.workload, {24}}};
  measurer->expect(problems);
  for (const auto& [workload, sizes] : problems) {
    measurer->prepare(workload, sizes);
    EXPECT_EQ(measurer->check(right).status, Status::kRight);
  }
  EXPECT_EQ(measurer->check(wrong).status, Status::kWrong);
}

TEST_F(SearchOnCpu, ACandidateThatIsWrongCrashesOrSpinsCostsOneTrialAndNeverWins) {
  constexpr std::array kFlaws{
      "for (int i = 0; i < 24 * 24; ++i) C[i] = 0;",
      "float kept[288]; for (int i = 0; i < 288; ++i) kept[i] = C[288 + i];"
      "right(); for (int i = 0; i < 288; ++i) C[288 + i] = kept[i];",
      "right(); C[24 * 24] = 0;",
      "*(volatile float*)16 = 0;",
      "while (*A != 0) {}",
  };
  DesignSpace space = space_of("matmul m=24 n=24 k=24 dtype=f32");
  std::atomic<size_t> compiled = 0;
  space.compile = [&](Candidate& candidate) {
    if (const size_t number = compiled++; number < kFlaws.size()) spoil(candidate, kFlaws[number]);
    compile(candidate);
  };
  const Outcome outcome = tune(space, 6);
  EXPECT_EQ(outcome.failed, 5);

  const std::vector<Trial> trials = trials_of(space, store);
  std::vector<std::string> statuses;
  statuses.reserve(trials.size());
  for (const Trial& trial : trials) {
    statuses.push_back(fmt::format("{}: {}", to_string(trial.status), trial.message));
  }
  EXPECT_THAT(statuses,
              ElementsAre(ContainsRegex("wrong: .* is 0 instead"),
                          ContainsRegex("wrong: .*from the reference: 288"),
                          HasSubstr("wrote 4 bytes outside C"), HasSubstr("died of signal 11"),
                          HasSubstr("no answer"), "right: "));
  EXPECT_EQ(outcome.best.value().trial.id, trials.back().id);
}

TEST_F(SearchOnCpu, AWorkerThatIsKilledInTheFinalCostsTheWinnerNothing) {
  DesignSpace space = space_of("matmul m=24 n=24 k=24 dtype=f32");
  space.compile = [&](Candidate& candidate) {
    spoil(candidate,
          fmt::format(
              R"(int unlink(const char*), raise(int); if (unlink("{}") == 0) raise(9); right();)",
              (folder.path() / "kill").string()));
    compile(candidate);
  };
  bool has_asked = false;
  const auto before_the_final = [&](const Progress& so_far) {
    if (so_far.trials == 1 && !std::exchange(has_asked, true)) folder.write("kill", "");
    return true;
  };
  const Outcome outcome =
      search(space, store, *measurer, {.trials = 1, .on_progress = before_the_final}, 1);
  EXPECT_THAT(folder.names(), ElementsAre("a.db"));
  EXPECT_EQ(outcome.failed, 0);
  EXPECT_TRUE(own_winner(space, store).value().raced);
}

TEST_F(SearchOnCpu, AKernelForARangeDoesNotWinIfItIsWrongBelowItsLargestSize) {
  DesignSpace space = space_of("matmul m=0..64 n=24 k=24 dtype=f32");
  space.compile = [](Candidate& candidate) {
    spoil(candidate, "right(); if (sizes[0] % 2 == 1) C[sizes[0] * 24 - 1] += 1;");
    compile(candidate);
  };
  EXPECT_THAT([&] { tune(space, 2); },
              ThrowsMessage<ScheduleError>(ContainsRegex(R"(C\[32, 23\] is .*\(at M=33\))")));
  EXPECT_FALSE(best_record(space, store).has_value());
}

TEST_F(SearchOnCpu, ASplitSumPassesTheCheckAndOneLostTermFailsIt) {
  const Workload workload = parse("matmul m=64 n=64 k=32768 dtype=f32 layout=nt");
  Schedule schedule = make_schedule(workload, resolve_target("cpu"));
  const std::vector<LoopRef> loops = schedule.get_loops(schedule.get_block(0));
  // Each part is one run of terms. Parts that alternate would be slow enough to be taken for hung.
  schedule.rfactor(schedule.split(loops[2], {16, kRest})[0]);
  Candidate split = make_candidate(schedule);
  Candidate lossy = split;
  spoil(lossy, "right(); C[9 * 64 + 5] -= A[9 * 32768 + 77] * B[5 * 32768 + 77];");
  compile(split);
  compile(lossy);

  measurer->prepare(workload, {});
  EXPECT_EQ(measurer->measure(split, 1).status, Status::kRight);
  EXPECT_THAT(measurer->measure(lossy, 1).message, HasSubstr("C[9, 5] is"));
}

TEST_F(SearchOnCpu, EndsWhenEverythingIsRejectedOrTheSpaceIsSpent) {
  const Postproc reject = [](Schedule&) { refuse("not today"); };
  EXPECT_THAT([&] { tune(space_of("matmul m=8 n=8 k=8", {.postprocs = {reject}}), 1000); },
              ThrowsMessage<ScheduleError>(ContainsRegex("[0-9]+ x not today")));
  const Outcome outcome = tune(space_of("matmul m=1 n=1 k=1 dtype=f32"), 1000);
  EXPECT_EQ(outcome.ending, Ending::kExhausted);
  EXPECT_EQ(outcome.failed, 0);
}

TEST_F(SearchOnCpu, ARuleThatThrowsDropsOnlyItsCandidate) {
  const Rule moody = [](Schedule& schedule, BlockRef block) {
    if (schedule.sample_categorical("mood", {0, 1}) == 0) throw std::logic_error("a bad mood");
    schedule.vectorize(schedule.get_loops(block)[0]);
  };
  const Outcome outcome =
      tune(space_of("input X: f32[64]\noutput Y: f32[i: 64] = X[i] + 1", {.rules = {moody}}), 9);
  EXPECT_EQ(outcome.trials, 1);
  EXPECT_THAT(to_string(outcome.rejections), HasSubstr("a bad mood"));
}

/// Gives every candidate a time, and notes whether anything was being compiled meanwhile.
class Eavesdropper : public Measurer {
 public:
  void prepare(const Workload&, std::span<const int64_t>) override {}
  Measurement measure(const Candidate&, std::optional<double>) override {
    const int before = started;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    was_disturbed |= finished != before || started != before;
    return {.status = Status::kRight, .timing = Timing{10, 0}};
  }
  Race race(std::span<const Candidate* const> candidates, bool) override {
    return {.ours = std::vector(candidates.size(), measure(*candidates[0], {}))};
  }

  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;
  bool was_disturbed = false;
};

TEST_F(SearchOnCpu, NothingIsCompiledWhileAKernelIsTimed) {
  Eavesdropper listener;
  DesignSpace space = space_of("matmul m=96 n=96 k=96 dtype=f32");
  space.compile = [&](Candidate&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1 + (listener.started++ % 5)));
    ++listener.finished;
  };
  // The second search also rebuilds the winner of the first.
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(search(space, store, listener, {.trials = 14}, 3).trials, 14);
  }
  EXPECT_FALSE(listener.was_disturbed);
}

TEST(LibraryOnCpu, TunesResumesLoadsAndLaunchesInPlaceFromSeveralThreads) {
  constexpr int64_t kN = 104;
  constexpr int64_t kK = 24;
  const ScratchFolder folder;
  Database database(folder.path() / "a.db");
  const Workload workload =
      matmul({.m = Range{1, 200}, .n = kN, .k = kK, .dtype = f32, .epilogue = {"residual"}});
  for (int round = 0; round < 2; ++round) {
    const TuneResult tuned = tune(workload, database, {.trials = 1, .target = "cpu"});
    EXPECT_EQ(tuned.trials, 1);
    EXPECT_EQ(tuned.failed, 0);
  }
  const Kernel kernel = load(workload, database, {.target = "cpu"});
  EXPECT_EQ(kernel.origin(), Origin::kTuned);

  const auto launch = [&](const Kernel& launched, int64_t m) {
    const std::vector<float> ones(200 * kN, 1);
    std::vector<float> sums((m * kN) + 1, 5);
    const DeviceMemory workspace(static_cast<int64_t>(launched.workspace_bytes()));
    launched({&ones[1], ones.data(), sums.data(), sums.data()},
             {.sizes = {m}, .workspace = workspace.data()});
    EXPECT_EQ(std::ranges::count(sums, kK + 5), m * kN);
    EXPECT_EQ(sums.back(), 5);
  };
  auto other = std::async(std::launch::async, launch, kernel, 33);
  launch(kernel, 200);
  other.get();
  launch(build(Schedule::from_json(kernel.schedule().to_json())), 1);
}

}  // namespace
}  // namespace tilewright
