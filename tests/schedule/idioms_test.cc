// The sequences of steps that rules are built from. Each must apply, and give the intended form.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/contraction.h"
#include "tests/schedule/meaning.h"
#include "tests/schedule/programs.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

bool reads_elementwise(const Schedule& s, BlockRef consumer, BlockRef producer) {
  return elementwise_read(program_of(s), *site_of(s, consumer), site_of(s, producer)->target.buffer)
      .has_value();
}

TEST(Idiom, SplitKRunsTheEpilogueAfterTheLastSum) {
  Schedule s = unscheduled(kBiasedProduct);
  const BlockRef product = s.get_block(0);
  const BlockRef epilogue = s.get_block(1);
  s.reindex(product, 0, Scope::kShared);
  s.reindex(product, 1, Scope::kShared);
  s.pad(product, {4, 4, 8});
  const BlockRef total = s.rfactor(s.split(s.get_loops(product)[2], {2, kRest})[0]);
  s.reverse_compute_at(epilogue, s.get_loops(total)[1]);
  EXPECT_TRUE(factors_of(*site_of(s, product))) << "no term needs a guard";
  EXPECT_THAT(s.ir(), HasSubstr("global C_partial: f32[2, 8, 4]"));
  EXPECT_EQ(site_of(s, epilogue).nest, site_of(s, total).nest);
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, AnUnevenPartOfAReductionAddsTheIdentity) {
  Schedule s = unscheduled(kRowStatistics);
  s.rfactor(s.split(s.get_loops(s.get_block(0))[1], {kRest, 16})[1]);
  EXPECT_THAT(s.ir(), HasSubstr("where 16 * j0 + j1 < 10 else -inf"));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, PartialSumsArePromotedInTheirOwnLoop) {
  Schedule s = unscheduled(kBiasedProduct);
  const BlockRef product = s.get_block(0);
  const std::vector<LoopRef> loops = s.get_loops(product);
  const std::vector<LoopRef> k = s.split(loops[2], {2, 5});
  s.reorder({k[0], loops[1]});
  const BlockRef total = s.rfactor(k[0]);
  s.set_scope(product, kResult, Scope::kRegister);
  s.reverse_compute_at(total, k[0]);
  s.decompose_reduction(product, k[1]);
  s.decompose_reduction(total, k[0]);
  EXPECT_THAT(s.ir(), HasSubstr("  for k0 < 2\n    register C_partial"));
  EXPECT_THAT(s.ir(), Not(HasSubstr("from")));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, ARowIsReadOnceAndReducedAcrossThreads) {
  Schedule s = unscheduled(kRowStatistics);
  s.compute_inline(s.get_block(1));
  const std::vector<BlockRef> blocks{s.get_block(0), s.get_block(1), s.get_block(2)};
  const BlockRef copy = s.cache_read(blocks, 0, Scope::kRegister);
  const LoopRef row = s.get_loops(blocks[2])[0];
  for (const BlockRef block : {blocks[1], blocks[0], copy}) s.compute_at(block, row);
  for (const BlockRef reduction : {blocks[0], blocks[1]}) {
    const LoopRef lanes = s.split(s.get_loops(reduction).back(), {kRest, 4})[1];
    const BlockRef total = s.rfactor(lanes);
    s.bind(lanes, Unit::kThread);
    s.bind(s.get_loops(total).back(), Unit::kThread);
  }
  EXPECT_EQ(program_of(s).body.size(), 1);
  EXPECT_EQ(readers_of(program_of(s), BufferId{0}).size(), 1);
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, AConvolutionBecomesAMatmulWithAnElementwiseEpilogue) {
  for (const int64_t group : {1, 2, 4}) {
    Schedule s = unscheduled(kGroupedConvolution);
    const BlockRef product = s.get_block(0);
    const BlockRef epilogue = s.get_block(1);
    for (const BlockRef block : {product, epilogue}) s.split_iterator(block, 2, group);
    EXPECT_TRUE(reads_elementwise(s, epilogue, product)) << s.ir();
    s.transform_block_layout(product, {{}, {2}, {0, 1}, {3}, {4, 5}});
    s.transform_block_layout(epilogue, {{}, {2}, {0, 1}, {3}});
    EXPECT_TRUE(reads_elementwise(s, epilogue, product)) << s.ir();

    s.set_scope(product, kResult, Scope::kRegister);
    const BlockRef store = s.cache_write(epilogue, Scope::kShared);
    s.pad(product, {1, 1, 4, 4, 4});
    const LoopRef tile = s.get_loops(product)[1];
    s.reverse_compute_at(epilogue, tile);
    s.reverse_compute_at(store, tile);
    EXPECT_TRUE(keeps_its_meaning(s));
  }
}

