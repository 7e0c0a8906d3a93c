#include "runtime/compile.h"

#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

using testing::HasSubstr;

/// Two wgmma in one batch, with `between` between them.
std::string wgmma_source(const std::string& between) {
  return R"(
__device__ __forceinline__ void mma(float (&d)[4], unsigned long long tile) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(tile));
}
extern "C" __global__ void kernel(float* out, unsigned long long tile) {
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]));
  mma(d, tile);
  )" + between +
         R"(
  mma(d, tile);
  asm volatile("wgmma.commit_group.sync.aligned;");
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]));
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
})";
}

TEST(Nvrtc, GivesACubinItsPtxAndItsRegisters) {
  const Binary binary = compile_cuda(doubling_source(), 80);
  EXPECT_THAT(binary.image, testing::StartsWith("\177ELF"));
  EXPECT_THAT(binary.ptx, HasSubstr(".target sm_80"));
  EXPECT_GT(binary.registers, 0);
  EXPECT_LT(binary.registers, 32);
}

TEST(Nvrtc, GivesThePtxOfAnOlderCardForOneThatItDoesNotKnow) {
  const Binary binary = compile_cuda(doubling_source(), 990);
  EXPECT_THAT(binary.image, HasSubstr(".target sm_"));
  EXPECT_EQ(binary.image, binary.ptx);
}

TEST(Nvrtc, ReportsAnErrorWithItsLine) {
  EXPECT_THAT([] { compile_cuda("\n__global__ void kernel() { missing(); }", 90); },
              throws_with<Bug>("kernel.cu(2): error: identifier \"missing\" is undefined"));
}

TEST(Nvrtc, NamesAnArchitectureThatItLacks) {
  EXPECT_THAT([] { compile_cuda("", 11); }, throws_with<Error>("NVRTC failed for -arch=sm_11"));
}

TEST(Nvrtc, ReportsAKernelThatSpills) {
  const std::string source = R"(
extern "C" __global__ void __launch_bounds__(1024, 2) kernel(volatile float* data) {
  float held[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = data[i];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) data[i] = held[63 - i];
})";
  EXPECT_THAT(compile_cuda(source, 90).slowness, testing::Optional(HasSubstr("spills registers")));
}

TEST(Nvrtc, ReportsAnArrayThatIsNotInRegisters) {
  const std::string source = R"(
extern "C" __global__ void kernel(int* data) {
  int counts[100] = {};
  for (int i = 0; i < data[0]; ++i) ++counts[data[i]];
  data[0] = counts[data[1]];
})";
  EXPECT_THAT(compile_cuda(source, 90).slowness, testing::Optional(HasSubstr("uses local memory")));
}

TEST(Nvrtc, ReportsWgmmaOnlyWhenItIsSerialised) {
  const Binary batched = compile_cuda(wgmma_source(""), 90);
  EXPECT_THAT(batched.ptx, HasSubstr("wgmma.mma_async"));
  EXPECT_EQ(batched.slowness, std::nullopt);
  EXPECT_THAT(compile_cuda(wgmma_source("d[0] *= out[0];"), 90).slowness,
              testing::Optional(HasSubstr("instructions are serialized")));
}

TEST(Architectures, LaterCardsRunAllButHopperCode) {
  EXPECT_TRUE(runs_on(89, 120));
  EXPECT_TRUE(runs_on(90, 90));
  EXPECT_FALSE(runs_on(90, 100));
  EXPECT_FALSE(runs_on(80, 75));
}

TEST(Architectures, ACubinServesItsMajorVersionButOnTegra) {
  EXPECT_TRUE(takes_cubin(87, 87));
  EXPECT_TRUE(takes_cubin(103, 107));
  EXPECT_FALSE(takes_cubin(86, 87));
  EXPECT_FALSE(takes_cubin(89, 120));
  EXPECT_FALSE(takes_cubin(121, 120));
}

}  // namespace
}  // namespace tilewright::test
