// Prepared constants: their size, their sharing within a range, and their decoding in registers.

#include <gmock/gmock.h>

#include "runtime/arguments.h"
#include "runtime/device.h"
#include "runtime/preparation.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/random_quantised.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kWeightFormats{"int4_linear",  "gptq_linear",
                                    "awq_linear",   "compressed_tensors_linear",
                                    "matmul_nbits", "mxfp4_linear"};

int64_t prepared_bytes_of(const std::vector<kir::Plan>& plans) {
  std::vector<const kir::Plan*> pointers;
  pointers.reserve(plans.size());
  for (const kir::Plan& plan : plans) pointers.push_back(&plan);
  return PreparedLayout(pointers).bytes;
}

int64_t constant_bytes_of(const kir::Plan& plan) {
  int64_t bytes = 0;
  for (const kir::Global& global : tensors_of(plan)) {
    if (global.is_constant) bytes += largest_bytes(plan, global);
  }
  return bytes;
}

/// Takes the first of every decision, but leaves K whole, so that no partial sums need a workspace.
Schedule unsplit(const Workload& workload, const char* arch, std::string group) {
  return derived(workload, choosing({{"group", std::move(group)}, {"split", "1"}}),
                 *architecture(arch));
}

TEST(Constants, OfEachFormatGrowByAtMostATenthAndAreNeverUnpacked) {
  for (const char* name : kWeightFormats) {
    for (const auto& [arch, group] :
         {std::pair{"sm_90", "wgmma"}, {"sm_80", "mma"}, {"avx2", "plain"}}) {
      const kir::Plan plan = plan_of(unsplit(cpu_sample(name, {"M=16"}), arch, group));
      EXPECT_LE(10 * prepared_bytes_of({plan}), 11 * constant_bytes_of(plan)) << name << arch;
      EXPECT_LT(launch_workspace_bytes(plan), constant_bytes_of(plan) / 4) << name << arch;
      EXPECT_EQ(std::ranges::count(plan.kernels, false, &kir::Kernel::prepares), 1) << name << arch;
    }
  }
}

TEST(Constants, HaveOnePreparedFormForAllKernelsOfARange) {
  const auto plan_up_to = [](const char* last, const char* group, const char* launch) {
    const Workload workload = cpu_sample("gptq_linear", {fmt::format("M=1..{}", last)});
    return plan_of(derived(workload, choosing({{"group", group}, {"launch", launch}})));
  };
  const std::vector plans{plan_up_to("2", "mma", "plain"), plan_up_to("64", "wgmma", "dependent"),
                          plan_up_to("2048", "wmma", "dependent")};
  EXPECT_EQ(prepared_bytes_of(plans), prepared_bytes_of({plans[0]}));
}

TEST(Constants, ThatPlansPrepareDifferentlyAreKeptForEach) {
  const Workload workload = parse(R"(
    input X: f16[4, 131]
    constant W: f16[64, 131]
    output Y: f16[i: 4, j: 64] = sum(k: 131) X[i, k] * W[j, k])");
  const kir::Plan prepared = plan_of(derived(workload, {}));
  const kir::Plan as_stored =
      plan_of(derived(workload, choosing({{"constant_second", "as_stored"}})));
  EXPECT_EQ(prepared_bytes_of({prepared, as_stored}),
            prepared_bytes_of({prepared}) + prepared_bytes_of({as_stored}));
}

TEST(Constants, AreDecodedInPairsOnTheWayToEachInstruction) {
  for (const char* name : kWeightFormats) {
    // The last tile of results is short, and so is the last group where the format allows it.
    const bool has_whole_groups = std::string_view(name) == "int4_linear";
    const Workload workload =
        cpu_sample(name, {"M=3", "N=120", has_whole_groups ? "K=128" : "K=192"});
    for (const auto& [arch, group] : {std::pair{"sm_90", "wgmma"}, {"sm_80", "mma"}}) {
      const Schedule schedule = unsplit(workload, arch, group);
      EXPECT_THAT(source_of(schedule), ::testing::ContainsRegex("mul_b?f16x2")) << name << arch;
      EXPECT_TRUE(is_right_in_simulator(schedule, {}, 2)) << name << arch;
    }
  }
}

TEST(Constants, AreNotPairedWhereThatWouldRoundOtherwise) {
  const auto source_with = [](const char* scale) {
    return source_of(derived(parse(fmt::format(R"(
      input X: bf16[8, 128]
      constant Code: u4[64, 128]
      constant Scale: {}[64]
      let W: bf16[j: 64, k: 128] = Code[j, k] * Scale[j]
      output Y: bf16[i: 8, j: 64] = sum(k: 128) X[i, k] * W[j, k])",
                                               scale)),
                             {}));
  };
  EXPECT_THAT(source_with("bf16"), HasSubstr("mul_bf16x2"));
  EXPECT_THAT(source_with("f16"), Not(HasSubstr("mul_bf16x2")));
}

