// What users write stays text, and programs that are built to blow up do not.

#include <functional>
#include <set>

#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using CliSafety = Cli;
using testing::HasSubstr;
using testing::Not;

TEST_F(CliSafety, NamesThatTheGeneratedLanguagesUseAreHarmless) {
  folder.write("names.tw", R"(
    size blockIdx in 1..24
    size NULL = 16
    input int: f16[blockIdx, NULL]
    input threadIdx: f16[NULL, NULL]
    input __global__: f32[NULL]
    input expf: f32[]
    let kernel: f32[for: blockIdx, linux: NULL] = sum(asm: NULL) int[for, asm] * threadIdx[linux, asm]
    output tilewright_run: f16[sizes: blockIdx, arrays: NULL] = kernel[sizes, arrays] + __global__[arrays]
    output _Bool: f32[unix: NULL] = exp(expf[] * __global__[unix] / 8)
    output omp_get_thread_num: f32[restrict: blockIdx] = amax(main: NULL) int[restrict, main])");
  EXPECT_THAT(output_of("run names.tw --target cpu"), HasSubstr("right on"));
  EXPECT_THAT(output_of("run names.tw --target sm_90 --simulate"), HasSubstr("right in"));
}

TEST_F(CliSafety, EscapeCodesInAFilesNameAreShownAsText) {
  const std::string name = "\u00E9\x1B[2J\r\u009B\x9B.csv";
  const std::string shown =
      "\u00E9"
      R"(\u001b[2J\u000d\u009b\x9b.csv)";
  folder.write(name, "m,n,k\n1,2,x");
  expect_bad_input("tasks " + name, shown + ": line 2: k must be");
  folder.write(name, "m,n,k,layer\n1,2,3,a");
  EXPECT_THAT(run("tasks " + name).err, HasSubstr(shown + ": line 2: the column 'layer'"));
  EXPECT_THAT(output_of("export matmul m=1 n=2 k=3 --target portable --to d" + name),
              HasSubstr(shown));
}

/// Calls `visit` with each string of a JSON value in turn.
void for_each_string(nlohmann::json& json, const std::function<void(std::string&)>& visit) {
  if (json.is_string()) visit(json.get_ref<std::string&>());
  if (!json.is_structured()) return;
  for (nlohmann::json& item : json) for_each_string(item, visit);
}

TEST_F(CliSafety, NoStringOfATraceReachesTheSource) {
  for (const std::string target : {"sm_90", "avx512_vnni"}) {
    const std::string show = "show matmul m=64 n=64 k=64 dtype=u8,i8 layout=nt --target " + target;
    nlohmann::json trace = nlohmann::json::parse(output_of(show + " --sample 1 --as json"));
    std::set<std::string> tried;
    int accepted = 0;
    for_each_string(trace, [&](std::string& text) {
      const std::string original = text;
      if (!tried.insert(original).second) return;
      text += " # */\"\n#error planted";
      folder.write("trace.json", trace.dump());
      text = original;
      const Finished finished = run(show + " --trace trace.json --as source");
      EXPECT_THAT(finished.exit, testing::AnyOf(0, 2)) << finished.err;
      EXPECT_THAT(finished.out, Not(HasSubstr("planted"))) << original;
      accepted += finished.exit == 0 ? 1 : 0;
    });
    EXPECT_GT(accepted, 2);  // The card, the workload with its comment, and the decisions.
  }
}

TEST_F(CliSafety, ChainsThatDoubleAtEachLinkAreScheduled) {
  for (const char* link : {"T{0}[i] * T{0}[i]", "T{0}[(3 * i + 1) / 7 + (5 * i + 2) / 11]"}) {
    std::string text = "input T0: f32[64]\n";
    for (int i = 0; i < 40; ++i) {
      text += fmt::format("let T{}: f32[i: 64] = {}\n", i + 1, fmt::format(fmt::runtime(link), i));
    }
    folder.write("chain.tw", text + "output Y: f32[i: 64] = T40[i]");
    EXPECT_THAT(output_of("run chain.tw --target sm_90 --sample 1 --simulate"), HasSubstr("right"));
  }
}

}  // namespace
}  // namespace tilewright
