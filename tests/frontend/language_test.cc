// What programs mean, and the loop nests that they become.

#include <cmath>
#include <limits>

#include "ir/print.h"
#include "ir/tree.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// An expression of one element each of H (f16 2048), Q (i8 100) and I (i32, the largest).
double value_of(const std::string& expression, const std::string& type = "f32") {
  const Workload workload = parse(
      fmt::format("size N = 7 input H: f16[] input Q: i8[] input I: i32[] output Y: {}[] = {}",
                  type, expression));
  return output_of(workload, {tensor_of(f16, {}, {2048}), tensor_of(i8, {}, {100}),
                              tensor_of(i32, {}, {2147483647})})[0];
}

std::vector<std::string> block_names(const std::string& text) {
  std::vector<std::string> names;
  for (const BlockSite& block : blocks_of(impl_of(parse(text)).program))
    names.push_back(block->name);
  return names;
}

TEST(Language, OperatorsBindAsInPython) {
  const std::vector<std::pair<std::string, double>> cases{
      {"1 + 2 * 3", 7},
      {"(1 + 2) * 3", 9},
      {"10 - 3 - 2", 5},
      {"8 / 4 / 2", 1},
      {"-7 % 3", 2},
      {"2 * -3", -6},
      {"1 + 1 == 2", 1},
      {"3 > 2", 1},
      {"2 >= 3", 0},
      {"2 <= 2", 1},
      {"2 != 2", 0},
      {"not 1 < 0", 1},
      {"1 or 1 and 0", 1},
      {"not 0 and 0", 0},
      {"010", 10},
      {"1.5e1 + .5 + 2.", 17.5},
      {"-inf", -kInfinity},
      {"select(N, 1, 2)", 1},
      {"min(N, 3)", 3},
      {"max(N, 3)", 7},
      {"abs(2 - N)", 5},
      {"round(2.5)", 2},
      {"sqrt(16)", 4},
      {"rsqrt(16)", 0.25},
      {"exp(0) + log(1) + tanh(0) + erf(0)", 1},
      {"relu(-N)", 0},
      {"floor(-N / 2)", -4},
      {"sin(0) + cos(0) + exp2(3) + expm1(0) + log1p(0)", 9},
      {"pow(-2, N)", -128},
      {"pow(0, -1)", kInfinity},
      {"pow(nan, 0) + pow(1, nan) + pow(-1, inf)", 3},
      {"expm1(1e-20) + log1p(1e-20)", 2e-20F},
      {"gelu(0) + gelu_tanh(0) + silu(0) + sigmoid(0)", 0.5},
  };
  for (const auto& [text, value] : cases) EXPECT_EQ(value_of(text), value) << text;
}

TEST(Language, ArithmeticIsI32OnIntegersAndOtherwiseF32) {
  EXPECT_EQ(value_of("Q[] * Q[]"), 10000);
  EXPECT_EQ(value_of("I[] + 1"), -0x1p31);
  EXPECT_EQ(value_of("I[] + 1.0"), 0x1p31);
  EXPECT_EQ(value_of("relu(I[]) - 1", "i32"), 2147483646);
  EXPECT_EQ(value_of("I[] > 2147483646"), 1);
  EXPECT_EQ(value_of("N / 2"), 3.5);
  EXPECT_EQ(value_of("H[] + 1 - H[]"), 1);
  EXPECT_EQ(value_of("f16(H[] + 1) - H[]"), 0);
  EXPECT_EQ(value_of("select(N < 0, Q[], 0.5)"), 0.5);
  EXPECT_EQ(value_of("select(N < 0, Q[], 1000)"), 1000);
  EXPECT_EQ(value_of("select(N < 0, H[], 2049)"), 2049);
}

TEST(Language, ReadsTheConstantsThatPythonPrints) {
  EXPECT_EQ(value_of("1e-05"), 1e-5F);
  EXPECT_EQ(value_of("-3.4028234663852886e+38"), -0x1.FFFFFEp127);
  EXPECT_EQ(value_of("1.401298464324817e-45"), 0x1p-149);
  EXPECT_EQ(value_of("max(-2147483648, -I[] - 1)", "i32"), -0x1p31);
  EXPECT_EQ(value_of("1 / -0.0"), -kInfinity);
  EXPECT_EQ(value_of("1 / select(N, -0.0, H[])"), -kInfinity);
  for (const char* text :
       {"nan", "inf - inf", "select(N, nan, H[])", "pow(-8, 1 / 3)", "sin(inf)"}) {
    EXPECT_THAT(value_of(text), IsNan()) << text;
  }
  EXPECT_EQ(value_of("(nan != nan) + 2 * (H[] != H[])"), 1);
}

