#include "tests/cli/cli.h"

#include "frontend/npy.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "tests/support/tensors.h"
#include "tilewright/kernel.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string kSmall = "matmul m=72 n=104 k=40";
const std::string kOnHopper = " --target sm_90";
const std::string kShowSmall = "show " + kSmall + kOnHopper;

// ---- Bad input ----

TEST_F(Cli, RefusesBadUsage) {
  expect_bad_input("", "name a command");
  expect_bad_input("tuen matmul", "unknown command 'tuen'");
  expect_bad_input("tune", "no workload is given");
  expect_bad_input("tune " + kSmall + " --fast", "--fast");
  expect_bad_input("tune " + kSmall + " --time soon", "--time takes seconds, not 'soon'");
  expect_bad_input("tune " + kSmall + " --time nan", "above 0 seconds");
  expect_bad_input("tune " + kSmall + " --trials 0", "at least 1");
  expect_bad_input("tune " + kSmall + " --seed -1", "--seed takes a whole number");
  expect_bad_input("tune " + kSmall + " --target sm_13", "unknown target 'sm_13'");
  expect_bad_input("tune " + kSmall + " --intrinsics wgmma,magic", "magic");
  expect_bad_input("show " + kSmall + " --as poem", "not 'poem'");
  expect_bad_input(kShowSmall + " --as lowered --after lunch", "in order: balance_tiles, ");
  expect_bad_input(kShowSmall + " --after lower_blocks", "needs --as lowered");
  expect_bad_input("show " + kSmall + " --sample 1 --trace t.json", "excludes");
}

TEST_F(Cli, RefusesBadWorkloads) {
  expect_bad_input("tune matmul m=8 n=8 k=8 q=8", "'q'");
  expect_bad_input("tune matmul m=-8 n=8 k=8", "m cannot be negative");
  expect_bad_input("tune matmul m=99999999999999999999 n=8 k=8", "too large");
  expect_bad_input("tune missing.tw", "missing.tw");
  folder.write("a.tw", "input X: f16[8]\noutput Y: f16[i: 8] = X[i] +* 2\n");
  expect_bad_input("tune a.tw", "a.tw: line 2, column 29");
  folder.write("list.txt", kSmall + "\nmatmul m=8\n");
  expect_bad_input("bench list.txt", "list.txt: line 2");
}

TEST_F(Cli, HelpShowsEachPresetWithItsKeysAndAnExampleThatIsRead) {
  EXPECT_THAT(output_of("tune --help"), HasSubstr("matmul m n k [batch dtype "));
  const std::string help = output_of("--help");
  constexpr std::string_view kLead = "    as in: ";
  std::vector<std::string> presets;
  for (const std::string_view line : split(help, '\n')) {
    if (line.starts_with(kLead)) presets.push_back(impl_of(parse(line.substr(kLead.size()))).op);
  }
  EXPECT_THAT(presets, testing::ElementsAre("matmul", "conv2d", "scatter", "argwhere"));
}

TEST_F(Cli, SaysWhenACardIsNeeded) {
  expect_bad_input("tune " + kSmall + " --target cuda", "no target 'cuda'");
  expect_bad_input("bench " + kSmall + kOnHopper, "measuring takes a device");
  expect_bad_input("run " + kSmall + kOnHopper, "add --simulate");
}

TEST_F(Cli, RefusesAFileThatIsNoDatabase) {
  folder.write("notes.txt", std::string(2000, 'x'));
  for (const std::string& command :
       std::vector<std::string>{"tune " + kSmall, "bench " + kSmall, "run " + kSmall,
                                "show " + kSmall, "list", "replay"}) {
    expect_bad_input(command + " --db notes.txt", "notes.txt is not a Tilewright database");
  }
  expect_bad_input("replay --db missing.db", "there is no database missing.db");
}

TEST_F(Cli, RefusesATraceThatIsCutOrDoesNotApply) {
  const std::string trace = output_of(kShowSmall + " --as json");
  folder.write("cut.json", trace.substr(0, trace.size() / 2));
  expect_bad_input("replay cut.json --simulate", "cut.json: cannot read the trace, which is cut");
  expect_bad_input("tune " + kSmall + " --trace cut.json", "cut short");
  folder.write("whole.json", trace);
  expect_bad_input("show " + kSmall + " dtype=f32 --trace whole.json" + kOnHopper,
                   "does not apply");
  expect_bad_input(kShowSmall + " --trace whole.json --intrinsics none", "rules out");
}

class CliArrays : public Cli {
 protected:
  void SetUp() override {
    write_npy(folder.path() / "a.npy", tensor_of(f16, {2, 3}, {1, 2, 3, 4, 5, 6}));
    write_npy(folder.path() / "b.npy", tensor_of(f16, {3, 2}, {1, 0, 0, 1, 10, -1}));
    folder.write("c.npy", "an earlier result");
  }

