// Indices and lengths from data: what the rules make of them, and what no data can make a kernel
// do.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <regex>

#include "analysis/in_place.h"
#include "ir/verify.h"
#include "rules/statement_groups.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "simulate/simulate.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/random_program.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr double kLargestIndex = std::numeric_limits<std::int32_t>::max();

constexpr const char* kGatheredRows = R"(
  input X: bf16[50, 512]
  input Row: i32[150]
  input W: bf16[48, 512]
  output Y: bf16[i: 150, j: 48] = sum(k: 512) pad(X[Row[i], k], 0) * W[j, k])";

/// Blocks: Next, Y.
constexpr const char* kComputedTable = R"(
  input X: i32[40]
  input Place: i32[40]
  let Next: i32[i: 40] = Place[i] + 1
  output Y: i32[i: 40] = pad(X[Next[i]], 0) + Next[i])";

Workload small_paged_attention() {
  return cpu_sample("attention_paged", {"B=3", "H=4", "D=32", "S=256", "Pool=48"});
}

/// With so few processors, the column of small_paged_attention is split in two parts of two tiles.
Target with_few_processors(Target target) {
  target.processors = 6;
  return target;
}

int64_t occurrences(const std::string& text, const std::string& pattern) {
  const std::regex wanted(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), wanted), {});
}

void set_elements(Tensor& tensor, const std::function<double(int64_t)>& value) {
  for (int64_t at = 0; at < tensor.elements(); ++at) {
    tensor.set(at, Scalar::of(tensor.type, value(at)));
  }
}

TEST(Tables, StayWholeInAnEarlierKernel) {
  Schedule s(parse(kComputedTable), "sm_90");
  const BlockRef table = s.get_block(0);
  const BlockRef reader = s.get_block(1);
  const auto is_refused = ThrowsMessage<ScheduleError>(HasSubstr("indices are taken from Next"));
  EXPECT_THAT([&] { s.compute_inline(table); }, is_refused);
  EXPECT_THAT([&] { s.reverse_compute_inline(reader); }, is_refused);
  EXPECT_THAT([&] { s.set_scope(table, kResult, Scope::kShared); }, is_refused);
  EXPECT_THAT([&] { s.compute_at(table, s.get_loops(reader)[0]); }, is_refused);
  EXPECT_THROW(s.reverse_compute_at(reader, s.get_loops(table)[0]), ScheduleError);
  EXPECT_THAT([&] { s.merge({s.get_loops(table)[0], s.get_loops(reader)[0]}); },
              ThrowsMessage<ScheduleError>(HasSubstr("needs a later kernel")));
  s.split_iterator(table, 0, 8);
  EXPECT_THAT(s.ir(), HasSubstr("Next: i32[40]"));

  Program swapped = program_of(s);
  std::ranges::reverse(swapped.body);
  EXPECT_THAT([&] { verify(swapped); }, ThrowsMessage<Bug>(HasSubstr("finished the table Next")));

  const Schedule derivation = derived(parse(kComputedTable), {});
  EXPECT_EQ(plan_of(derivation).kernels.size(), 2);
  EXPECT_TRUE(is_right_in_simulator(derivation, {}, kAllCases));
}