TEST(Language, EachStatementRoundsOnceToItsType) {
  EXPECT_EQ(value_of("H[] + 1 + 1", "f16"), 2050);
  EXPECT_EQ(value_of("H[] * 32", "f16"), kInfinity);
  EXPECT_EQ(value_of("H[]", "e4m3"), 448);
  EXPECT_EQ(value_of("Q[] + Q[]", "i8"), 127);
  EXPECT_EQ(value_of("0 / 0", "i32"), 0);
  EXPECT_THAT(output_of(parse("let T: f16[] = 2049  output Y: f32[] = T[] + 1"), {}),
              ElementsAre(2049));
}

TEST(Language, ASumIsRoundedOnlyAtItsEnd) {
  EXPECT_EQ(value_of("sum(k: 4096) f16(1)", "f16"), 4096);
  EXPECT_EQ(value_of("sum(k: 32768) e4m3(1) * e4m3(1)"), 32768);
  EXPECT_EQ(value_of("sum(k: 4) select(k < 2, Q[], -Q[])", "i8"), 0);
  EXPECT_EQ(value_of("sum(k: 3, l: 2) (k + 10 * l)"), 36);
}

TEST(Language, NanSurvivesEveryChoiceOfTheLarger) {
  for (const char* text : {"relu(0 / 0)", "min(1, 0 / 0)", "max(0 / 0, 1)",
                           "amax(k: 3) (k - 1) / (k - 1)", "amin(k: 3) (k - 1) / (k - 1)"}) {
    EXPECT_THAT(value_of(text), IsNan()) << text;
  }
}

TEST(Language, AnEmptyReductionGivesItsIdentity) {
  EXPECT_EQ(value_of("sum(k: 0) H[]"), 0);
  EXPECT_EQ(value_of("amax(k: 0) H[]"), -kInfinity);
  EXPECT_EQ(value_of("amin(k: 0) Q[]", "i32"), 2147483647);
  const Workload ranged = parse("size K in 0..4  output Y: f32[] = amin(k: K) k + 5.0");
  EXPECT_THAT(output_of(ranged, {}, {0}), ElementsAre(kInfinity));
  EXPECT_THAT(output_of(ranged, {}, {3}), ElementsAre(5));
}

TEST(Language, IndicesDivideRoundingDown) {
  const Workload workload =
      parse("input X: f32[3]  output Y: f32[i: 6] = pad(X[(i - 1) / 2], -1) + 10 * X[(i - 1) % 3]");
  EXPECT_THAT(output_of(workload, {tensor_of(f32, {3}, {1, 2, 3})}),
              ElementsAre(29, 11, 21, 32, 12, 23));
}

TEST(Language, BoundsFollowADynamicSize) {
  const Workload workload = parse(R"(
      size M in 1..64
      input X: f32[M]
      output Y: f32[i: M / 2] = X[2 * i + 1] + X[M - 1 - i] + pad(X[i + 3], 100) + M)");
  EXPECT_THAT(output_of(workload, {tensor_of(f32, {4}, {1, 2, 4, 8})}, {4}), ElementsAre(22, 116));
  EXPECT_THAT(output_of(workload, {tensor_of(f32, {1}, {1})}, {1}), ElementsAre());
}

