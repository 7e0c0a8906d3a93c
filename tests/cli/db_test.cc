#include "search/records/queries.h"
#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// `a.db` has a matmul with a winner, a loser, a failure and a binary; and a range in two pieces.
class CliDb : public Cli {
 protected:
  void SetUp() override {
    Store store(folder.path() / "a.db");
    const Subject subject = add(store, fixed, 12.5).first;
    add(store, fixed, 20);
    add(store, fixed, std::nullopt);
    store.add_binary(subject, {"the recipe", "MACHINE CODE", "PTX CODE"});
    const auto [range, trial] = add(store, "matmul m=1..90 n=2 k=3", 4);
    store.set_pieces(range, {{trial, 0, {{1, 8}}, 8, 0, {8}, {2, 0}},
                             {trial, 0, {{9, 90}}, 90, 0, {90}, {4, 0}}});
    records = output_of("db export --db a.db");
    folder.write("a.jsonl", records);
  }

  static std::pair<Subject, Trial> add(Store& store, const std::string& text,
                                       std::optional<double> microseconds) {
    Target target = architecture("sm_90").value();
    target.card = "Absent H100";
    const Workload workload = parse(text);
    Schedule schedule = reference_schedule(workload, target);
    schedule.sample_branch("mood", {"calm"});
    Trial trial = trial_of(make_candidate(std::move(schedule)),
                           microseconds ? Measurement{Status::kRight, "", Timing{*microseconds, 0}}
                                        : Measurement{Status::kWrong, "C[0] is 1"});
    trial.id = store.add(subject_of(workload, target), trial);
    return {subject_of(workload, target), trial};
  }

  /// Both where there is no database yet, and after a file that is sound.
  void expect_refused(const std::string& text, const std::string& cause) const {
    folder.write("bad.jsonl", text);
    expect_bad_input("db import a.jsonl bad.jsonl --db new.db", cause);
    expect_bad_input("db import bad.jsonl --db a.db", "bad.jsonl: ");
  }

  std::string fixed = "matmul m=8 n=8 k=8";
  std::string records;
};

TEST_F(CliDb, ImportGivesBackWhatWasExportedAndASecondAddsNothing) {
  EXPECT_EQ(output_of("db import a.jsonl"), "added 4 trials, in 2 workloads\n");
  EXPECT_EQ(output_of("list --json"), output_of("list --json --db a.db"));
  output_of("db export --to again.jsonl");
  EXPECT_EQ(folder.read("again.jsonl"), records);

  const std::string once = folder.read("tilewright.db");
  EXPECT_EQ(objects_of("db import a.jsonl").at(0)["added"], 0);
  EXPECT_EQ(objects_of("db merge a.db tilewright.db").at(1)["added"], 0);
  EXPECT_TRUE(folder.read("tilewright.db") == once);
}

TEST_F(CliDb, MergeTakesSeveralFilesAndKeepsTheBest) {
  Store other(folder.path() / "b.db");
  add(other, fixed, 9);
  const auto merged = objects_of("db merge a.db b.db");
  ASSERT_EQ(merged.size(), 2);
  EXPECT_EQ(merged[0]["added"], 4);
  EXPECT_EQ(merged[0]["best_us"], 9);
  EXPECT_THAT(objects_of("db merge a.db --db none.db --target sm_80"), testing::IsEmpty());
}

TEST_F(CliDb, BinariesNeverTravel) {
  output_of("db merge a.db");
  for (const std::string& text : {records, folder.read("tilewright.db")}) {
    EXPECT_THAT(text, AllOf(Not(HasSubstr(" CODE")), Not(HasSubstr("the recipe"))));
  }
}

TEST_F(CliDb, PruneKeepsOnlyWhatServes) {
  EXPECT_EQ(output_of("db prune --db a.db --target sm_80"), "removed 0 trials, in 0 workloads\n");
  const auto pruned = objects_of("db prune --db a.db");
  EXPECT_EQ(pruned.at(0)["removed"], 2);
  EXPECT_EQ(pruned.at(0)["best_us"], 12.5);
  EXPECT_EQ(objects_of("list --db a.db").at(1)["pieces"].size(), 2);
  EXPECT_THAT(folder.names(), ElementsAre("a.db", "a.jsonl"));
}

TEST_F(CliDb, ImportsAFileAsWindowsSavesIt) {
  std::string wide = "\xFF\xFE";
  for (const char c : replaced(records, "\n", "\r\n\r\n")) wide += {c, '\0'};
  folder.write("wide.jsonl", wide);
  output_of("db import wide.jsonl");
  EXPECT_EQ(output_of("db export"), records);
}

