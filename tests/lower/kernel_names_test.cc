#include "search/measure/kernel_names.h"

#include <gmock/gmock.h>

#include "frontend/text_file.h"
#include "runtime/cpu_runner.h"
#include "runtime/processor.h"
#include "search/measure/candidate.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<std::string> names_in(const kir::Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.kernels.size());
  for (const kir::Kernel& kernel : plan.kernels) names.push_back(kernel.name);
  return names;
}

std::vector<std::string> names_of_kernels(std::string_view text,
                                          const std::map<std::string, std::string>& choices = {}) {
  return names_in(make_candidate(derived(parse(text), choosing(choices))).plan);
}

TEST(KernelNames, APresetsAreItsKeys) {
  EXPECT_THAT(names_of_kernels("matmul m=1..64 n=128 k=64 dtype=u8,i8 layout=nt epilogue=bias,relu",
                               {{"parts", "1"}}),
              ElementsAre("tw_matmul_mN_n128_k64_u8_i8_nt_bias_relu"));
  EXPECT_THAT(
      names_of_kernels("matmul m=64 n=64 k=64 dtype=f32 layout=tn allow=tf32",
                       {{"group", "wgmma"}, {"repack_first", "yes"}, {"repack_second", "no"}}),
      ElementsAre(::testing::StartsWith("tw_matmul_m64_n64_k64_f32_tn_tf32_A_"),
                  "tw_matmul_m64_n64_k64_f32_tn_tf32_Sum_C"));
  const Workload mask = parse("argwhere shape=1..9x500 dtype=bool");
  kir::Plan plan = computation_of(mask)->reference(hopper());
  const std::string step = plan.kernels.at(0).name;
  name_kernels(plan, mask);
  EXPECT_EQ(plan.kernels.at(0).name, "tw_argwhere_shapeNx500_bool_" + step);
}

TEST(KernelNames, AProgramsAreTheStatementsOfEach) {
  EXPECT_THAT(names_of_kernels(R"(size M in 1..64 input X: f16[M, 64] input W: f16[64, 64]
      let addmm_3: f16[i: M, j: 64] = sum(k: 64) X[i, k] * W[j, k]
      let gelu_1: f16[i: M, j: 64] = gelu(addmm_3[i, j])
      output mm: f16[i: M, j: 64] = sum(k: 64) gelu_1[i, k] * W[k, j]
      output mm_1: f16[i: M, j: 64] = sum(k: 64) mm[i, k] * W[k, j])",
                               {{"group", "apart"}, {"group#2", "apart"}}),
              ElementsAre("tw_addmm_gelu_Mx64", "tw_mm_Mx64", "tw_mm_Mx64_2"));
  EXPECT_THAT(names_of_kernels(R"(input X: f32[8, 32] let a: f32[i: 8] = sum(j: 32) X[i, j]
      let b: f32[i: 8] = a[i] + 1  let c: f32[i: 8] = b[i] + 1  let d: f32[i: 8] = c[i] + 1
      let e: f32[i: 8] = d[i] + 1  output __1: f32[i: 8] = e[i] + 1)"),
              ElementsAre("tw_a_c_d_e_v_8"));
}

TEST(KernelNames, AreWhatAProfilerFindsInTheMachineCode) {
  const Workload workload = parse("input X: f32[8] output twice: f32[i: 8] = 2 * X[i]");
  Candidate on_gpu = make_candidate(reference_schedule(workload, hopper()));
  compile(on_gpu);
  EXPECT_THAT(on_gpu.binary.ptx, HasSubstr(".entry tw_twice_8("));

  Candidate on_cpu = make_candidate(reference_schedule(workload, this_cpu()));
  compile(on_cpu);
  const CpuRunner runner(on_cpu.plan, on_cpu.binary);
  EXPECT_THAT(read_bytes("/proc/self/maps"), HasSubstr("memfd:tw_twice_8"));
}

}  // namespace
}  // namespace tilewright::testing