// Whatever the proof accepts must stay in bounds, and `pad` must guard whatever it does not.
TEST(Language, RandomReadsAreProvedOrGuardedRightly) {
  Random random(3);
  int proved = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const int64_t a = random.between(-2, 2);
    const int64_t b = random.between(-1, 1);
    const int64_t c = random.between(-2, 3);
    const int64_t d = random.between(1, 3);
    const int64_t wrap = random.chance(0.3) ? random.between(1, 5) : 0;
    const int64_t shrink = random.between(1, 3);
    const int64_t least = random.between(0, 2);
    const std::string head =
        fmt::format("size M in {}..9  input X: f32[M]  output Y: f32[i: M / {}] = ", least, shrink);
    const std::string read = fmt::format("X[({} * i + {} * M + {}) / {}{}]", a, b, c, d,
                                         wrap == 0 ? "" : fmt::format(" % {}", wrap));
    SCOPED_TRACE(head + read);
    const Workload padded = parse(head + "pad(" + read + ", -1)");
    bool leaves_bounds = false;
    for (int64_t m = least; m <= 9; ++m) {
      std::vector<double> positions;
      while (std::ssize(positions) < m) positions.push_back(static_cast<double>(positions.size()));
      std::vector<double> expected;
      for (int64_t i = 0; i < m / shrink; ++i) {
        int64_t at = floor_div(a * i + b * m + c, d);
        if (wrap != 0) at = floor_mod(at, wrap);
        expected.push_back(at >= 0 && at < m ? positions[at] : -1);
        leaves_bounds = leaves_bounds || expected.back() < 0;
      }
      ASSERT_EQ(output_of(padded, {tensor_of(f32, {m}, positions)}, {m}), expected) << "M = " << m;
    }
    try {
      parse(head + read);
      ASSERT_FALSE(leaves_bounds);
      ++proved;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("out of bounds"));
    }
  }
  EXPECT_GT(proved, 100);
}

TEST(Language, NoWordIsReserved) {
  const Workload workload = parse(R"(
      size size = 2
      size not = 3
      input sum: f32[size]
      input input: f32[]
      let relu: f32[in: size] = relu(sum[in]) + not
      output output: f32[] = sum(inf: size)   # over two lines
          relu[inf] * input[])");
  EXPECT_THAT(output_of(workload, {tensor_of(f32, {2}, {-1, 4}), tensor_of(f32, {}, {2})}),
              ElementsAre(20));
}

TEST(Language, ArgumentsKeepTheirDeclaredOrder) {
  const Workload workload = parse(R"(
      size N in 1..8  size Fixed in 3..3  size M in 1..8
      input Unused: i8[M]
      output First: f32[i: N] = i
      input X: f32[]
      output Second: f32[i: N] = First[i] + X[] * Fixed
      allow atomics, tf32)");
  const Program& program = impl_of(workload).program;
  const std::vector<Tensor> outputs = evaluate(
      program, std::vector{Tensor::zeros(i8, {5}), tensor_of(f32, {}, {2})}, {{int64_t{2}, 5}});
  EXPECT_THAT(numbers_in(outputs.at(0)), ElementsAre(0, 1));
  EXPECT_THAT(numbers_in(outputs.at(1)), ElementsAre(6, 7));
  EXPECT_EQ(program.allow, (Allowances{.tf32 = true, .atomics = true}));
}

TEST(LoopNests, AReductionAccumulatesInAWideTemporary) {
  const std::string x = "input X: f16[4] ";
  const std::string copy = " output Y: f32[] = S[]";
  EXPECT_THAT(block_names(x + "let S: f32[] = sum(k: 4) X[k]" + copy), ElementsAre("S", "Y"));
  EXPECT_THAT(block_names(x + "let S: f16[] = sum(k: 4) X[k]" + copy),
              ElementsAre("S_sum", "S", "Y"));
  EXPECT_THAT(block_names(x + "output Y: f32[] = amax(k: 4) X[k]"), ElementsAre("Y_amax", "Y"));
  EXPECT_THAT(block_names(x + "output Y: f32[] = sum(k: 4) X[k]  output Y_sum: f32[] = 1"),
              ElementsAre("Y_sum_", "Y", "Y_sum"));
}

TEST(LoopNests, WhatNoOutputNeedsIsLeftOut) {
  EXPECT_THAT(block_names("let A: f32[] = 1  let B: f32[] = A[]  let C: f32[] = 2 "
                          "output Y: f32[] = C[]"),
              ElementsAre("C", "Y"));
}

TEST(LoopNests, UnitExtentsKeepTheirLoopsAndIndices) {
  EXPECT_EQ(to_string(impl_of(parse("matmul m=1 n=1 k=1 dtype=u8,i8 layout=nt")).program),
            R"(input A: u8[1, 1]
input B: i8[1, 1]
output C: i32[1, 1]
global Sum: i32[1, 1]
for i < 1
  for j < 1
    for k < 1
      Sum: Sum[i, j] += i32(A[i, k]) * i32(B[j, k])  from 0
for i < 1
  for j < 1
    C: C[i, j] = Sum[i, j]
)");
}

}  // namespace
}  // namespace tilewright
