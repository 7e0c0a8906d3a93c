// Every exercise in the simulator, under the compiler, and on the device.

#include "tests/intrinsics/exercise.h"

#include <gtest/gtest.h>

#include <functional>

#include "codegen/cuda.h"
#include "runtime/device.h"
#include "runtime/run_on_device.h"
#include "simulate/simulate.h"

namespace tilewright::kir {
namespace {

struct ExerciseSet {
  const char* name;
  std::vector<Exercise> (*make)();

  friend std::ostream& operator<<(std::ostream& out, const ExerciseSet& set) {
    return out << set.name;
  }
};

class Intrinsics : public ::testing::TestWithParam<ExerciseSet> {
 protected:
  static void for_each_exercise(const std::function<void(const Exercise&)>& test) {
    for (const Exercise& exercise : GetParam().make()) {
      SCOPED_TRACE(fmt::format("{}; sm_{}", exercise.name, exercise.plan.arch));
      EXPECT_NO_THROW(test(exercise));
    }
  }
};
using IntrinsicsGpu = Intrinsics;

Binary binary_of(const Plan& plan) {
  Binary binary = compile_cuda(print_cuda(plan), plan.arch);
  EXPECT_EQ(binary.slowness, std::nullopt);
  return binary;
}

::testing::AssertionResult is_expected(const Exercise& exercise, const Tensor& result) {
  std::string wrong;
  int64_t count = 0;
  for (int64_t at = 0; at < exercise.expected.elements(); ++at) {
    const double got = result.get(at).as_double();
    const double wanted = exercise.expected.get(at).as_double();
    if (got != wanted && ++count <= 8)
      wrong += fmt::format("; [{}] is {}, not {}", at, got, wanted);
  }
  return ::testing::AssertionResult(count == 0) << count << " elements are wrong" << wrong;
}

TEST_P(Intrinsics, AreRightInTheSimulator) {
  for_each_exercise([](const Exercise& exercise) {
    EXPECT_TRUE(is_expected(exercise, simulate(exercise.plan, exercise.inputs).at(0)));
  });
}

TEST_P(Intrinsics, CompileForTheirOldestArchitecture) {
  for_each_exercise(
      [](const Exercise& exercise) { EXPECT_FALSE(binary_of(exercise.plan).image.empty()); });
}

TEST_P(IntrinsicsGpu, AreRightOnTheDevice) {
  if (gpu_count() == 0 || resolve_target("cuda").arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  for_each_exercise([](const Exercise& exercise) {
    const Plan& plan = exercise.plan;
    EXPECT_TRUE(is_expected(exercise, run_on_device(plan, binary_of(plan), exercise.inputs).at(0)));
  });
}

auto exercise_sets() {
  return ::testing::ValuesIn(std::vector<ExerciseSet>{
      {"dp4a", dp4a_exercises},
      {"mma", mma_exercises},
      {"wmma", wmma_exercises},
      {"wgmma", wgmma_exercises},
      {"stmatrix", stmatrix_exercises},
      {"cp_async", cp_async_exercises},
      {"exchange", exchange_exercises},
      {"im2col", im2col_exercises},
  });
}

INSTANTIATE_TEST_SUITE_P(, Intrinsics, exercise_sets(), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, IntrinsicsGpu, exercise_sets(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::kir