  std::vector<double> result() const { return numbers_in(read_npy(folder.path() / "c.npy", f16)); }
};

TEST_F(CliArrays, RefusesArraysThatDoNotFit) {
  const std::string run = "run matmul m=2 n=2 k=3 --simulate --out C=c.npy ";
  expect_bad_input(run + "--in A=b.npy B=b.npy",
                   "b.npy has the shape [3, 2], but A must be [2, 3]");
  expect_bad_input(run + "--in A=a.npy", "the input B is missing");
  expect_bad_input(run + "--in A=a.npy X=b.npy", "the inputs are: A, B");
  expect_bad_input(run + "--in A=a.npy A=a.npy", "twice");
  expect_bad_input(run + "--in a.npy", "NAME=FILE");
  expect_bad_input(run + "--in A=c.npy B=b.npy", "c.npy");
  expect_bad_input("run matmul m=4..8 n=2 k=3 --simulate --in A=a.npy B=b.npy", "range 4..8");
  expect_bad_input("run matmul m=2 n=2 k=3 --simulate --out C=no/c.npy", "cannot write no/c.npy");
}

// ---- Without a GPU ----

TEST_F(CliArrays, RunsOnTheUsersArraysWithSizesReadOffThem) {
  output_of("run matmul m=1..100 n=2 k=3 lda=8 --in A=a.npy --in B=b.npy --out C=c.npy --simulate");
  EXPECT_THAT(result(), ElementsAre(31, -1, 64, -1));
  EXPECT_THAT(folder.names(), ElementsAre("a.npy", "b.npy", "c.npy"));
}

