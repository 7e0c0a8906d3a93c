// Signals and time limits on the real program, with stand-ins for the C compiler.

#include <thread>

#include "runtime/processor.h"
#include "tests/cli/cli.h"
#include "tests/support/scoped_variable.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;

class CliLimits : public Cli {
 protected:
  /// Each call notes a line in `calls`, and runs `script` in the tools' folder before the real
  /// `cc`.
  void stand_in(std::string_view script) {
    tools.write("cc.sh", fmt::format(R"(cd "${{0%/*}}"
echo >> calls
hang() {{ trap '' TERM; : > "$TMPDIR/own"; sleep 600 & echo $! > new; mv new hung; wait; }}
{}
exec cc "$@"
)",
                                     script));
    compiler.emplace("CC", ("sh " + (tools.path() / "cc.sh").string()).c_str());
  }

  static bool comes_true(const std::function<bool()>& holds) {
    for (int polls = 0; polls < 6000; ++polls) {
      if (holds()) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

  bool is_compiler_running() const {
    const std::string id = std::to_string(std::stoi(tools.read("hung")));
    std::string status;
    std::getline(std::ifstream("/proc/" + id + "/stat"), status);
    return !status.empty() && status.find(") Z ") == std::string::npos;
  }

  /// Besides the folder with the streams of the command.
  bool is_anything_left() const { return temporary.names().size() > 1; }

  const std::string product = " matmul m=16 n=32 k=8 dtype=f32 --target cpu";
  ScratchFolder tools;
  ScratchFolder temporary;
  ScopedVariable tmpdir{"TMPDIR", temporary.path().c_str()};
  std::optional<ScopedVariable> compiler;
};

struct Signalling {
  std::string command;
  int signal = 0;
};

void PrintTo(const Signalling& signalling, std::ostream* out) {
  *out << signalling.command << ", signal " << signalling.signal;
}

class CliSignalled : public CliLimits, public testing::WithParamInterface<Signalling> {};

TEST_P(CliSignalled, LeavesNoCompilerAndNoFolder) {
  stand_in("mkdir once && hang; exit 1");
  const Running running = start(GetParam().command + product);
  ASSERT_TRUE(comes_true([&] { return !tools.read("hung").empty(); }));
  EXPECT_TRUE(is_anything_left());
  kill(running.id, GetParam().signal);
  EXPECT_EQ(running.finish().exit, -GetParam().signal);
  EXPECT_TRUE(comes_true([&] { return !is_compiler_running() && !is_anything_left(); }));
}

INSTANTIATE_TEST_SUITE_P(Commands, CliSignalled,
                         testing::Values(Signalling{"tune", SIGINT}, Signalling{"tune", SIGTERM},
                                         Signalling{"tune", SIGKILL},
                                         Signalling{"tune --sample 1", SIGINT},
                                         Signalling{"run", SIGINT}));

TEST_F(CliLimits, ACompilerThatNeverReturnsCostsOneCandidate) {
  // The first call builds the reference.
  stand_in("[ $(wc -l < calls) -ge 3 ] && mkdir once && hang");
  const Running running = start("tune -v --trials 3" + product);
  const Finished finished = running.finish();
  EXPECT_EQ(finished.exit, 0) << finished.err;
  EXPECT_THAT(finished.out, HasSubstr("3 trials (0 failed)"));
  EXPECT_THAT(finished.err, HasSubstr("x the compiler was stopped"));
  EXPECT_TRUE(comes_true([&] { return !is_compiler_running(); }));
  EXPECT_FALSE(is_anything_left());
}

TEST_F(CliLimits, AListEndsAtItsLimitThoughNoKernelWasBuilt) {
  stand_in("hang");
  folder.write("list.txt", "matmul m=1 n=2 k=3\nmatmul m=2 n=2 k=3\nmatmul m=3 n=2 k=3\n");
  const Finished finished = run("tune list.txt --target cpu --time 1");
  EXPECT_EQ(finished.exit, 1);
  EXPECT_THAT(finished.err, HasSubstr("the time limit ended before a first kernel"));
  EXPECT_EQ(tools.read("calls"), "\n");
  EXPECT_THAT(temporary.names(), IsEmpty());
}

TEST_F(CliLimits, ACompilerWithoutOpenMpIsNamedAtOnce) {
  if (this_cpu().processors < 2) GTEST_SKIP() << "a kernel for one core needs no OpenMP";
  stand_in(R"(case "$*" in *-fopenmp*) echo "unsupported option '-fopenmp'"; exit 1;; esac)");
  const Finished finished = run("run matmul m=256 n=256 k=256 dtype=f32 --target cpu");
  EXPECT_EQ(finished.exit, 2);
  EXPECT_THAT(finished.err, AllOf(HasSubstr("with OpenMP"), HasSubstr("unsupported option")));
  EXPECT_EQ(tools.read("calls"), "\n\n");
}

TEST_F(CliLimits, CtrlCEndsTheRankingOfALongChain) {
  std::string program = "input W: f32[64, 64]\ninput X0: f32[64, 64]\n";
  for (int i = 1; i <= 50; ++i) {
    program += fmt::format("{} X{}: f32[i: 64, j: 64] = sum(k: 64) X{}[i, k] * W[k, j]\n",
                           i < 50 ? "let" : "output", i, i - 1);
  }
  folder.write("chain.tw", program);
  // The reference's compiler is the first, and ranking follows it.
  stand_in("mkdir once || hang; cc \"$@\"; echo > built; exit");
  const Running running = start("tune chain.tw --target cpu --time 1000");
  ASSERT_TRUE(comes_true([&] { return !tools.read("built").empty(); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  kill(running.id, SIGINT);
  const Finished finished = running.finish();
  EXPECT_EQ(finished.exit, -SIGINT);
  EXPECT_THAT(finished.out, AllOf(HasSubstr(" 0 trials"), HasSubstr("interrupted")));
}

}  // namespace
}  // namespace tilewright