TEST_F(CliDb, AFailedImportNamesItsCauseAndChangesNothing) {
  expect_refused(records.substr(0, records.size() - 9), "line 7: it is cut short");
  expect_refused(records.substr(0, records.find('\n')), "no line holds it");
  expect_refused(output_of("list --json --db a.db"), "no record from `tilewright db export`");
  expect_refused(folder.read("a.db"), "`db merge`");
  expect_refused(std::string(100'000, '['), "nests deeper");
  const auto expect_edit_refused = [&](const char* from, const char* to, const char* cause) {
    expect_refused(replaced(records, from, to), cause);
  };
  expect_edit_refused(R"(_record":1)", R"(_record":2)",
                      "version 2, but this Tilewright reads only");
  expect_edit_refused(":12.5,", ":-12.5,", "line 1: 'microseconds' must be a number");
  expect_edit_refused(R"("right")", R"("wrong")", "cannot have a time");
  expect_edit_refused(R"("target":"sm_90")", R"("target":"sm_80")", "its trace is for sm_90");
  expect_edit_refused(R"(_trace":1,"workload":"matmul m=8 )",
                      R"(_trace":1,"workload":"matmul m=9 )", "another workload");
  expect_edit_refused("Absent H100", R"(\u001b[2J)", "control character");
  expect_edit_refused(R"("grid")", R"("Grid")", "does not build: step");
  expect_edit_refused("[[9,90]]", "[[10,90]]", "do not serve each size in 1..90 once");
  expect_edit_refused(R"("reach":90)", R"("reach":50)", "not built for the sizes that it serves");
}

TEST_F(CliDb, AnImportedRecordCannotInjectSource) {
  const std::string show = "show " + fixed + " --target sm_90 --as source";
  const std::string attack = R"(*/ #error \" ?? \\)";
  std::string hostile = replaced(replaced(records, "Absent H100", attack), "calm", attack);
  hostile = replaced(hostile, R"("message":"")", R"("message":"\n#error","source":"#error")");
  folder.write("hostile.jsonl", hostile);
  output_of("db import hostile.jsonl");
  const Finished shown = run(show);
  EXPECT_THAT(shown.err, HasSubstr("tuned on */ #error"));
  EXPECT_EQ(shown.out, output_of(show + " --db a.db"));
}

TEST_F(CliDb, NoOutputReplacesADatabase) {
  folder.write("copy", folder.read("a.db"));
  for (const std::string command : {"db export --to ", "report --to ",
                                    "run matmul m=2 n=2 k=2 --target sm_90 --simulate --out C="}) {
    for (const std::string file : {"a.db", "copy"}) {
      expect_bad_input(command + file + " --db a.db", "would replace the database " + file);
    }
  }
}

TEST_F(CliDb, ExportsThroughTheStandardStreams) {
  EXPECT_EQ(output_of("db export --db a.db --to /dev/stdout"), records);
  EXPECT_THAT(run("db export --db a.db --to /dev/stderr").err,
              AllOf(testing::StartsWith(records), HasSubstr("exported 2 workloads")));
}

TEST_F(CliDb, RefusesBadUsageAndMissingOrNewerFiles) {
  expect_bad_input("db", "export, import, merge, prune");
  expect_bad_input("db import", "FILE");
  expect_bad_input("db import missing.jsonl", "missing.jsonl");
  expect_bad_input("db merge a.db missing.db", "there is no database missing.db");
  expect_bad_input("db merge a.jsonl", "a.jsonl is not a Tilewright database");
  expect_bad_input("db export", "there is no database tilewright.db");
  expect_bad_input("db prune", "there is no database tilewright.db");
  expect_bad_input("db export --db a.db --to ./a.db", "would replace the database");

  constexpr size_t kLowByteOfUserVersion = 63;
  std::string newer = folder.read("a.db");
  newer[kLowByteOfUserVersion] = 2;
  folder.write("newer.db", newer);
  for (const char* command : {"db merge newer.db", "db import a.jsonl --db newer.db",
                              "db prune --db newer.db", "report --to a.html --db newer.db"}) {
    expect_bad_input(command, "version 2, but this Tilewright reads only up to version 1");
  }
}

TEST_F(Cli, KeepsTheNamesAndCountsOfFilesWhereverRecordsGo) {
  folder.write("twice.tw", "size N = 8\ninput X: f32[N]\noutput Y: f32[i: N] = 2 * X[i]\n");
  folder.write("list.txt",
               "12 matmul m=2 n=2 k=2 dtype=f32\n3 program {\ninput X: f32[2]\n"
               "output Y: f32[i: 2] = -X[i]\n}\n");
  for (const char* workload : {"./twice.tw N=4", "list.txt", "matmul m=2 n=2 k=2 dtype=f32"}) {
    output_of(fmt::format("tune {} --trials 1", workload));
  }
  const auto listed = objects_of("list");
  ASSERT_EQ(listed.size(), 3);
  EXPECT_EQ(listed[0]["name"], "twice.tw N=4");
  EXPECT_EQ(listed[1]["count"], 12);
  EXPECT_EQ(listed[2]["name"], "list.txt:2");
  EXPECT_EQ(listed[2]["count"], 3);
  EXPECT_THAT(output_of("list"), AllOf(HasSubstr("twice.tw N=4"), Not(HasSubstr("f32[4]"))));

  output_of("db export --to all.jsonl");
  output_of("db import all.jsonl --db imported.db");
  output_of("db merge tilewright.db --db merged.db");
  EXPECT_EQ(objects_of("list --db imported.db"), listed);
  EXPECT_EQ(objects_of("list --db merged.db"), listed);
  output_of("db prune");
  EXPECT_EQ(objects_of("list").at(1)["count"], 12);
}

}  // namespace
}  // namespace tilewright