TEST(Tables, AreNoMemoryForAnOutput) {
  const Program program = impl_of(parse(R"(
    input X: i32[8]
    input Place: i32[8]
    input Z: i32[8]
    output Y: i32[i: 8] = pad(X[Place[i]], 0) + Z[i])"))
                              .program;
  EXPECT_FALSE(may_run_in_place(program, BufferId{0}, BufferId{3}));
  EXPECT_FALSE(may_run_in_place(program, BufferId{1}, BufferId{3}));
  EXPECT_TRUE(may_run_in_place(program, BufferId{2}, BufferId{3}));
}

TEST(Tables, PassFromOneGroupToTheNext) {
  const Program program = impl_of(parse(kComputedTable)).program;
  const Program last = program_of_group(program, {1, 2});
  EXPECT_NO_THROW(verify(last));
  EXPECT_EQ(last.with_role(BufferRole::kInput).size(), 2);
  EXPECT_EQ(program_of_group(program, {0, 1}).with_role(BufferRole::kOutput).size(), 1);
}

TEST(Gathers, JoinTheKernelOfTheirRows) {
  for (const Workload& workload : {cpu_sample("embedding_norm", {"T=9", "Words=50", "D=256"}),
                                   cpu_sample("cross_entropy", {"T=9", "Words=512"})}) {
    const Schedule schedule = derived(workload, choosing({{"row", "registers"}}));
    EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
    EXPECT_THAT(summary_of(schedule), HasSubstr("row=registers"));
    EXPECT_EQ(occurrences(source_of(schedule), R"((Token|Label)\[)"), 1);
    EXPECT_TRUE(is_right_in_simulator(schedule, {}, kAllCases));
    EXPECT_EQ(plan_of(derived(workload, {}, *architecture("avx2"))).kernels.size(), 1);
  }
}

TEST(Gathers, FetchRowsAsynchronouslyAndLookEachUpBeforeTheMainloop) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    const Schedule schedule =
        derived(parse(kGatheredRows), choosing({{"repack_first", "no"}, {"split", "1"}}),
                *architecture(arch));
    const std::string source = source_of(schedule);
    const std::string after = source.substr(source.rfind("Row["));
    EXPECT_THAT(after, HasSubstr("for (int k0 ")) << source;
    EXPECT_THAT(after, HasSubstr("cp_async_16(X_shared")) << source;
    EXPECT_TRUE(is_right_in_simulator(schedule, {}, 3));
  }
}

TEST(Gathers, TakeTmaWhereTheIndexIsConstantOverABox) {
  const Schedule schedule = derived(parse(R"(
    input X: f16[192, 64]
    input W: f16[5, 32, 64]
    input Expert: i32[3]
    output Y: f16[i: 192, j: 32] = sum(k: 64) X[i, k] * pad(W[Expert[i / 64], j, k], 0))"),
                                    choosing({{"group", "wgmma"}, {"prefetch", "1"}}));
  EXPECT_THAT(source_of(schedule), HasSubstr("W_map"));
  EXPECT_TRUE(is_right_in_simulator(schedule, {}, kAllCases));
}

TEST(PagedAttention, IsOneChainWithABoxForEachPageAndEndsAtItsLength) {
  for (const char* parts : {"1", "2"}) {
    const Schedule schedule =
        derived(small_paged_attention(),
                choosing({{"group", "wgmma_chain"}, {"width", "64"}, {"split", parts}}),
                with_few_processors(hopper()));
    EXPECT_EQ(plan_of(schedule).kernels.size(), std::stoi(parts));
    EXPECT_EQ(occurrences(schedule.ir(), "tma_load<bf16, 16, 32>"), 2);
    EXPECT_EQ(occurrences(schedule.ir(), R"(for \w+ < \d+ .*if .*Length\[)"), 1) << schedule.ir();
    EXPECT_TRUE(is_right_in_simulator(schedule, {}, 2));
  }
}

using Launch = std::function<std::vector<Tensor>(const Schedule&, std::span<const Tensor>)>;

std::vector<Tensor> in_simulator(const Schedule& schedule, std::span<const Tensor> inputs) {
  return simulate(plan_of(schedule), inputs);
}

std::vector<Tensor> on_device(const Schedule& schedule, std::span<const Tensor> inputs) {
  const kir::Plan plan = plan_of(schedule);
  const Binary binary = compile_source(print_source(plan), plan.arch);
  std::vector<Tensor> outputs = run_on_device(plan, binary, inputs, {});
  EXPECT_TRUE(run_on_device(plan, binary, inputs, {}) == outputs) << "the bits do not repeat";
  return outputs;
}

