// Drivers and cards that this machine lacks, by a stand-in for the CUDA driver.

#include <cstdlib>

#include "frontend/workload.h"
#include "runtime/compile.h"
#include "runtime/nvrtc_library.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "search/space/design_space.h"
#include "tests/cli/cli.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/stand_in_driver.h"

namespace tilewright {
namespace {

using testing::HasSubstr;

class CliMachines : public Cli {
 protected:
  /// `status` is what cuInit returns.
  void install_driver(int capability, int status = 0, std::string_view lacking = "") const {
    build_stand_in_driver(libraries, capability, status, lacking);
  }

  std::string automatic_target() const {
    return objects_of(show + " --as program").at(0)["target"];
  }

  static std::string with_loaders_path(const std::string& first) {
    const char* rest = std::getenv("LD_LIBRARY_PATH");
    return rest == nullptr ? first : first + ":" + rest;
  }

  const std::string workload = "matmul m=64 n=64 k=64";
  const std::string show = "show " + workload;
  ScratchFolder libraries;
  ScopedVariable path{"LD_LIBRARY_PATH", with_loaders_path(libraries.path()).c_str()};
};

TEST_F(CliMachines, TheOldestDriverOfCuda12IsUsed) {
  install_driver(90);
  EXPECT_EQ(automatic_target(), "sm_90");
}

TEST_F(CliMachines, ADriverThatIsUnusableIsNoReasonToTakeTheCpu) {
  install_driver(90, 803);
  expect_bad_input("tune " + workload,
                   "CUDA driver cannot be used (cuInit failed: it has a problem");
  output_of(show + " --as program --target cpu");
  install_driver(90, 0, "cuKernelGetFunction");
  expect_bad_input("tune " + workload, "is too old: it has no cuKernelGetFunction");
  libraries.write("libcuda.so.1", "");
  expect_bad_input("tune " + workload, "CUDA driver cannot be used");
}

TEST_F(CliMachines, ADriverThatSeesNoCardLeavesTheCpu) {
  constexpr int kNoDevice = 100;
  constexpr int kStub = 34;
  for (const int status : {kNoDevice, kStub}) {
    install_driver(90, status, "cuKernelGetFunction");
    EXPECT_TRUE(architecture(automatic_target()).value().is_cpu());
  }
}

TEST_F(CliMachines, EachCardGetsMachineCode) {
  if (nvrtc_library().version < NvrtcVersion{12, 9}) GTEST_SKIP() << "NVRTC lacks these cards";
  for (const auto& [capability, target] :
       {std::pair{87, "sm_87"}, {100, "sm_100"}, {107, "sm_103"}, {120, "sm_120"}}) {
    install_driver(capability);
    EXPECT_EQ(automatic_target(), target);
    const Finished finished = run("run " + workload);
    EXPECT_THAT(finished.err, HasSubstr("given machine code"));
    EXPECT_THAT(finished.err, HasSubstr("an NVRTC of up to CUDA 12.0"));
  }
}

TEST_F(CliMachines, EveryGpuIsATargetAndOnlyHopperGetsItsInstructions) {
  for (const Target& target : architectures()) {
    if (target.arch < 87) continue;
    const std::string ptx = output_of(fmt::format(
        "show matmul m=128 n=128 k=64 layout=nt --as ptx --target {}", target.arch_name()));
    EXPECT_THAT(ptx, HasSubstr(target.arch == 90 ? "wgmma" : "mma.sync"));
    for (const char* hoppers : {"wgmma", "setmaxnreg", "cp.async.bulk", "stmatrix", "cluster"}) {
      EXPECT_TRUE(target.arch == 90 || ptx.find(hoppers) == std::string::npos) << hoppers;
    }
  }
}

TEST_F(CliMachines, RecordsThatTheFirstReleaseStoredUnderAnOlderArchitectureServe) {
  for (const auto& [capability, stored_as] : {std::pair{87, "sm_86"}, {120, "sm_89"}}) {
    Target then = architecture(stored_as).value();
    then.card = "Stand-in";
    const DesignSpace space = design_space(parse(workload), then);
    const Candidate winner = sample_candidate(space, 1);
    const std::string file = fmt::format("{}.db", capability);
    Trial trial = trial_of(winner, {.status = Status::kRight});
    trial.time = {1, 0};
    Store(folder.path() / file).add(subject_of(space), trial);

    install_driver(capability);
    const Finished shown = run(fmt::format("{} --as ir --db {}", show, file));
    EXPECT_THAT(shown.err, HasSubstr("using the schedule tuned on Stand-in\n"));
    EXPECT_THAT(shown.out, testing::StartsWith(winner.schedule.ir()));
    EXPECT_EQ(objects_of("list --target cuda --db " + file).size(), 1);
    // Replaying gets as far as the card.
    EXPECT_THAT(run("replay --json --db " + file).out, HasSubstr("cuLibraryLoadData failed"));
  }
}

}  // namespace
}  // namespace tilewright
