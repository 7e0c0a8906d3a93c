// The whole loop, for real, on this machine's CPU.

#include <cstdlib>

#include "frontend/npy.h"
#include "tests/cli/cli.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/tensors.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class CliOnCpu : public Cli {
 protected:
  void SetUp() override {
    write_npy(folder.path() / "a.npy", tensor_of(f32, {2, 3}, {1, 2, 3, 4, 5, 6}));
    write_npy(folder.path() / "b.npy", tensor_of(f32, {3, 2}, {1, 0, 0, 1, 10, -1}));
  }

  /// Returns where the schedule came from.
  std::string expect_right_product(const std::string& words) const {
    const auto object = objects_of("run " + words + " --in A=a.npy B=b.npy --out C=c.npy").at(0);
    EXPECT_THAT(numbers_in(read_npy(folder.path() / "c.npy", f32)), ElementsAre(31, -1, 64, -1));
    return object["origin"];
  }

  const std::string product = "matmul m=2 n=2 k=3 dtype=f32";
};

TEST_F(CliOnCpu, TheOldestSupportedGccCompilesItsKernels) {
  if (std::system("command -v gcc-11 >/dev/null") != 0) GTEST_SKIP() << "there is no gcc-11";
  const ScopedVariable compiler("CC", "gcc-11");
  const std::string transposing = " matmul m=64 n=64 k=64 layout=nt epilogue=gelu --target cpu";
  EXPECT_THAT(output_of("show --as source" + transposing + " dtype=f32"), HasSubstr("transpose_"));
  for (const char* types :
       {" dtype=f32", " dtype=f16 out_dtype=bf16", " dtype=u8,i8 out_dtype=f32"}) {
    EXPECT_THAT(output_of("run" + transposing + types), HasSubstr("right on"));
  }
}

TEST_F(CliOnCpu, TunesResumesReplaysAndRuns) {
  const std::string workload = " matmul m=50 n=37 k=29 dtype=f32 epilogue=bias,relu";
  EXPECT_EQ(objects_of("tune --trials 2" + workload).at(0)["trials"], 2);
  const auto resumed = objects_of("tune --trials 1 --target cpu" + workload).at(0);
  EXPECT_EQ(resumed["trials"], 3);
  EXPECT_EQ(resumed["failed"], 0);
  EXPECT_GT(resumed["best_us"], 0);
  EXPECT_THAT(resumed["card"].get<std::string>(), HasSubstr(" core"));

  const auto replayed = objects_of("replay").at(0);
  EXPECT_EQ(replayed["same_source"], true);
  EXPECT_GT(replayed["best_us"], 0);
  EXPECT_THAT(run("show --as source" + workload).err, HasSubstr("using the schedule tuned on"));
  expect_bad_input("show --as ptx" + workload, "has no PTX");
}

TEST_F(CliOnCpu, ATunedRangeServesTheUsersArraysButNoOtherArchitecture) {
  output_of("tune matmul m=1..40 n=2 k=3 dtype=f32 lda=8 --trials 1");
  EXPECT_EQ(expect_right_product(product + " lda=8"), "tuned");
  if (objects_of("list").at(0)["target"] == "portable") return;
  EXPECT_EQ(expect_right_product(product + " lda=8 --target portable"), "default");
}

