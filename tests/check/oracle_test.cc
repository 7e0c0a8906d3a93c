#include "search/check/oracle.h"

#include <gmock/gmock.h>

#include <numeric>

#include "search/check/cases.h"
#include "search/check/inputs.h"
#include "search/check/summation.h"
#include "tests/check/judging.h"
#include "tests/check/programs.h"

namespace tilewright::testing {
namespace {

Program program_in(std::string_view text) { return impl_of(parse(text)).program; }

double any_value(DType type, Random& random) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  const double value = random.chance(0.2)
                           ? random.pick(std::array{0.0, 1.0, 0.75, 1.25, 90.0, 0x1p31, 3e38, kInf})
                           : std::exp2((random.uniform() * 16) - 6);
  return Scalar::of(type, random.chance(0.5) ? value : -value).as_double();
}

TEST(Enclosures, HoldTheResultOfAnyOperandsWithin) {
  Random random(1);
  for (int round = 0; round < 200'000; ++round) {
    const auto op = static_cast<Op>(random.below(static_cast<int>(Op::kNotEqual) + 1));
    if (op == Op::kRoundTf32 || op == Op::kQuickExp2) continue;  // No program has them.
    const bool is_unary = op == Op::kNeg || op == Op::kAbs || is_unary_function(op) ||
                          is_encoding(op) || is_decoding(op);
    const bool takes_bits = op == Op::kShiftRight || op == Op::kBitAnd || is_decoding(op);
    const bool takes_either = op < Op::kDiv || op >= Op::kLess;
    const DType type = takes_bits || (takes_either && random.chance(0.3)) ? i32 : f32;
    std::array<Scalar, 2> values;
    std::array<Enclosure, 2> around;
    for (size_t i = 0; i < 2; ++i) {
      around.at(i) = Enclosure::of(any_value(type, random));
      values.at(i) = Scalar::of(type, around.at(i).low);
      while (random.chance(0.5))
        around.at(i) = hull(around.at(i), Enclosure::of(any_value(type, random)));
    }
    const DType coded = is_encoding(op) ? i32 : is_decoding(op) ? f32 : type;
    const DType result = op >= Op::kLess ? DType::kBool : coded;
    const Scalar exact = apply(op, result, std::span(values).first(is_unary ? 1 : 2));
    const Enclosure found = enclose(op, type, around[0], around[is_unary ? 0 : 1]);
    ASSERT_TRUE(found.contains(exact.as_double()))
        << to_string(op) << " of " << to_string(around[0]) << " and " << to_string(around[1])
        << " is " << to_string(found) << ", without " << exact.as_double();
    const DType narrow = random.pick(std::array{f16, bf16, e4m3, e5m2, i8, u8, i32, DType::kBool});
    ASSERT_TRUE(
        enclose_cast(narrow, found).contains(apply(Op::kCast, narrow, {&exact, 1}).as_double()))
        << to_string(narrow) << " of " << to_string(found);
  }
}

TEST(Enclosures, AllowTf32ToRoundAndNotToTruncate) {
  const Enclosure found = enclose_tf32(Enclosure::of(1 + 0x1.Cp-11));
  EXPECT_EQ(found.low, 1 + 0x1.Cp-11);
  EXPECT_EQ(found.high, 1 + 0x1p-10);
  const Enclosure tie = enclose_tf32(Enclosure::of(-1 - 0x1p-11));
  EXPECT_EQ(tie.low, -1 - 0x1p-10);
  EXPECT_EQ(tie.high, -1);
}

Enclosure total_of(std::span<const float> terms, Accumulators narrow = {.of_products = true}) {
  Summation sum;
  for (const float term : terms) sum.add(Enclosure::of(term), std::abs(term));
  return sum.total(narrow);
}

/// Adds in `lanes` interleaved runs, each step rounded to nearest or else toward zero.
float summed(std::span<const float> terms, size_t lanes, bool truncates) {
  std::vector<float> partial(lanes);
  for (size_t i = 0; i < terms.size(); ++i) {
    const double exact = static_cast<double>(partial[i % lanes]) + terms[i];
    const auto nearest = static_cast<float>(exact);
    partial[i % lanes] =
        truncates && std::abs(nearest) > std::abs(exact) ? std::nextafter(nearest, 0.0F) : nearest;
  }
  return std::accumulate(partial.begin(), partial.end(), 0.0F);
}

TEST(Summation, HoldsEveryOrderAndTruncation) {
  Random random(2);
  const std::vector<std::function<double(size_t, size_t)>> kinds{
      [&](size_t, size_t) { return random.uniform() - 0.5; },
      [&](size_t, size_t) { return random.uniform(); },
      [](size_t, size_t) { return 0.1; },
      [&](size_t i, size_t) { return i % 2 == 0 ? random.uniform() : -random.uniform(); },
      [&](size_t i, size_t n) { return i < n / 2 ? random.uniform() : -random.uniform(); },
      [&](size_t, size_t) { return std::tan(random.uniform() * 3.14); }};
  for (const size_t count : {2, 7, 65, 1000, 16384, 300'000}) {
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      std::vector<float> terms(count);
      for (size_t i = 0; i < count; ++i) terms[i] = static_cast<float>(kinds[kind](i, count));
      const Enclosure total = total_of(terms);
      for (const size_t lanes : {1, 2, 32}) {
        EXPECT_TRUE(total.contains(summed(terms, lanes, false))) << count << ", kind " << kind;
      }
      // Tensor cores, which truncate, take consecutive terms.
      EXPECT_TRUE(total.contains(summed(terms, 1, true))) << count << ", kind " << kind;
    }
  }
}

TEST(Summation, IsExactUntilAnAccumulatorCouldRound) {
  const std::vector<float> quarters(3000, 0.25F);
  EXPECT_TRUE(total_of(quarters).is_point());
  EXPECT_TRUE(total_of(quarters, {.fp8_terms = 128}).is_point());
  EXPECT_TRUE(total_of(std::span(quarters).first(2000), {.f16 = true}).is_point());
  // Added in order in f16, it stalls there.
  EXPECT_TRUE(total_of(quarters, {.f16 = true}).contains(512));
  EXPECT_FALSE(total_of(std::array{0x1p24F, 1.0F}).is_point());
}

TEST(Oracle, IsExactForAProductOfWholeNumbers) {
  for (const char* keys :
       {"k=32768 dtype=bf16 epilogue=scale,bias,residual,relu", "k=32768 dtype=i8",
        "k=4096 dtype=f32 allow=tf32", "k=4096 dtype=e4m3", "k=2048 allow=f16_sums"}) {
    CheckCase first =
        std::move(find_cases(program_in(std::string("matmul m=8 n=8 ") + keys), {}, 1)[0]);
    EXPECT_TRUE(std::ranges::all_of(first.allowed(0, first.samples(0)), &Enclosure::is_point))
        << keys;
    EXPECT_GT(first.evidence(0).telling, 0) << keys;
  }
}

TEST(Oracle, NeedsOneRowForAnElementOfAttention) {
  constexpr int64_t kTokens = 16384;
  constexpr int64_t kWidth = 128;
  const Program program = program_in(attention(32, kTokens, kWidth));
  std::vector<CheckCase> cases = find_cases(program, {}, 1);
  for (const CheckCase& each : cases) EXPECT_LT(each.work(), 2 * kTokens * kWidth);
  EXPECT_TRUE(std::ranges::any_of(
      cases, [](const CheckCase& each) { return each.evidence(0).telling > 0; }));
}

TEST(Oracle, VouchesForLongRowsMasksAndDeepPrograms) {
  const auto softmax = [](int64_t columns) {
    return fmt::format(
        "size N = {} input X: f32[2, N] let E: f32[i: 2, j: N] = exp(X[i, j])\n"
        "let Total: f32[i: 2] = sum(j: N) E[i, j] output Y: f32[i: 2, j: N] = E[i, j] / Total[i]",
        columns);
  };
  std::string deep = "input T0: f32[4]\n";
  for (int i = 1; i <= 100; ++i) {
    std::string value = fmt::format("T{}[i]", i - 1);
    for (int depth = 0; depth < 60; ++depth) value = "abs(" + value + ")";
    deep += fmt::format("{} T{}: f32[i: 4] = {}\n", i == 100 ? "output" : "let", i, value);
  }
  EXPECT_NO_THROW(find_cases(program_in(softmax(151936)), {}, 1));
  EXPECT_NO_THROW(find_cases(program_in("allow f16_sums " + softmax(64)), {}, 1));
  EXPECT_NO_THROW(
      find_cases(program_in("output Mask: f32[i: 8, j: 8] = select(j <= i, 0, -inf)"), {}, 1));
  const auto statements =
      std::make_shared<const Statements>(program_in(deep), std::span<const int64_t>());
  CheckCase one(statements, {Tensor::zeros(f32, {4})});
  EXPECT_TRUE(one.allowed(0, std::array{int64_t{3}})[0].is_zero());
}

TEST(Oracle, LetsRowsRepeatWhereOneOutputNeedsThemAll) {
  const auto loss = [](int64_t size) {
    return fmt::format(
        "size N = {} input X: f32[N, N] input W: f32[N, N]\n"
        "let P: f32[i: N, j: N] = sum(k: N) X[i, k] * W[j, k]\n"
        "let Top: f32[i: N] = amax(j: N) P[i, j] - j / 16\n"
        "output L: f32[] = sum(i: N) Top[i]",
        size);
  };
  // The columns do not repeat in Top, and the rows do.
  const auto statements =
      std::make_shared<const Statements>(program_in(loss(100)), std::span<const int64_t>());
  const InputSource source(*statements, 1, 13);
  const Patterns patterns = source.draw(source.exact_styles());
  Oracle oracle(statements, patterns);
  const BufferId output = statements->program().with_role(BufferRole::kOutput)[0];
  const Enclosure found = oracle.elements(output, std::array{int64_t{0}})[0].value;
  const std::vector<Tensor> wanted =
      evaluate(statements->program(), inputs_from(patterns, statements->program(), {}));
  EXPECT_TRUE(found.is_point());
  EXPECT_EQ(found.low, wanted[0].get(0).as_double());
  EXPECT_EQ(oracle.work(), (13 * 13 * 100) + (13 * 100) + 100 + 1);
}

TEST(CheckInputs, AreNeverZeroAtFirstAndDifferFromRowToRow) {
  // The second has rows as long as the pattern would otherwise be.
  for (const int64_t k : {1024, 65521}) {
    const int64_t rows = 200'000 / k;
    const Tensor a = exact_inputs(parse(fmt::format("matmul m={} n=1 k={} dtype=i8", rows, k)))[0];
    EXPECT_THAT(
        std::set(a.data.begin(), a.data.end()),
        ::testing::ElementsAre(std::byte{1}, std::byte{2}, std::byte{0xFE}, std::byte{0xFF}));
    std::set<std::vector<std::byte>> distinct;
    for (auto row = a.data.begin(); row != a.data.end(); row += k) distinct.emplace(row, row + k);
    EXPECT_EQ(std::ssize(distinct), rows);
  }
}

TEST(CheckOnHost, NamesTheFirstWrongElementAndCountsThem) {
  const Workload workload = parse("input X: f16[4, 5] output C: f16[i: 4, j: 5] = 0 * X[i, j]");
  const auto run = [](std::span<const Tensor>) {
    std::vector outputs{Tensor::zeros(f16, {4, 5})};
    outputs[0].set(7, Scalar::of(f16, 3));
    outputs[0].set(19, Scalar::of(f16, 1));
    return outputs;
  };
  EXPECT_THAT(check_on_host(workload, run, {}, 1),
              ::testing::Optional(
                  ::testing::MatchesRegex("C.1, 2. is 3 instead of -?0; wrong elements: 2")));
}

}  // namespace
}  // namespace tilewright::testing