/// The sequences have lengths of 70, 0 and 2^31 - 1, and own the pool's pages in turn. The first
/// has NaN in its keys from its length on, and in its values from the next tile on.
void expect_unfilled_pages_hidden(const Launch& launch, const Target& target, const char* group) {
  constexpr int64_t kWidth = 32;
  const Workload workload = small_paged_attention();
  std::vector<Tensor> inputs = exact_inputs(workload);
  set_elements(inputs[3], [](int64_t at) { return at == 14 ? -1 : at == 40 ? kLargestIndex : at; });
  set_elements(inputs[4], [](int64_t at) { return std::array{70.0, 0.0, kLargestIndex}.at(at); });
  const Tensor expected = evaluate(impl_of(workload).program, inputs, {}).at(0);
  for (const auto& [input, first] : {std::pair{1, 70}, {2, 128}}) {
    Tensor& cache = inputs[input];
    for (int64_t at = first * kWidth; at < 256 * kWidth; ++at) {
      cache.set(at, Scalar::of(cache.type, std::nan("")));
    }
  }
  for (const char* parts : {"1", "2"}) {
    const Schedule schedule =
        derived(workload, choosing({{"group", group}, {"width", "64"}, {"split", parts}}),
                with_few_processors(target));
    const Tensor actual = launch(schedule, inputs).at(0);
    for (int64_t at = 0; at < actual.elements(); ++at) {
      const double value = actual.get(at).as_double();
      if (at / (4 * kWidth) == 1) {
        ASSERT_TRUE(std::isnan(value)) << "a row with no key is NaN, as the program says";
      } else {
        ASSERT_NEAR(value, expected.get(at).as_double(), 0.02) << at << "\n"
                                                               << summary_of(schedule);
      }
    }
  }
}

TEST(PagedAttention, HidesUnfilledPages) {
  expect_unfilled_pages_hidden(in_simulator, hopper(), "wgmma_chain");
  expect_unfilled_pages_hidden(in_simulator, *architecture("sm_80"), "mma_chain");
}

/// With an expert that has no row, one that has all, and indices of -1 and 2^31 - 1.
void expect_right_for_any_experts(const Launch& launch, const Target& target) {
  const Workload workload = parse(R"(
    input X: f16[40, 64]
    input W: f16[4, 16, 64]
    input Expert: i32[40]
    output Y: f32[i: 40, j: 16] = sum(k: 64) X[i, k] * pad(W[Expert[i], j, k], 0))");
  const Schedule schedule = derived(workload, {}, target);
  std::vector<Tensor> inputs = exact_inputs(workload);
  for (const std::vector<double>& cycle :
       std::vector<std::vector<double>>{{0, 3, 1}, {2}, {-1, 1, kLargestIndex, 4, 0}, {-1}}) {
    set_elements(inputs[2], [&](int64_t at) { return cycle[at % cycle.size()]; });
    const Tensor expected = evaluate(impl_of(workload).program, inputs, {}).at(0);
    const Tensor actual = launch(schedule, inputs).at(0);
    for (int64_t at = 0; at < actual.elements(); ++at) {
      ASSERT_EQ(actual.get(at).as_double(), expected.get(at).as_double()) << at;
    }
  }
}

TEST(Gathers, AreRightForAnyExperts) {
  expect_right_for_any_experts(in_simulator, hopper());
  expect_right_for_any_experts(on_device, this_cpu());
}

TEST(Gathers, NeverLeaveTheirTensors) {
  for_each_seed(40, [](Random& random) {
    const RandomProgram program =
        random.chance(0.1) ? random_paged_attention(random) : random_gather_program(random);
    const Workload workload = parse(program.text);
    const Target target = *architecture(random.pick(std::array{"sm_90", "sm_80", "avx2"}));
    std::vector<Tensor> inputs = exact_inputs(workload, program.sizes);
    for (Tensor& input : inputs) {
      if (is_float(input.type)) continue;
      set_elements(input, [&](int64_t) {
        const double near = random.pick(std::array{0.0, 0.0, 20.0, 0x1p16, 0x1p31, 0x1p32, 0x1p63});
        return (random.chance(0.5) ? near : -near) + static_cast<double>(random.between(-20, 20));
      });
    }
    std::optional<Schedule> schedule;
    for (int attempt = 0; !schedule; ++attempt) {
      try {
        schedule = derived(workload, at_random(random), target);
      } catch (const ScheduleError& error) {
        ASSERT_LT(attempt, 100) << error.what() << "\n" << program.text;
      }
    }
    EXPECT_NO_THROW(simulate(plan_of(*schedule), inputs, program.sizes)) << summary_of(*schedule);
  });
}

TEST(Gathers, AreRightOnACpu) {
  for_each_seed(10, [](Random& random) {
    const RandomProgram program =
        random.chance(0.15) ? random_paged_attention(random) : random_gather_program(random);
    expect_right_on_cpu(parse(program.text), program.sizes, random);
  });
}

