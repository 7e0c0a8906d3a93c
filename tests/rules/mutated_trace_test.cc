// A rule's trace with a step dropped or changed is refused, or else right in the simulator. This
// reaches schedules that no rule makes, but a person might.

#include <gtest/gtest.h>

#include "tests/support/attention_schedule.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

/// Changes a unit, a scope, a loop or a small number. Returns whether it was one of those.
bool change(Step::Argument& argument, Random& random) {
  const std::string& name = argument.name;
  auto& value = argument.value.kind;
  if (name == "unit") {
    value = random.pick(std::array{"grid", "cluster", "warpgroup", "warp", "thread"});
  } else if (name == "scope") {
    value = random.pick(std::array{"global", "shared", "register", "cluster"});
  } else if (name == "producer") {
    value = random.pick(std::array{"none", "warp", "warpgroup"});
  } else if (name == "depth" || name == "lag" || name == "copies" || name == "padding" ||
             name == "workers" || name == "granule") {
    value = random.between(0, 3);
  } else if (name == "factors") {
    auto& factors = std::get<ValueList>(value);
    factors[random.below(std::ssize(factors))].kind =
        random.pick(std::array<int64_t, 4>{2, 3, 5, 256});
  } else if (name == "loop") {
    value = ResultNumber{static_cast<int>(std::get<ResultNumber>(value)) - 1};
  } else {
    return false;
  }
  return true;
}

Trace mutated(Trace trace, Random& random) {
  while (true) {
    const auto step = trace.begin() + random.below(std::ssize(trace));
    if (step->arguments.empty() || step->primitive.starts_with("sample") ||
        step->primitive.starts_with("get"))
      continue;
    if (step->results == 0 && random.chance(0.2)) {
      trace.erase(step);
      return trace;
    }
    if (step->primitive == "unroll" || step->primitive == "vectorize") {
      step->primitive = "bind";
      step->arguments.push_back({"unit", {random.pick(std::array{"warp", "thread"})}});
      return trace;
    }
    if (change(step->arguments[random.below(std::ssize(step->arguments))], random)) return trace;
  }
}

/// Nothing if a step, or lowering, refuses it.
std::optional<Schedule> if_it_lowers(const std::function<Schedule()>& make) {
  try {
    Schedule schedule = make();
    plan_of(schedule);
    return schedule;
  } catch (const ScheduleError&) {
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

struct Original {
  const char* name;
  const char* workload;
  std::vector<std::string> families;
  std::vector<int64_t> sizes;
  /// A primitive that the original must have.
  std::string_view primitive;
};

std::ostream& operator<<(std::ostream& out, const Original& original) {
  return out << original.name;
}

class MutatedTraces : public ::testing::TestWithParam<Original> {};

TEST_P(MutatedTraces, AreRefusedOrRight) {
  constexpr int kSchedules = 4;
  constexpr int kMutants = 12;
  const Workload workload = parse(GetParam().workload);
  Random random(2);
  int checked = 0;
  // Most mutants of a long trace are refused, so it may take more originals.
  for (int drawn = 0; drawn < (checked < kSchedules ? 4 : 1) * kSchedules;) {
    const std::optional<Schedule> original = if_it_lowers([&] {
      Schedule schedule = make_schedule(workload, hopper(), at_random(random));
      apply_rules(schedule, default_rules(hopper(), GetParam().families));
      for (const Postproc& postproc : default_postprocs()) postproc(schedule);
      return schedule;
    });
    if (!original || original->trace().find(GetParam().primitive) == std::string::npos) continue;
    ++drawn;
    for (int i = 0; i < kMutants; ++i) {
      const Trace trace = mutated(state_of(*original).trace, random);
      const auto mutant = if_it_lowers([&] { return replay(trace, workload, hopper()); });
      if (!mutant) continue;
      ++checked;
      ASSERT_TRUE(is_right_in_simulator(*mutant, GetParam().sizes)) << mutant->to_json();
    }
  }
  EXPECT_GE(checked, kSchedules);
}

INSTANTIATE_TEST_SUITE_P(
    Rules, MutatedTraces,
    ::testing::Values(
        Original{"wgmma", "matmul m=70 n=40 k=520 layout=nt epilogue=bias", {"wgmma"}},
        Original{"balanced", "matmul m=1..40 n=24 k=24 layout=nt", {"wgmma"}, {21}, "balance("},
        Original{"chain", kCausalAttention, {"wgmma"}, {}, "rolling_update("},
        Original{"mma", "matmul m=40 n=33 k=70", {"mma"}},
        Original{"plain", "matmul m=20 n=33 k=50 dtype=f32"},
        Original{"rows",
                 "input X: f32[5, 300]\nlet S: f32[i: 5] = sum(j: 300) X[i, j]\n"
                 "output Y: f32[i: 5, j: 300] = X[i, j] - S[i]"}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::testing
