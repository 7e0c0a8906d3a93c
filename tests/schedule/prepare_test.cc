// extract, pack_bits and prepare, against the evaluator.

#include <gmock/gmock.h>

#include "analysis/constants.h"
#include "tests/schedule/meaning.h"
#include "tests/schedule/programs.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;

auto refused_for(const char* cause) {
  return ::testing::ThrowsMessage<ScheduleError>(HasSubstr(cause));
}

TEST(Extract, KeepsTheResultForEveryPart) {
  const Workload workload = parse(kCodedWeights);
  const Meaning meaning(workload);
  const Schedule start(workload, "sm_90");
  const auto parts = std::ssize(parts_of(blocks_of(program_of(start)).front()->value));
  for (int64_t part = 0; part < parts; ++part) {
    Schedule s = start;
    s.extract(s.get_block(0), part);
    EXPECT_TRUE(meaning.is_kept_by(s)) << part;
  }
  Schedule s = start;
  EXPECT_THAT([&] { s.extract(s.get_block(0), parts); }, refused_for("has no part"));
}

TEST(Extract, StoresEachValueOnceAndASmallIntegerInAByte) {
  Schedule s(parse(kCodedWeights), "sm_90");
  const std::vector<Expr> parts = parts_of(site_of(s, s.get_block(0))->value);
  s.extract(s.get_block(0), std::ssize(parts) - 1);
  s.extract(s.get_block(1), 2);
  EXPECT_THAT(s.ir(), HasSubstr("S_part: f32[3]"));
  EXPECT_THAT(s.ir(), HasSubstr("C_part: i8[2, 20]"));
}

TEST(PackBits, PutsARowInAWord) {
  const Workload workload = parse(kCodedWeights);
  for (const int64_t count : {2, 4}) {
    Schedule s(workload, "sm_90");
    const BlockRef codes = s.extract(s.get_block(0), 2);
    s.split_iterator(codes, 1, count);
    s.pack_bits(codes);
    EXPECT_THAT(s.ir(), HasSubstr(fmt::format("C_part: i32[2, {}]", 20 / count)));
    EXPECT_TRUE(Meaning(workload).is_kept_by(s));
  }
}

TEST(PackBits, IsRefusedWhereTheValuesMayNotFit) {
  Schedule s(parse(kCodedWeights), "sm_90");
  EXPECT_THAT([&] { s.pack_bits(s.get_block(0)); }, refused_for("of integers"));
  const BlockRef codes = s.extract(s.get_block(0), 2);
  EXPECT_THAT([&] { s.pack_bits(codes); }, refused_for("do not fill one word"));
  s.pad(codes, {1, 16});
  s.split_iterator(codes, 1, 16);
  EXPECT_THAT([&] { s.pack_bits(codes); }, refused_for("do not fill one word"));
}

TEST(Prepare, TakesOnlyWhatFollowsFromConstants) {
  Schedule s(parse(kCodedWeights), "avx2");
  EXPECT_THAT([&] { s.prepare(s.get_block(1)); }, refused_for("more than constants"));
  s.prepare(s.get_block(0));
  EXPECT_TRUE(prepares(program_of(s), 0));
  EXPECT_FALSE(prepares(program_of(s), 1));
}

}  // namespace
}  // namespace tilewright::testing