/// The check of `right`, on a kernel that computes `wrong`.
std::optional<std::string> miss_of(const std::string& inputs, const std::string& right,
                                   const std::string& wrong) {
  const Program planted = impl_of(parse(inputs + wrong)).program;
  return check_on_host(
      parse(inputs + right), [&](std::span<const Tensor> in) { return evaluate(planted, in, {}); },
      {}, 1);
}

TEST(TheCheck, AllowsForTheSameRoundingInPagesThatRepeat) {
  const Workload workload =
      cpu_sample("attention_paged", {"B=2", "H=4", "D=8", "S=400", "Page=2", "Pool=2"});
  const auto as_written = [&](std::span<const Tensor> inputs) {
    return evaluate(impl_of(workload).program, inputs, {});
  };
  for (int seed = 0; seed < 3; ++seed) {
    EXPECT_EQ(check_on_host(workload, as_written, {}, seed), std::nullopt) << seed;
  }
}

TEST(TheCheck, FindsFaultsInIndicesAndLengths) {
  const std::string gather = "input X: f32[1000]\ninput I: i64[300]\n";
  const auto reading = [](const std::string& value) { return "output Y: f32[i: 300] = " + value; };
  const std::string right = reading("pad(X[I[i]], 0)");
  EXPECT_EQ(miss_of(gather, right, right), std::nullopt);
  for (const char* wrong :
       {"X[I[i] % 1000]", "pad(X[I[i]], 0) * (i32(I[i]) < 512)", "pad(X[I[i / 2 * 2]], 0)",
        "select(i32(I[i]) == -1, X[999], pad(X[I[i]], 0))",
        "select(i32(I[i]) == 2147483647, X[0], pad(X[I[i]], 0))"}) {
    EXPECT_NE(miss_of(gather, right, reading(wrong)), std::nullopt) << wrong;
  }
  const std::string rows = "input X: f32[40, 1000]\ninput L: i32[40]\n";
  const auto summing = [](const std::string& condition) {
    return "output Y: f32[i: 40] = sum(j: 1000) select(" + condition + ", X[i, j], 0)";
  };
  for (const char* wrong : {"j <= L[i]", "j < min(L[i], 512)", "j < max(L[i], 1)"}) {
    EXPECT_NE(miss_of(rows, summing("j < L[i]"), summing(wrong)), std::nullopt) << wrong;
  }
}

TEST(TheCheck, AgreesWithTheEvaluatorOnGathers) {
  for_each_seed(30, [](Random& random) {
    const RandomProgram program = random_gather_program(random);
    const Workload workload = parse(program.text);
    const auto run = [&](std::span<const Tensor> inputs) {
      return evaluate(impl_of(workload).program, inputs, program.sizes);
    };
    EXPECT_EQ(check_on_host(workload, run, program.sizes, 1, 4), std::nullopt) << program.text;
  });
}

TEST(Timing, DrawsUniformValidIndicesAndFullLengths) {
  const Patterns patterns = computation_of(small_paged_attention())->timing_case({});
  const auto values_in = [](const Tensor& pattern) {
    std::set<int64_t> values;
    for (int64_t at = 0; at < pattern.elements(); ++at) values.insert(pattern.get(at).as_int());
    return values;
  };
  const std::set<int64_t> pages = values_in(patterns.at(3));
  EXPECT_EQ(pages.size(), 48);
  EXPECT_EQ(*pages.begin(), 0);
  EXPECT_EQ(*pages.rbegin(), 47);
  EXPECT_THAT(values_in(patterns.at(4)), ::testing::ElementsAre(256));
}

TEST(GathersGpu, AreRightAndRepeatTheirBits) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_for_any_experts(on_device, hopper());
  expect_unfilled_pages_hidden(on_device, hopper(), "wgmma_chain");
  expect_unfilled_pages_hidden(on_device, hopper(), "mma_chain");
  for (const char* lag : {"0", "1"}) {
    const Schedule schedule = derived(
        parse(kGatheredRows), choosing({{"repack_first", "no"}, {"split", "1"}, {"lag", lag}}));
    EXPECT_TRUE(is_right_on_device(schedule, {}, kAllCases));
  }
}

}  // namespace
}  // namespace tilewright::testing
