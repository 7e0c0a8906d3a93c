// The rules for a CPU: what they offer, and that what they offer is right on this one.

#include <gmock/gmock.h>

#include <filesystem>

#include "runtime/processor.h"
#include "schedule/queries.h"
#include "support/text.h"
#include "tests/support/checking.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/golden.h"
#include "tests/support/random_chain.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_conv_program.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_program.h"

namespace tilewright::testing {
namespace {

/// The first point of the space: what each decision offers on the way there, and the loops.
std::string cpu_space_of(const Workload& workload, const std::string& arch = "avx512_vnni") {
  std::string text;
  const Target target = *architecture(arch);
  Schedule schedule = make_schedule(
      workload, target, [&](std::string_view name, std::span<const std::string> options) {
        text += fmt::format("{}: {}\n", name, join(options, " "));
        return size_t{0};
      });
  apply_rules(schedule, default_rules(target));
  return text + "\n" + schedule.ir();
}

TEST(CpuSpace, PacksPanelsForAMatmul) {
  expect_golden("cpu_matmul.txt",
                cpu_space_of(parse("matmul m=509 n=91 k=1021 dtype=f32 epilogue=relu"), "avx2"));
}

TEST(CpuSpace, TakesVnniForAConvolution) {
  expect_golden("cpu_vnni_conv.txt",
                cpu_space_of(parse("conv2d n=1 h=28 w=28 c=128 k=128 r=3 s=3 pad=1 dtype=u8,i8")));
}

TEST(CpuSpace, RunsASoftmaxInOneLoop) {
  expect_golden("cpu_softmax.txt", cpu_space_of(cpu_sample("softmax")));
}

TEST(CpuSpace, PoolsInVectorsOfChannels) {
  expect_golden("cpu_max_pool.txt", cpu_space_of(cpu_sample("max_pool")));
}

TEST(CpuSpace, SaysWhyVnniCannotTakeAProduct) {
  const auto apply = [](const std::string& arch, const std::string& dtype) {
    Schedule schedule(parse("matmul m=64 n=64 k=64 dtype=" + dtype), arch);
    apply_rules(schedule, default_rules(*architecture(arch), {"vnni"}));
    return schedule.ir();
  };
  using ::testing::HasSubstr;
  using ::testing::ThrowsMessage;
  EXPECT_THAT(apply("avx2_vnni", "i8"), HasSubstr("vnni<i8, i8, 8, 1>"));
  EXPECT_THAT([&] { apply("avx2", "u8,i8"); },
              ThrowsMessage<ScheduleError>(HasSubstr("avx2 has none of them")));
  EXPECT_THAT([&] { apply("avx512_vnni", "f32"); },
              ThrowsMessage<ScheduleError>(HasSubstr("does not multiply f32 by f32")));
}

TEST(CpuRules, AreRightOnRandomChains) {
  for_each_seed(4, [](Random& random) {
    const RandomProgram chain = random_chain(random);
    expect_right_on_cpu(parse(chain.text), chain.sizes, random);
  });
}

TEST(CpuRules, AreRightOnRandomConvolutionsOfAnyKind) {
  for_each_seed(10, [](Random& random) {
    const RandomProgram conv = random_conv_program(random);
    expect_right_on_cpu(parse(conv.text), conv.sizes, random);
  });
}

TEST(CpuRules, AreRightOnRandomPrograms) {
  for_each_seed(25, [](Random& random) {
    const RandomProgram program = random_program(random);
    expect_right_on_cpu(parse(program.text), program.sizes, random);
  });
}

TEST(CpuRules, OfferNothingThatLoweringRefuses) {
  for_each_seed(300, [](Random& random) {
    const std::string program = random_program(random).text;
    const Target target = *architecture(random.pick(std::array{"portable", "avx2", "avx512_vnni"}));
    EXPECT_NO_THROW(derived(parse(program), at_random(random), target)) << program;
  });
}

TEST(CpuRules, AreRightOnRandomMatmuls) {
  for_each_seed(16, [](Random& random) {
    Matmul keys = *impl_of(random_matmul(random, 70)).matmul;
    const auto [a, b] = random.pick(std::to_array<std::pair<DType, DType>>({{f32, f32},
                                                                            {f32, f32},
                                                                            {f16, f16},
                                                                            {u8, i8},
                                                                            {i8, i8},
                                                                            {u8, u8},
                                                                            {i8, u8},
                                                                            {e4m3, bf16}}));
    keys.dtype = a;
    keys.b_dtype = b;
    keys.out_dtype.reset();
    const bool is_long = random.chance(0.4);
    if (is_long) {
      // Enough terms for several blocks or parts, in whole squares if the columns allow.
      keys.k = random.pick(std::array{256, 700, 1024, 1027});
      keys.m = random.between(1, 20);
      if (random.chance(0.5)) keys.n = 32;
    }
    std::vector<int64_t> sizes;
    for (Size* size : {&keys.m, &keys.n, &keys.k}) {
      if (!random.chance(0.15)) continue;
      size->range = {0, size->range.max};
      sizes.push_back(random.between(0, size->range.max));
    }
    if (is_long || !sizes.empty()) keys.lda = keys.ldb = keys.ldc = std::nullopt;
    expect_right_on_cpu(matmul(keys), sizes, random);
  });
}

TEST(CpuRules, ATaskWithAllTheRowsServesAWiderRange) {
  const auto up_to = [](int64_t m) {
    return parse(fmt::format("matmul m=1..{} n=200 k=24 dtype=f32", m));
  };
  Target target = this_cpu();
  target.processors = 2;
  const Schedule narrow =
      derived(up_to(20), choosing({{"lanes", "second"}, {"column_tasks", "2"}, {"row_tasks", "1"}}),
              target);
  EXPECT_EQ(fault_on_cpu(replay(state_of(narrow).trace, up_to(500), target), {333}), std::nullopt);
}

TEST(CpuRules, AreRightOnRandomConvolutions) {
  for_each_seed(8, [](Random& random) {
    expect_right_on_cpu(parse("conv2d n=2 " + random_conv_keys(random)), {}, random);
  });
}

TEST(CpuRules, KeepTheArraysOfUnrolledStepsApartOnTheStack) {
  const Workload workload = parse(R"(
    input X: bf16[2, 3, 3, 1, 3]
    input W: bf16[3, 2, 2, 2]
    output Y: bf16[n: 2, z: 2, k: 3] =
      sum(q: 2, r: 2, s: 2) pad(X[n, z + q, 2 * r, s - 1, k], 0) * W[k, q, r, s])");
  const Schedule schedule = derived(workload, choosing({{"side_z", "2"}}), this_cpu());
  EXPECT_EQ(fault_on_cpu(schedule, {}), std::nullopt);
}

TEST(CpuRules, TransposeADepthwiseFilterOnce) {
  const Schedule schedule =
      derived(parse("conv2d n=1 h=9 w=9 c=24 k=24 r=3 s=3 pad=1 groups=24 dtype=f32"),
              choosing({{"repack_W", "yes"}}), *architecture("avx2"));
  EXPECT_THAT(schedule.ir(), ::testing::HasSubstr("W_global: f32[3, 3, 1, 24]"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(CpuRules, AreRightOnEverySample) {
  const std::vector<std::string> heads{"B=1", "H=2", "Q=5", "S=19", "D=8"};
  const std::vector<std::string> layer{"M=5", "N=32", "K=128"};
  const std::map<std::string, std::vector<std::string>> reduced{
      {"attention", heads},
      {"attention_alibi", heads},
      {"attention_bias", heads},
      {"attention_causal", heads},
      {"attention_paged", {"B=2", "H=4", "D=8", "S=32", "Pool=5"}},
      {"attention_window", {"B=1", "H=1", "Q=19", "S=19", "D=8", "Window=6"}},
      {"awq_linear", layer},
      {"classifier", {"M=9", "K=40"}},
      {"compressed_tensors_linear", layer},
      {"conv3d", {"D=3", "H=4", "C=8"}},
      {"conv3d_planar", {"N=1", "C=3", "K=4", "S=5"}},
      {"conv_planar", {"N=2", "C=3", "K=8", "S=7"}},
      {"conv_pool", {"N=2", "C=3", "K=8", "S=6"}},
      {"conv_transposed", {"B=1", "H=3", "C=8", "K=8"}},
      {"conv_upsampling", {"N=1", "C=8", "S=3"}},
      {"cross_entropy", {"T=5", "Words=200"}},
      {"embedding_norm", {"T=5", "Words=9", "D=200"}},
      {"expert_layer", {"T=5", "Experts=3", "Chosen=2", "D=16", "H=8"}},
      {"expert_linear", {"M=13", "Experts=3", "N=24", "K=40"}},
      {"fp8_blocks", {"M=5", "N=128", "K=256"}},
      {"fp8_checkpoint", {"M=3", "N=136", "K=256"}},
      {"fp8_linear", {"M=7", "N=128", "K=128"}},
      {"gated_mlp", {"M=7", "N=24", "K=40"}},
      {"gemm", {"M=13", "N=24", "K=40"}},
      {"gptq_linear", layer},
      {"int4_linear", layer},
      {"int8_conv", {"B=2", "H=3", "C=16"}},
      {"linear_logsumexp", {"M=5", "N=40", "K=16"}},
      {"linear_norm", {"M=5", "N=24", "K=16"}},
      {"linear_quantise", {"M=5", "N=256", "K=16"}},
      {"matmul_nbits", layer},
      {"max_pool", {"B=2", "H=6", "C=24"}},
      {"mxfp4_linear", layer},
      {"narrow_mlp", {"M=7", "D=8", "H=24"}},
      {"norm_linear", {"M=1", "N=24", "K=40"}},
      {"norm_quantise", {"M=3", "N=256"}},
      {"rms_norm", {"M=5", "N=200"}},
      {"softmax", {"M=5", "N=200"}}};
  for_each_seed(1, [&](Random& random) {
    for (const auto& file : std::filesystem::directory_iterator(in_source_tree("workloads"))) {
      if (file.path().extension() != ".tw") continue;
      const std::string name = file.path().stem();
      ASSERT_TRUE(reduced.contains(name)) << name << " needs reduced sizes";
      expect_right_on_cpu(cpu_sample(name, reduced.at(name)), {}, random);
    }
  });
}

}  // namespace
}  // namespace tilewright::testing