TEST(Idiom, AScheduledReaderKeepsItsOperandsShape) {
  Schedule s = unscheduled(kBiasedProduct);
  s.bind(s.get_loops(s.get_block(1))[0], Unit::kGrid);
  s.transform_block_layout(s.get_block(0), {{0, 1}, {2}});
  EXPECT_THAT(s.ir(), HasSubstr("C[ij / 4, ij % 4] +="));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, PaddingLeavesTheCopiesToFragmentsPlain) {
  Schedule s = unscheduled(kBiasedProduct);
  const BlockRef product = s.get_block(0);
  std::vector<BlockRef> fragments;
  for (const int64_t factor : {0, 1}) {
    s.reindex(product, factor, Scope::kShared);
    fragments.push_back(s.cache_read(product, factor, Scope::kRegister));
  }
  s.pad(product, {16, 16, 16});
  for (const BlockRef copy : fragments) EXPECT_NE(site_of(s, copy)->value.as<Access>(), nullptr);
  EXPECT_TRUE(factors_of(*site_of(s, product)));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, PaddingRestoresAConditionThatTheOldExtentsImplied) {
  Schedule s = unscheduled(R"(
    input X: f32[2, 3]
    let T: f32[i: 1, k: 3] = pad(X[2 * i - 1, k - 1], 5)
    output Y: f32[i: 1, k: 3] = T[i, k])");
  const BlockRef padded = s.get_block(0);
  s.set_scope(padded, kResult, Scope::kRegister);
  s.pad(padded, {2, 1});
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, ACacheTakesThePaddingOfItsReaders) {
  Schedule s = unscheduled(kGroupedConvolution);
  s.cache_read(s.get_block(0), 0, Scope::kRegister);
  EXPECT_THAT(s.ir(), HasSubstr("register X_register: f16[1, 7, 4]"));
  EXPECT_THAT(s.ir(), HasSubstr("= X[n, a1 - 1, a2] where 0 < a1 else 0.0"));
  EXPECT_THAT(s.ir(), HasSubstr("f32(X_register[n, 2 * x + r, 2 * (o / 2) + c])"));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, TwoProductsShareTheirLoopsAndAnOperand) {
  Schedule s = unscheduled(kGatedProducts);
  const BlockRef gate = s.get_block(0);
  const BlockRef up = s.get_block(1);
  const BlockRef result = s.get_block(2);
  const BlockRef copy = s.cache_read({gate, up}, 0, Scope::kShared);
  std::vector<LoopRef> merged(3);
  for (size_t depth = 0; depth < merged.size(); ++depth) {
    merged[depth] = s.merge({s.get_loops(up)[depth], s.get_loops(gate)[depth]});
  }
  s.compute_at(copy, merged[2]);
  s.reverse_compute_at(result, merged[1]);
  EXPECT_EQ(site_of(s, gate).loops, site_of(s, up).loops);
  EXPECT_EQ(program_of(s).body.size(), 1);
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, AnOperandIsRepackedWithAlignedRows) {
  Schedule s = unscheduled(kBiasedProduct);
  const BlockRef copy = s.cache_read(s.get_block(0), 1, Scope::kGlobal);
  s.transform_block_layout(copy, {{1}, {0}});
  s.storage_align(copy, kResult, 4);
  EXPECT_THAT(s.ir(), HasSubstr("global B_global: f16[10, 4] strides [8, 1]"));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, AFactorIsConvertedOnItsWayIn) {
  Schedule s = unscheduled(kGatedProducts);
  const BlockRef up = s.get_block(1);
  s.convert_factor(up, 0, f16);
  s.reindex(up, 0, Scope::kShared);
  EXPECT_THAT(s.ir(), HasSubstr("X_shared[i, k] = f16(X[i, k])"));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(Idiom, NarrowSumsRoundAfterEachTerm) {
  Schedule s(parse(R"(
    allow f16_sums
    input A: f16[3000]
    let C: f32[] = sum(k: 3000) A[k] * A[k]
    output D: f32[] = C[])"),
             "sm_90");
  s.narrow_sums(s.get_block(0));
  const std::vector ones{tensor_of(f16, {3000}, std::vector(3000, 1.0))};
  EXPECT_EQ(numbers_in(evaluate(program_of(s), ones)[0])[0], 2048);
}

}  // namespace
}  // namespace tilewright::testing
