// Pooling in a product's kernel, staged filters, and strides that no tap bridges.

#include <gmock/gmock.h>

#include "rules/statement_groups.h"
#include "tests/support/cpu_checking.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Workload small_pooled() { return cpu_sample("conv_pool", {"N=2", "C=32", "K=24", "S=6"}); }

TEST(Pooling, JoinsTheProductsKernelInEveryTiling) {
  EXPECT_EQ(partition_statements(impl_of(small_pooled()).program).size(), 1);
  for (const char* group : {"wgmma", "mma", "plain"}) {
    const Schedule schedule = derived(small_pooled(), choosing({{"group", group}}));
    EXPECT_EQ(plan_of(schedule).kernels.size(), 1) << summary_of(schedule);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(Pooling, LoadsEachPlaceOfItsWindowByTma) {
  const Schedule schedule = derived(cpu_sample("conv_pool", {}), choosing({}));
  EXPECT_THAT(schedule.ir(), HasSubstr("tma_load_im2col"));
  EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
}

TEST(Pooling, MayStayApart) {
  const Schedule schedule = derived(small_pooled(), choosing({{"pooling", "apart"}}));
  EXPECT_GT(plan_of(schedule).kernels.size(), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Pooling, StaysApartIfWindowsOverlapOrLeaveSumsOut) {
  for (const char* pool :
       {"[i: 7, j: 16] = amax(r: 3) S[2 * i + r, j]", "[i: 7, j: 16] = amax(r: 2) S[2 * i + r, j]",
        "[i: 4, j: 16] = amax(r: 2) S[4 * i + r, j]"}) {
    const Schedule schedule = derived(parse(fmt::format(R"(
input A: f16[16, 32]
input B: f16[16, 32]
let S: f32[i: 16, j: 16] = sum(k: 32) A[i, k] * B[j, k]
output Y: f16{})",
                                                        pool)),
                                      choosing({}));
    EXPECT_THAT(schedule.trace(), Not(HasSubstr("pooling")));
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(StagedFilters, HaveTheirChannelsLastInSharedMemory) {
  const Workload depthwise = parse("conv2d n=2 h=9 w=7 c=96 k=96 r=5 s=5 pad=2 groups=96");
  for (const char* slab : {"32", "48", "96", "0"}) {
    const Schedule schedule = derived(depthwise, choosing({{"slab", slab}}));
    EXPECT_EQ(schedule.ir().find("shared W_shared") == std::string::npos, *slab == '0');
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(StagedFilters, AreNotNeededWhereAllLanesShareATap) {
  const Workload planar = parse("conv2d n=2 h=9 w=32 c=96 k=96 r=3 s=3 groups=96 layout=nchw");
  EXPECT_THAT(derived(planar, choosing({})).trace(), Not(HasSubstr("slab")));
}

TEST(Residues, OfAFilterWithOneTapKeepTheTensorCores) {
  const Workload gradient = parse(R"(
input Z: f16[2, 5, 6, 128]
input W: f16[128, 64]
output Y: f16[n: 2, y: 10, x: 11, c: 64] =
    sum(k: 128) select(y % 2 == 0 and x % 2 == 0, Z[n, y / 2, x / 2, k] * W[k, c], 0))");
  for (const char* window : {"trimmed", "whole"}) {
    const Schedule schedule = derived(gradient, choosing({{"group", "wgmma"}, {"window", window}}));
    EXPECT_THAT(schedule.trace(), HasSubstr(window));
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

}  // namespace
}  // namespace tilewright::testing