TEST_F(CliOnCpu, ArraysOfManyPiecesKeepTheirPlacesInAnyOrderTypeAndPitch) {
  folder.write("copy.tw",
               "input X: bf16[301, 251] strides [256, 1]\n"
               "output Y: bf16[i: 301, j: 251] strides [260, 1] = X[i, j]");
  Tensor expected = Tensor::zeros(bf16, {301, 251});
  Tensor by_columns = Tensor::zeros(i32, {251, 301});
  for (int64_t i = 0; i < expected.elements(); ++i) {
    expected.set(i, Scalar::of(bf16, i % 199));
    by_columns.set((i % 251 * 301) + (i / 251), Scalar::of(i32, i % 199));
  }
  write_npy(folder.path() / "rows.npy", expected);
  write_npy(folder.path() / "columns.npy", by_columns);
  std::string bytes = folder.read("columns.npy");
  bytes.replace(bytes.find("False"), 5, "True ").replace(bytes.find("251, 301"), 8, "301, 251");
  folder.write("columns.npy", bytes);
  for (const std::string file : {"rows.npy", "columns.npy"}) {
    output_of("run copy.tw --out Y=y.npy --in X=" + file);
    EXPECT_TRUE(read_npy(folder.path() / "y.npy", bf16) == expected) << file;
  }
  folder.write("short.npy", bytes.substr(0, bytes.size() - 1));
  expect_bad_input("run copy.tw --out Y=z.npy --in X=short.npy",
                   "short.npy: the file is cut short");
}

TEST_F(CliOnCpu, ACompilerThatIsMissingIsNamed) {
  const ScopedVariable compiler("CC", "no-such-compiler");
  expect_bad_input("run " + product, "cannot run the C compiler 'no-such-compiler'");
  const Finished tuning = run("tune " + product);
  EXPECT_EQ(tuning.exit, 2);
  EXPECT_THAT(tuning.err, HasSubstr("set CC"));
}

TEST_F(CliOnCpu, ATunedDatabaseRunsAndExportsWithNoCompiler) {
  output_of("tune --trials 1 " + product);
  const ScopedVariable compiler("CC", "no-such-compiler");
  EXPECT_EQ(expect_right_product(product), "tuned");
  EXPECT_EQ(objects_of("export --to out " + product).at(0)["origin"], "tuned");
  EXPECT_EQ(objects_of("export --to out matmul m=3 n=3 k=3 dtype=f32").at(0)["origin"], "default");
}

TEST_F(CliOnCpu, AProcessThatOpenMpHasPinnedKeepsItsCores) {
  output_of("tune --trials 1 " + product);
  const ScopedVariable loaded("LD_PRELOAD", "libgomp.so.1");
  const ScopedVariable bound("OMP_PROC_BIND", "true");
  const ScopedVariable preloadable("ASAN_OPTIONS", "verify_asan_link_order=0");
  EXPECT_EQ(expect_right_product(product), "tuned");
  EXPECT_GT(objects_of("replay --target cpu").at(0)["best_us"], 0);
}

TEST_F(CliOnCpu, WithFewerCoresAnExportIsTheSameAndANamedVerificationFails) {
  const std::string workload = " matmul m=256 n=256 k=256 dtype=f32";
  const std::string card = objects_of("tune --trials 1" + workload).at(0)["card"];
  if (card.ends_with(" 1 core")) GTEST_SKIP() << "there is only one core";
  output_of("export --to . --name product" + workload);
  const std::string source = folder.read("product.c");
  EXPECT_THAT(source, HasSubstr("num_threads("));

  const ScopedVariable threads("OMP_NUM_THREADS", "1");
  output_of("export --to . --name product" + workload);
  EXPECT_EQ(folder.read("product.c"), source);

  EXPECT_EQ(run("replay").exit, 0);
  const Finished audit = run("replay --target cpu");
  EXPECT_EQ(audit.exit, 1);
  EXPECT_THAT(audit.err, HasSubstr("nothing was checked"));
}

TEST_F(CliOnCpu, TheCompilersWordsAreArgumentsThatNoShellReads) {
  const ScopedVariable harmless("CC", "cc -DUNUSED=;>made");
  expect_right_product(product);
  EXPECT_THAT(folder.names(), ElementsAre("a.npy", "b.npy", "c.npy"));
  const ScopedVariable failing("CC", "cc --no-such-flag");
  const Finished refused = run("tune " + product);
  EXPECT_EQ(refused.exit, 2);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("'cc' failed"), HasSubstr("--no-such-flag")));
}

}  // namespace
}  // namespace tilewright