TEST_F(Cli, ChecksTheDefaultScheduleAndSaysThatItIsThat) {
  const Finished finished =
      run("run " + kSmall + " epilogue=bias,relu --simulate --json" + kOnHopper);
  EXPECT_THAT(finished.err, HasSubstr("default schedule"));
  const auto object = nlohmann::json::parse(finished.out);
  EXPECT_EQ(object["op"], "matmul");
  EXPECT_EQ(object["m"], 72);
  EXPECT_EQ(object["epilogue"], nlohmann::json::array({"bias", "relu"}));
  EXPECT_EQ(object["checked"], true);
  EXPECT_TRUE(object["time_us"].is_null());
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST_F(Cli, ShowsEachStage) {
  for (const auto& [stage, text] : {std::pair("program", "sum(k: K)"),
                                    {"space", "schedules: "},
                                    {"trace", "tensorize("},
                                    {"json", R"({"tilewright_trace":1,)"},
                                    {"ir", "for "},
                                    {"lowered", "kernel "},
                                    {"lowered --after specialize_warps", "\nproducer, "},
                                    {"source", "__global__"},
                                    {"ptx", ".target sm_90"}}) {
    EXPECT_THAT(output_of(kShowSmall + " --as " + stage), HasSubstr(text)) << stage;
  }
}

TEST_F(Cli, CountsTheKernelsAndTheWorkspaceOfALaunch) {
  folder.write("twice.tw", R"(input X: f32[64, 64]
      let Columns: f32[j: 64] = sum(i: 64) X[i, j]
      output Y: f32[i: 64, j: 64] = sum(k: 64) X[i, k] * Columns[k] * X[k, j])");
  for (const std::string command : {"show twice.tw", "tune twice.tw --trials 1"}) {
    const auto object = objects_of(command + " --target cpu").at(0);
    EXPECT_GE(object["kernels"], 1) << command;
    EXPECT_GE(object["workspace_bytes"], 64 * 4) << command;
  }
  const auto lone = objects_of(kShowSmall + " --intrinsics none").at(0);
  EXPECT_EQ(lone["kernels"], 1);
  EXPECT_TRUE(objects_of(kShowSmall + " --as program").at(0)["kernels"].is_null());
}

TEST_F(Cli, KeepsToTheIntrinsicsThatAreAllowed) {
  EXPECT_THAT(output_of(kShowSmall + " --intrinsics wgmma"), HasSubstr("wgmma"));
  EXPECT_THAT(output_of(kShowSmall + " --intrinsics none"), Not(HasSubstr("wgmma")));
  const Finished nothing_left = run("show " + kSmall + " dtype=f32 --intrinsics wgmma" + kOnHopper);
  EXPECT_EQ(nothing_left.exit, 1);
  EXPECT_THAT(nothing_left.err, HasSubstr("no valid schedule"));
}

TEST_F(Cli, ASavedTraceGivesTheSameSourceInANewProcess) {
  for (int seed = 1; seed <= 3; ++seed) {
    const std::string show = "show matmul m=520 n=264 k=200 epilogue=bias --target sm_90 ";
    const std::string sample = fmt::format("{} --sample {}", show, seed);
    folder.write("t.json", output_of(sample + " --as json"));
    EXPECT_EQ(output_of(show + "--trace t.json --as source"), output_of(sample + " --as source"));
  }
}

TEST_F(Cli, ReplaysATraceAndAppliesItToOtherSizes) {
  folder.write("t.json", output_of(kShowSmall + " --as json"));
  EXPECT_EQ(objects_of("replay t.json --simulate").at(0)["status"], "right");
  EXPECT_EQ(objects_of("run matmul m=200 n=136 k=72 --trace t.json --simulate" + kOnHopper)
                .at(0)["origin"],
            "trace");
}

/// With a record from a card that is not here.
class CliRecords : public Cli {
 protected:
  void SetUp() override {
    Target target = architecture("sm_90").value_or(Target{});
    target.card = "Absent H100";
    const Candidate candidate = sample_candidate(design_space(parse(kSmall), target), 5);
    source = candidate.source;
    subject = subject_of(candidate.schedule.workload(), target);
    trial = trial_of(candidate, {.status = Status::kRight, .timing = Timing{12.5, 0}});
    store.add(subject, trial);
    store.add(subject, trial_of(candidate, {.status = Status::kWrong}));
  }

  Store store{folder.path() / "tilewright.db"};
  Subject subject;
  Trial trial;
  std::string source;
};

TEST_F(CliRecords, ListsThem) {
  EXPECT_THAT(output_of("list"), AllOf(HasSubstr(kSmall), HasSubstr("12.50 us")));
  const auto object = objects_of("list").at(0);
  EXPECT_EQ(object["target"], "sm_90");
  EXPECT_EQ(object["best_us"], 12.5);
  EXPECT_EQ(object["trials"], 2);
  EXPECT_EQ(object["failed"], 1);
  EXPECT_THAT(objects_of("list --target sm_80"), IsEmpty());
}

TEST_F(CliRecords, UsesAnotherCardsRecordButNeverSilently) {
  const Finished finished = run(kShowSmall + " --as source");
  EXPECT_EQ(finished.out, source);
  EXPECT_THAT(finished.err, HasSubstr("tuned on Absent H100"));
}

TEST_F(CliRecords, ReplaySkipsAnAbsentCardUnlessItSimulatesAndChangesNothing) {
  const std::string before = folder.read("tilewright.db");
  EXPECT_EQ(objects_of("replay").at(0)["status"], "skipped");
  const auto simulated = objects_of("replay --simulate").at(0);
  EXPECT_EQ(simulated["status"], "right");
  EXPECT_EQ(simulated["same_source"], true);
  EXPECT_TRUE(simulated["best_us"].is_null());
  EXPECT_TRUE(folder.read("tilewright.db") == before);
}

TEST_F(CliRecords, ReplayFailsForAWinnerThatNoLongerBuilds) {
  trial.trace.replace(trial.trace.find("get_loops"), 3, "old");
  store.crown(store.add(subject, trial), {1, 0});
  const Finished finished = run("replay --simulate");
  EXPECT_EQ(finished.exit, 1);
  EXPECT_THAT(finished.out, AllOf(HasSubstr("does not build"), HasSubstr("(old_loops)")));
}

TEST_F(CliRecords, ARecordOfAnIntrinsicThatIsNotRegisteredIsPassedOver) {
  trial.intrinsics = {"somebody_elses"};
  store.crown(store.add(subject, trial), {1, 0});
  EXPECT_EQ(objects_of("replay --simulate").at(0)["status"], "skipped");
  EXPECT_EQ(output_of(kShowSmall + " --as source"), source);
}

/// With a range that two kernels share.
class CliPieces : public CliArrays {
 protected:
  void SetUp() override {
    CliArrays::SetUp();
    Target target = architecture("sm_90").value_or(Target{});
    target.card = "Absent H100";
    const DesignSpace space = design_space(parse(ranged), target);
    Store store(folder.path() / "tilewright.db");
    const auto piece = [&](int64_t found_at, std::vector<Interval> serves, int64_t reach) {
      const Candidate found = sample_candidate(narrowed(space, 0, found_at), found_at);
      const Trace& trace = state_of(found.schedule).trace;
      Trial trial = trial_of(found, {.status = Status::kRight, .timing = Timing{3, 0}});
      trial.id = store.add(subject_of(space), trial);
      traces.push_back(found.schedule.trace());
      const int64_t last = serves.back().max;
      return Piece{trial,
                   0,
                   std::move(serves),
                   reach,
                   source_hash(rebuild(narrowed(space, 0, reach), trace)),
                   {last},
                   {4.5, 0}};
    };
    store.set_pieces(subject_of(space),
                     {piece(8, {{0, 8}, {17, 24}}, 24), piece(90, {{9, 16}, {25, 90}}, 90)});
  }

  std::string ranged = "matmul m=0..90 n=2 k=3";
  std::vector<std::string> traces;
};

TEST_F(CliPieces, ListsAndReplaysEach) {
  EXPECT_THAT(output_of("list"), AllOf(HasSubstr("M in 0..8, 17..24"), HasSubstr("at M=90")));
  const auto pieces = objects_of("list").at(0)["pieces"];
  EXPECT_EQ(pieces.at(1)["serves"], nlohmann::json::array({"9..16", "25..90"}));
  EXPECT_EQ(pieces.at(0)["timed_at"], 24);

  const auto replayed = objects_of("replay --simulate");
  ASSERT_EQ(replayed.size(), 2);
  for (const auto& object : replayed) {
    EXPECT_EQ(object["status"], "right");
    EXPECT_EQ(object["same_source"], true);
  }
}

TEST_F(CliPieces, ServeTheRangeAndAnySizeInsideIt) {
  ASSERT_NE(traces.at(0), traces.at(1));
  EXPECT_EQ(output_of("show " + ranged + kOnHopper), traces.at(1));
  EXPECT_EQ(output_of("show matmul m=17 n=2 k=3" + kOnHopper), traces.at(0));
  EXPECT_THAT(run("show matmul m=16 n=2 k=3" + kOnHopper).err,
              HasSubstr("tuned for matmul m=0..90"));
  EXPECT_THAT(run("show matmul m=91 n=2 k=3" + kOnHopper).err, HasSubstr("default schedule"));
  EXPECT_EQ(objects_of("run --simulate " + ranged + kOnHopper).at(0)["origin"], "other_card");
  output_of("run " + ranged + kOnHopper + " --simulate --in A=a.npy B=b.npy --out C=c.npy");
  EXPECT_THAT(result(), ElementsAre(31, -1, 64, -1));
}

// ---- With a GPU ----

class CliGpu : public CliArrays {
 protected:
  CliGpu() { hides_gpus = false; }
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no GPU";
    CliArrays::SetUp();
  }
};

