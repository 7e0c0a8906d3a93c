#include "frontend/ranges.h"

#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using Ranges = std::vector<Interval>;

TEST(Ranges, APresetStaysAPreset) {
  const Workload workload = parse("matmul m=0..64 n=4 k=1..32 batch=2..3");
  EXPECT_EQ(with_ranges(workload, Ranges{{8, 16}, {5, 5}, {2, 3}}).text(),
            "matmul m=8..16 n=4 k=5 batch=2..3 dtype=f16 layout=nn");
  EXPECT_EQ(ranges_of(up_to(workload, 1, 1)), (Ranges{{0, 64}, {1, 2}, {2, 3}}));
  EXPECT_EQ(up_to(workload, 0, 1000).text(), workload.text());
}

TEST(Ranges, AWorkloadLiesWithinAnotherHoweverEitherIsWritten) {
  const Workload whole = parse("matmul m=1..64 n=4 k=8..32 layout=nt");
  const auto within = [&](const std::string& text) { return ranges_within(parse(text), whole); };
  EXPECT_EQ(within("matmul m=5..9 n=4 k=32 layout=nt"), (Ranges{{5, 9}, {32, 32}}));
  EXPECT_EQ(within("input P: f16[7, 8] input Q: f16[4, 8] let S: f32[i: 7, j: 4] = "
                   "sum(k: 8) P[i, k] * Q[j, k] output R: f16[i: 7, j: 4] = S[i, j]"),
            (Ranges{{7, 7}, {8, 8}}));
  for (const char* other :
       {"m=65 n=4 k=8 layout=nt", "m=60..70 n=4 k=8 layout=nt", "m=8 n=5 k=8 layout=nt",
        "m=8 n=4 k=8 layout=nt dtype=bf16", "m=8 n=4 k=8 layout=nt lda=16",
        "m=8 n=4 k=8 layout=nt epilogue=bias"}) {
    EXPECT_EQ(within(std::string("matmul ") + other), std::nullopt) << other;
  }
}

TEST(Ranges, ASizeIsFoundThroughTheExtentsThatItGives) {
  const auto program = [](const std::string& size) {
    return parse("size H " + size + " input X: f32[2 * H + 1] output Y: f32[i: 3 * H] = X[0]");
  };
  EXPECT_EQ(ranges_within(program("= 7"), program("in 1..100")), (Ranges{{7, 7}}));
  const std::string conv = " w=8 c=4 k=4 r=3 s=3 stride=2 pad=1";
  EXPECT_EQ(ranges_within(parse("conv2d n=3 h=10" + conv), parse("conv2d n=1..8 h=4..64" + conv)),
            (Ranges{{3, 3}, {10, 10}}));
}

}  // namespace
}  // namespace tilewright
