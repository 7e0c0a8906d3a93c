#include "search/cost/roofline.h"

#include <gtest/gtest.h>

namespace tilewright {
namespace {

Roofline on_a100(std::string_view text, const std::vector<int64_t>& sizes = {}) {
  const Workload workload = parse(text);
  return roofline_of(workload, sizes, peaks_of(workload, architecture("sm_80").value()));
}

TEST(Roofline, PeaksAreThoseThatNvidiaPublishesForAnA100) {
  for (const auto& [keys, tera] : {std::pair("dtype=f16", 312.0),
                                   {"dtype=i8", 624},
                                   {"dtype=f32 allow=tf32", 156},
                                   {"dtype=f32", 19.5}}) {
    const Peaks peaks = on_a100(std::string("matmul m=8 n=8 k=8 ") + keys).peaks;
    EXPECT_NEAR(peaks.operations_per_second / 1e12, tera, tera / 200) << keys;
  }
}

TEST(Roofline, ARangeIsBoundByMemoryAtOneRowAndByArithmeticAtMany) {
  const Roofline one_row = on_a100("matmul m=1..4096 n=4096 k=2048", {1});
  EXPECT_EQ(one_row.bytes, 2 * (2048 + (2048 * 4096) + 4096));
  EXPECT_STREQ(one_row.bound(), "memory");
  EXPECT_NEAR(one_row.microseconds(), 8.23, 0.01);
  EXPECT_STREQ(on_a100("matmul m=1..4096 n=4096 k=2048", {4096}).bound(), "arithmetic");
}

TEST(Roofline, WhatAStrideSkipsIsNotCounted) {
  EXPECT_EQ(on_a100("conv2d n=1 h=8 w=8 c=16 k=32 r=1 s=1 stride=2").bytes,
            2 * ((4 * 4 * 16) + (32 * 16) + (4 * 4 * 32)));
}

}  // namespace
}  // namespace tilewright
