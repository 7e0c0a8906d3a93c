// `export`, as a user calls it. tests/export builds and runs what it writes.

#include <cstdlib>

#include "runtime/device.h"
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

/// The database has winners for this CPU, of which one is a file's; and one for Hopper.
class CliExportAll : public Cli {
 protected:
  void SetUp() override {
    folder.write("twice.tw", "size N = 8\ninput X: f32[N]\noutput Y: f32[i: N] = 2 * X[i]\n");
    output_of("tune twice.tw N=4 --trials 1");
    Store store(folder.path() / "tilewright.db");
    for (Target target : {resolve_target("cpu"), resolve_target("sm_90")}) {
      if (target.card.empty()) target.card = "Absent H100";
      const Workload workload = parse("matmul m=2 n=2 k=2 dtype=f32");
      const Trial trial = trial_of(make_candidate(reference_schedule(workload, target)),
                                   {.status = Status::kRight, .timing = Timing{3, 0}});
      store.crown(store.add(subject_of(workload, target), trial), trial.time.value());
      store.add(subject_of(parse("matmul m=3 n=2 k=2"), target), {.status = Status::kFaulted});
    }
  }

  /// Builds and runs a C project that uses the folder `out`, and calls its export of twice.tw.
  void expect_usable(const std::string& bundle, const std::string& twice) const {
    folder.write("CMakeLists.txt",
                 fmt::format("cmake_minimum_required(VERSION 3.18)\nproject(user C CXX)\n"
                             "add_subdirectory(out)\nadd_executable(user user.c)\n"
                             "target_link_libraries(user {})\n",
                             bundle));
    folder.write("user.c", fmt::format("#include \"{}.h\"\nint main(void) {{\n"
                                       "  _Alignas(64) float x[4] = {{1, 2, 3, 4}};\n"
                                       "  _Alignas(64) float y[4];\n"
                                       "  return {}_launch(x, y, 0, 0) != 0 || y[3] != 8;\n}}\n",
                                       bundle, twice));
    const std::string command = fmt::format(
        "cd '{}' && (cmake -G Ninja -B build && ninja -C build && build/user) >log 2>&1",
        folder.path().string());
    EXPECT_EQ(std::system(command.c_str()), 0) << folder.read("log");
  }
};

TEST_F(CliExportAll, GivesOneHeaderAndACmakeProjectForTheWinnersOfATarget) {
  expect_bad_input("export --to out --db none.db", "there is no database none.db");
  expect_bad_input("export --to out --sample 1", "need a workload");
  EXPECT_EQ(run("export --to out --target sm_80").exit, 1);

  const auto exports = objects_of("export --to out --target cpu --name net");
  ASSERT_EQ(exports.size(), 2);
  EXPECT_THAT(exports[0]["name"].get<std::string>(),
              testing::MatchesRegex("net_twice_[0-9a-f]{8}"));
  EXPECT_EQ(exports[1]["origin"], "tuned");
  expect_usable("net", exports[0]["name"]);
  output_of("export --to out --target cpu");
  expect_bad_input("export --to . --target cpu", "CMakeLists.txt is not an earlier export");
}

TEST_F(CliExportAll, KeepsArchitecturesApartInOneProject) {
  const auto exports = objects_of("export --to out");
  ASSERT_EQ(exports.size(), 3);
  EXPECT_THAT(exports[2]["source"].get<std::string>(), testing::EndsWith("_sm_90.cu"));
  if (std::system("command -v nvcc >/dev/null") != 0) GTEST_SKIP() << "no nvcc";
  expect_usable("kernels", exports[0]["name"]);
}

}  // namespace
}  // namespace tilewright