TEST_F(CliGpu, TunesResumesReplaysAndBenches) {
  const std::string workload = " matmul m=1000 n=520 k=264 layout=nt";
  EXPECT_EQ(objects_of("tune --trials 6" + workload).at(0)["trials"], 6);
  const auto resumed = objects_of("tune --trials 2" + workload).at(0);
  EXPECT_EQ(resumed["trials"], 8);
  EXPECT_EQ(resumed["failed"], 0);
  EXPECT_GT(resumed["best_us"], 0);

  EXPECT_EQ(objects_of("replay").at(0)["same_source"], true);
  EXPECT_EQ(objects_of("run" + workload).at(0)["origin"], "tuned");
  const auto bench = objects_of("bench" + workload).at(0);
  EXPECT_EQ(bench["trials"], 8);
  EXPECT_EQ(bench["speedup"].is_null(), bench["vendor_us"].is_null());
  EXPECT_THAT(folder.names(), Contains("tilewright.db"));
}

TEST_F(CliGpu, TunesARangeIntoPieces) {
  const std::string workload = " matmul m=0..2000 n=1024 k=512 layout=nt";
  const auto tuned = objects_of("tune --trials 32" + workload).at(0);
  EXPECT_EQ(tuned["failed"], 0);
  EXPECT_EQ(tuned["pieces"].back()["timed_at"], 2000);
  EXPECT_EQ(objects_of("replay").size(), tuned["pieces"].size());
  EXPECT_EQ(objects_of("run matmul m=77 n=1024 k=512 layout=nt").at(0)["origin"], "tuned");
}

TEST_F(CliGpu, StoresAGivenTrace) {
  const std::string trace = output_of("show " + kSmall + " --sample 3 --as json");
  folder.write("t.json", trace);
  EXPECT_EQ(objects_of("tune " + kSmall + " --trace t.json").at(0)["trials"], 1);
  EXPECT_EQ(output_of("show " + kSmall + " --as json"), trace);
}

TEST_F(CliGpu, RunsOnTheUsersArrays) {
  output_of("run matmul m=2 n=2 k=3 --in A=a.npy B=b.npy --out C=c.npy");
  EXPECT_THAT(result(), ElementsAre(31, -1, 64, -1));
}

}  // namespace
}  // namespace tilewright
