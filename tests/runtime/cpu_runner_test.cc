#include "runtime/cpu_runner.h"

#include <unistd.h>

#include <array>

#include "runtime/run_on_device.h"
#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

/// Of a kernel that writes one number.
Binary binary_that_writes(int number) {
  return compile_c(fmt::format("void tilewright_run(float** y) {{ **y = {}; }}", number),
                   kPortable);
}

kir::Plan plan_of_one_number() {
  return {.arch = kPortable, .globals = {f32_matrix("Y", BufferRole::kOutput, 1, 1, 1)}};
}

float number_from(const CpuRunner& runner) {
  alignas(256) float number = 0;
  runner.launch({std::array<void*, 1>{&number}});
  return number;
}

TEST(CpuKernels, EachRunsItsOwnCodeAndHoldsNoDescriptor) {
  const std::array binaries{binary_that_writes(1), binary_that_writes(2)};
  const auto lowest_free_descriptor = [] {
    const int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
  };
  const int before = lowest_free_descriptor();
  std::array<std::optional<CpuRunner>, 5> runners;
  for (int round = 0; round < 3; ++round) {
    for (size_t i = round; i < runners.size(); ++i) {
      runners[i].emplace(plan_of_one_number(), binaries[(i + round) % 2]);
      EXPECT_EQ(number_from(*runners[i]), 1 + ((i + round) % 2));
    }
  }
  EXPECT_EQ(number_from(*runners[0]), 1);
  EXPECT_EQ(lowest_free_descriptor(), before);
}

TEST(CpuKernels, ARunsTensorsAreReadAndWrittenWhereTheyLie) {
  const GuardedRun run(plan_of_one_number(), binary_that_writes(1), {}, 0);
  const DeviceTensor& tensor = run.outputs().at(0);
  std::vector<const std::byte*> addresses;
  tensor.write([&](std::byte* first) { addresses.push_back(first); });
  tensor.read([&](const std::byte* first) { addresses.push_back(first); });
  EXPECT_THAT(addresses, testing::ElementsAre(tensor.data(), tensor.data()));
}

TEST(CpuKernels, ARunReportsAnUnwrittenElementAndAStrayWriteButNoValueThatIsAPoison) {
  const auto run = [](const std::string& body) {
    const kir::Plan plan{.arch = kPortable,
                         .globals = {f32_matrix("Y", BufferRole::kOutput, 2, 2, 3)}};
    const std::string source = "void tilewright_run(int** a) { int* y = *a; " + body + " }";
    return run_on_device(plan, compile_c(source, kPortable), {}).at(0);
  };
  EXPECT_EQ(run("y[0] = y[4] = -1; y[1] = y[3] = 0x5A5A5A5A;").get(2).bits, 0x5A5A5A5A);
  EXPECT_THAT([&] { run("y[0] = y[1] = y[4] = -1;"); }, throws_with<Error>("Y[1, 0] unwritten"));
  for (const std::string stray : {"-1", "2", "5"}) {
    EXPECT_THAT([&] { run("y[0] = y[1] = y[3] = y[4] = y[" + stray + "] = -1;"); },
                throws_with<Error>("wrote 4 bytes outside Y"));
  }
}

}  // namespace
}  // namespace tilewright::test
