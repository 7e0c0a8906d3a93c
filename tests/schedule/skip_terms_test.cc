// skip_terms, against the evaluator.

#include <gmock/gmock.h>

#include <numeric>

#include "analysis/contraction.h"
#include "tests/schedule/meaning.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Workload thinned(std::string_view reduction, std::string_view condition,
                 std::string_view other = "0") {
  return parse(fmt::format(R"(
    size R in 1..7
    input X: f32[9, 7]
    input W: f32[7]
    let S: f32[y: 9] = {} select({}, X[y, r] * W[r], {})
    output Y: f32[y: 9] = S[y] + R)",
                           reduction, condition, other));
}

TEST(SkipTerms, SolvesAnyCongruence) {
  for (int64_t modulus = 1; modulus <= 6; ++modulus) {
    for (const int64_t scale : {1, -1, 2, -3, 4}) {
      const std::string condition =
          fmt::format("(y + 2 + {} * r) % {} == {}", scale, modulus, modulus / 2);
      const Workload workload = thinned("sum(r: 7)", condition);
      Schedule s(workload, "sm_90");
      s.skip_terms(s.get_block(0), 1);
      EXPECT_TRUE(Meaning(workload).is_kept_by(s)) << condition;
      const BlockSite sum = site_of(s, s.get_block(0));
      EXPECT_EQ(sum->iterators[1].extent, ceil_div(7, modulus / std::gcd(scale, modulus)));
      EXPECT_TRUE(factors_of(*sum)) << s.ir();
    }
  }
}

TEST(SkipTerms, KeepsOtherConditionsAndServesRangesAndMaxima) {
  for (const Workload& workload :
       {thinned("sum(r: 7)", "W[r] < 1 and 1 == (y - r) % 3"),
        thinned("sum(r: R)", "(y - r) % 3 == 0"), thinned("sum(r: 7)", "y % 2 == 0"),
        thinned("amax(r: 7)", "(y - r) % 2 == 0", "-inf")}) {
    Schedule s(workload, "sm_90");
    s.skip_terms(s.get_block(0), 1);
    for (std::uint64_t seed = 0; seed < 6; ++seed)
      EXPECT_TRUE(Meaning(workload, seed).is_kept_by(s));
  }
}

TEST(SkipTerms, IsRefusedWhereTheOtherTermsCount) {
  for (const Workload& workload :
       {thinned("sum(r: 7)", "(y - r) % 2 == 0", "1"), thinned("amax(r: 7)", "(y - r) % 2 == 0"),
        thinned("sum(r: 7)", "(y - r) % 2 == 0 or y < 3")}) {
    Schedule s(workload, "sm_90");
    EXPECT_THAT([&] { s.skip_terms(s.get_block(0), 1); },
                ThrowsMessage<ScheduleError>(HasSubstr("no remainder of iterator r")));
    EXPECT_THAT([&] { s.skip_terms(s.get_block(0), 0); },
                ThrowsMessage<ScheduleError>(HasSubstr("no reducing iterator 0")));
  }
}

}  // namespace
}  // namespace tilewright::testing
