// `export`, as a user calls it. tests/export builds and runs what it writes.

#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using CliExport = Cli;

TEST_F(CliExport, WritesTwoFilesForEachWorkloadUnderNamesThatLast) {
  folder.write("list.txt", "matmul m=1..8 n=8 k=8\nmatmul m=1..8 n=8 k=8 layout=nt\n");
  const auto both = objects_of("export list.txt --target sm_80 --to out/deep");
  ASSERT_EQ(both.size(), 2);
  EXPECT_THAT(both[0]["name"].get<std::string>(),
              testing::MatchesRegex("matmul_m1to8_n8_k8_[0-9a-f]{8}"));
  EXPECT_NE(both[0]["name"], both[1]["name"]);
  EXPECT_THAT(
      folder.read(both[1]["header"]),
      testing::AllOf(testing::HasSubstr("layout=nt"), testing::HasSubstr("not been measured")));

  const auto alone = objects_of("export matmul m=1..8 n=8 k=8 layout=nt --target sm_80 --to one");
  EXPECT_EQ(folder.read(alone.at(0)["source"]), folder.read(both[1]["source"]));
  EXPECT_THAT(folder.names(), testing::ElementsAre("list.txt", "one", "out"));
}

TEST_F(CliExport, RefusesABadNameOrFolder) {
  folder.write("taken", "a file");
  const std::string command = "export matmul m=8 n=8 k=8 --target sm_80";
  expect_bad_input(command, "--to is required");
  expect_bad_input(command + " --to out --name ../up", "'../up' is not");
  expect_bad_input(command + " --to taken", "cannot make the folder 'taken'");
  folder.write("main.cu", "int main() {}");
  expect_bad_input(command + " --to . --name main", "main.cu is not an earlier export");
  for (int again = 0; again < 2; ++again) output_of(command + " --to . --name ours");
}

TEST_F(CliExport, FailsIfOnlyAnotherTargetIsTunedAndSaysWhichToName) {
  Target target = architecture("sm_90").value_or(Target{});
  target.card = "Absent H100";
  const DesignSpace space = design_space(parse("matmul m=1..16 n=8 k=8"), target);
  Store store(folder.path() / "tilewright.db");
  const Trial trial =
      trial_of(sample_candidate(space, 0), {.status = Status::kRight, .timing = Timing{3, 0}});
  store.crown(store.add(subject_of(space), trial), trial.time.value());

  const std::string command = "export matmul m=4 n=8 k=8 --to . --name small --target ";
  const Finished refused = run(command + "sm_80");
  EXPECT_EQ(refused.exit, 1);
  EXPECT_THAT(refused.err, testing::HasSubstr("export with --target sm_90"));
  EXPECT_THAT(folder.names(), testing::ElementsAre("tilewright.db"));

  EXPECT_EQ(objects_of(command + "sm_90").at(0)["origin"], "other_card");
  EXPECT_THAT(folder.read("small.h"), testing::HasSubstr("Tuned on Absent H100"));
}

}  // namespace
}  // namespace tilewright
