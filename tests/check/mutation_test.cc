// The proof that the check can fail: kernels with a planted fault are scheduled at random, lowered,
// run in the simulator and judged as a worker judges them.
//
// A fault that passes must change no result. That is decided without the check: the evaluator runs
// both programs on inputs such as a user has, and their outputs are compared.

#include <gtest/gtest.h>

#include <numbers>

#include "ir/print.h"
#include "simulate/simulate.h"
#include "tests/check/faults.h"
#include "tests/check/judging.h"
#include "tests/check/programs.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_program.h"

namespace tilewright::testing {
namespace {

constexpr int kFaultsInAProgram = 5;

RunKernel random_kernel(const Workload& workload, const std::vector<int64_t>& sizes,
                        Random& random) {
  const Target target = *architecture(random.pick(std::array{"sm_90", "sm_89", "sm_80"}));
  for (int attempts = 100;; --attempts) {
    try {
      return [sizes, plan = plan_of(derived(workload, at_random(random), target))](
                 std::span<const Tensor> inputs) { return simulate(plan, inputs, sizes); };
    } catch (const ScheduleError&) {
      if (attempts == 0) throw;
    }
  }
}

/// Normal values of that deviation, or uniform ones up to it. Integers get 16 times as much.
std::vector<Tensor> users_inputs(const Program& program, std::span<const int64_t> sizes,
                                 double deviation, bool is_uniform, Random& random) {
  std::vector<Tensor> inputs;
  for (const BufferId id : program.with_role(BufferRole::kInput)) {
    const DType type = program.buffer(id).type;
    Tensor& input = inputs.emplace_back(Tensor::zeros(type, shape_of(program, id, sizes)));
    for (int64_t i = 0; i < input.elements(); ++i) {
      const double normal = std::sqrt(-2 * std::log(1 - random.uniform())) *
                            std::cos(2 * std::numbers::pi * random.uniform());
      const double value = (is_uniform ? random.uniform() : normal) * deviation;
      input.set(i, Scalar::of(type, is_float(type) ? value : 16 * value));
    }
  }
  return inputs;
}

/// An element that the fault changes, if there is one.
std::optional<std::string> changed_result(const Program& right, const Program& faulty,
                                          std::span<const int64_t> sizes) {
  Random random(0);
  for (const double deviation : {0.05, 1.0, 10.0}) {
    for (const bool is_uniform : {false, true}) {
      const std::vector<Tensor> inputs = users_inputs(right, sizes, deviation, is_uniform, random);
      const std::vector<Tensor> wanted = evaluate(right, inputs, sizes);
      const std::vector<Tensor> got = evaluate(faulty, inputs, sizes);
      for (size_t output = 0; output < got.size(); ++output) {
        for (int64_t i = 0; i < got[output].elements(); ++i) {
          const double a = wanted[output].get(i).as_double();
          const double b = got[output].get(i).as_double();
          if (!std::isfinite(a) || a == b) continue;
          return fmt::format("element {} of output {} is {} for {}, at a deviation of {}", i,
                             output, b, a, deviation);
        }
      }
    }
  }
  return std::nullopt;
}

struct Tally {
  int64_t planted = 0;
  int64_t caught = 0;
  int64_t harmless = 0;

  void plant_in(const std::string& text, const std::vector<int64_t>& sizes, Random& random) {
    const Workload workload = parse(text);
    const Program& program = impl_of(workload).program;
    HostChecker judge(workload, sizes);
    for (int i = 0; i < kFaultsInAProgram; ++i, ++planted) {
      const Mutant mutant = Mutator(program, random).plant();
      if (judge.refusal(random_kernel(make_workload({.program = mutant.program}), sizes, random))) {
        ++caught;
      } else if (const auto change = changed_result(program, mutant.program, sizes)) {
        ADD_FAILURE() << mutant.fault << " passes, though " << *change << "\n"
                      << text << "\n"
                      << to_string(mutant.program);
      } else {
        ++harmless;
      }
    }
    // Last, since the faults have made the output checker look at more elements.
    EXPECT_EQ(judge.refusal(random_kernel(workload, sizes, random)), std::nullopt);
  }

  void report() const {
    std::cout << fmt::format("{} faults: {} caught, {} change no result, {} missed\n", planted,
                             caught, harmless, planted - caught - harmless);
    EXPECT_GT(caught, planted * 2 / 3) << "too few faults matter";
  }
};

TEST(PlantedFaults, AreCaughtInRandomPrograms) {
  const Seeds seeds(40);
  Tally tally;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    const RandomProgram program = random_program(random);
    tally.plant_in(program.text, program.sizes, random);
  }
  tally.report();
}

TEST(PlantedFaults, AreCaughtInRealisticPrograms) {
  const std::vector<std::string> programs = realistic_programs();
  const Seeds seeds(std::ssize(programs));
  Tally tally;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    tally.plant_in(programs[seed % programs.size()], {}, random);
  }
  tally.report();
}

}  // namespace
}  // namespace tilewright::testing