TEST(Constants, ShiftByLessThanAWordInTheRowsThatPaddingAdds) {
  const Schedule schedule = unsplit(parse(R"(
    input X: f16[7, 64]
    constant Code: u4[16, 64]
    let W: f16[j: 16, k: 64] = Code[j, k]
    output Y: f32[i: 7, j: 16] = sum(k: 64) X[i, k] * W[j, k])"),
                                    "sm_90", "wgmma");
  EXPECT_THAT(schedule.ir(), HasSubstr("% 4) + 4 * (j / 8 % 2))) & 15"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Constants, WithAnOddPitchAreRepackedOnceForTma) {
  const Schedule schedule = unsplit(parse(R"(
    input X: f16[64, 1032]
    constant W: f16[72, 1027]
    output Y: f16[i: 64, j: 72] = sum(k: 1027) X[i, k] * W[j, k])"),
                                    "sm_90", "wgmma");
  EXPECT_THAT(schedule.ir(), HasSubstr("prepared W_part: f16[72, 1027] strides [1088, 1]"));
  EXPECT_EQ(launch_workspace_bytes(plan_of(schedule)), 0);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Constants, AreReadInPlaceFromPanelsOnACpu) {
  const Schedule schedule = unsplit(parse(R"(
    input X: f32[1, 9, 9, 8]
    constant W: f32[32, 8, 3, 3]
    constant Gain: f32[32]
    let Folded: f32[o: 32, c: 8, r: 3, s: 3] = W[o, c, r, s] * Gain[o]
    output Y: f32[y: 7, x: 7, o: 32] = sum(r: 3, s: 3, c: 8) X[0, y + r, x + s, c] * Folded[o, c, r, s])"),
                                    "portable", "plain");
  EXPECT_THAT(schedule.ir(), HasSubstr("prepared W_part: f32[2, 3, 3, 8, 16]"));
  EXPECT_THAT(schedule.ir(), Not(HasSubstr("W_part_shared")));
  EXPECT_EQ(fault_on_cpu(schedule, {}), std::nullopt);
}

TEST(Constants, OfBytesAreReadInPlaceByVnni) {
  const Workload workload = parse(R"(
    input X: u8[7, 64]
    constant W: i8[64, 192]
    output Y: i32[i: 7, j: 192] = sum(k: 64) X[i, k] * W[k, j])");
  for (const char* arch : {"avx2_vnni", "avx512_vnni"}) {
    const Schedule schedule = unsplit(workload, arch, "vnni");
    EXPECT_THAT(schedule.ir(), HasSubstr("prepared W_part: i8[12, 16, 16, 4]"));
    EXPECT_THAT(schedule.ir(), Not(HasSubstr("W_part_shared")));
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(Constants, ThatAnotherStatementReadsAreNotCopied) {
  const kir::Plan plan = plan_of(derived(parse(R"(
    input X: f32[4, 32]
    constant W: f32[32, 32]
    let H: f32[i: 4, j: 32] = sum(k: 32) X[i, k] * W[j, k]
    output Y: f32[i: 4, k: 32] = sum(j: 32) H[i, j] * W[j, k])"),
                                         {}, *architecture("avx2")));
  EXPECT_EQ(prepared_bytes_of({plan}), constant_bytes_of(plan));
}

TEST(Constants, CannotBePreparedInANestThatALaunchNeeds) {
  Schedule s(cpu_sample("mxfp4_linear", {"M=2", "N=16", "K=32"}), "avx2");
  s.prepare(s.get_block(0));
  EXPECT_TRUE(plan_of(s).kernels.front().prepares);
  s.compute_at(s.get_block(0), s.get_loops(s.get_block(1)).front());
  s.set_scope(s.get_block(0), kResult, Scope::kShared);
  EXPECT_THAT([&] { plan_of(s); },
              ::testing::ThrowsMessage<ScheduleError>(HasSubstr("cannot use")));
}

TEST(CpuRules, AreRightOnRandomQuantisedLayers) {
  for_each_seed(12, [](Random& random) {
    const RandomProgram program = random_quantised_program(random);
    expect_right_on_cpu(parse(program.text), program.sizes, random);
  });
}

TEST(CpuRules, AreRightOnRandomProductsOfConstantBytes) {
  for_each_seed(12, [](Random& random) {
    const std::array types{"i8", "u8"};
    const std::string text = fmt::format(
        "size M = {} size N = {} size K = {} input X: {}[M + 2, K] constant W: {}[N, 3, K] "
        "output Y: i32[i: M, j: N] = sum(r: 3, k: K) X[i + r, k] * W[j, r, k]",
        random.between(1, 20), random.pick(std::array{16, 48, 64, 79}),
        random.pick(std::array{4, 31, 32, 100}), random.pick(types), random.pick(types));
    expect_right_on_cpu(parse(text), {}, random);
  });
}

TEST(ConstantsGpu, OfEachFormatAreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const char* name : kWeightFormats) {
    for (const char* rows : {"M=1", "M=200"}) {
      const Workload workload = cpu_sample(name, {rows, "N=328", "K=768"});
      EXPECT_TRUE(is_right_on_device(derived(workload, {}, resolve_target("cuda")), {}, kAllCases));
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
