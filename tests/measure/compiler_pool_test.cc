#include "search/measure/compiler_pool.h"

#include <sys/wait.h>

#include "schedule/state.h"
#include "search/measure/candidate.h"
#include "tests/runtime/hand_plan.h"
#include "tests/support/scoped_variable.h"

namespace tilewright::test {
namespace {

bool has_children() {
  siginfo_t unused{};
  return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

TEST(CompilerPool, GivesWhatNvrtcGivesAndLeavesNoProcess) {
  {
    CompilerPool pool;
    pool.warm_up(2, 80);
    const Binary theirs = pool.compile(doubling_source(), 80);
    const Binary ours = compile_source(doubling_source(), 80);
    EXPECT_EQ(theirs.image, ours.image);
    EXPECT_EQ(theirs.registers, ours.registers);
    EXPECT_THAT([&] { pool.compile("__global__ void kernel() { missing(); }", 80); },
                throws_with<Error>("\"missing\" is undefined"));
    EXPECT_TRUE(has_children());
  }
  EXPECT_FALSE(has_children());
}

TEST(CompilerPool, KillsNvrtcAtTheDeadline) {
  // The preprocessor would have to go through 2^40 macros.
  std::string endless = "#define M0\n";
  for (int i = 1; i <= 40; ++i) endless += fmt::format("#define M{0} M{1} M{1}\n", i, i - 1);
  endless += "M40\n";
  CompilerPool pool;
  EXPECT_FALSE(finishes(Deadline().within(Seconds(0.3)), [&] { pool.compile(endless, 80); }));
  EXPECT_FALSE(has_children());
  EXPECT_FALSE(pool.compile(doubling_source(), 80).image.empty());
}

TEST(CompilerPool, IsUsedOnlyUnderADeadlineSoThatLoadingNeedsNoWorker) {
  const ScopedVariable worker("TILEWRIGHT_WORKER", "/nowhere/worker");
  const Schedule any = make_schedule(parse("matmul m=8 n=8 k=8"), architecture("sm_80").value());
  Candidate candidate{.schedule = any, .plan = {.arch = 80}, .source = doubling_source()};
  compile(candidate);
  EXPECT_FALSE(candidate.binary.image.empty());
  const Deadline::Scope scope(Deadline().within(Seconds(100)));
  EXPECT_THAT([&] { compile(candidate); }, throws_with<Error>("cannot start the worker"));
}

}  // namespace
}  // namespace tilewright::test
