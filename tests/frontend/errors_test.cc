// Each fault in a program's text is reported with its place and its cause.

#include <algorithm>

#include "frontend/program_text.h"
#include "frontend/text_file.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

/// A statement in which `@` marks the place of the fault, and what the message says of it.
using Fault = std::pair<std::string, std::string>;

void expect_reports(const std::vector<Fault>& faults) {
  for (auto [statement, cause] : faults) {
    const size_t mark = statement.find('@');
    const std::string text = "size M in 1..8\ninput X: f16[M, 4]\n" + statement.erase(mark, 1);
    EXPECT_THAT([&] { parse(text); },
                testing::AllOf(rejected_with(fmt::format("line 3, column {}: ", mark + 1)),
                               rejected_with(cause)))
        << statement;
  }
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(ProgramErrors, ShowTheLineWithAMark) {
  EXPECT_THAT([] { parse("size N = 4\n\noutput Y: f32[i: N] = Z[i]  # no Z\n"); },
              rejected_with("line 3, column 23: there is no tensor named Z so far\n"
                            "    output Y: f32[i: N] = Z[i]  # no Z\n"
                            "                          ^"));
  EXPECT_THAT([] { parse("input X: f16[4]"); }, rejected_with("the program has no output"));
  EXPECT_THAT([] { parse(" # nothing\n"); }, rejected_with("the workload is empty"));
}

TEST(ProgramErrors, OfSyntax) {
  expect_reports({
      {"@ouput Y: f32[] = 1",
       "expected size, input, constant, let, output or allow, but found 'ouput'"},
      {"size @4", "expected a size's name"},
      {"size N @4", "expected '=' or 'in'"},
      {"size N = 1@..4", "a range is declared as 'size N in LOW..HIGH'"},
      {"size N in 4@", "expected '..', but the program ends"},
      {"size N = @0x10", "'0x10' is not a decimal number"},
      {"input Z @f16[4]", "expected ':'"},
      {"input Z: @half[4]", "expected a type"},
      {"input Z: f16[4 @4]", "expected ',' or ']'"},
      {"output Y: f32[@M] = 1", "expected an iterator and its extent"},
      {"output Y: f32[] @1", "expected '='"},
      {"output Y: f32[] = (1 + 2@", "expected ')'"},
      {"output Y: f32[] = 1 + @* 2", "expected an expression, but found '*'"},
      {"output Y: f32[] = 2 @^ 3", "unexpected character '^'"},
      {"output Y: f32[] = 2 @× 3", "unexpected character '×'"},
      {"output Y: f32[] = 1 < 2 @< 3", "comparisons do not chain"},
      {"output Y: f32[] = 2 * @sum(k: 4) k", "give this sum a let of its own"},
      {"allow tf32, @speed", "unknown allowance 'speed'"},
  });
}

TEST(ProgramErrors, OfNames) {
  expect_reports({
      {"size @M = 2", "M is already the name of a size or an iterator"},
      {"input @X: f32[]", "X is already the name of a tensor"},
      {"output Y: f32[i: 2, @i: 2] = 1", "i is already the name"},
      {"output Y: f32[i: 2] = sum(@i: 2) 1", "i is already the name"},
      {"input Z: f32[@N]", "there is no size named N"},
      {"output Y: f32[i: 2] = sum(k: @i) 1", "there is no size named i"},
      {"output Y: f32[i: M] = X[i, @j]", "there is no size or iterator named j"},
      {"output Y: f32[i: 2] = @j", "there is no size or iterator named j"},
      {"output Y: f32[] = @Y[]", "there is no tensor named Y so far"},
      {"output Y: f32[] = @X", "X is a tensor, so it needs brackets"},
      {"output Y: f32[] = @tan(1)", "there is no function named tan"},
  });
}

TEST(ProgramErrors, OfSizesAndStrides) {
  expect_reports({
      {"size N = @-1", "the size N cannot be negative"},
      {"size @N in 4..2", "the range 4..2 of N is empty"},
      {"size N in @M..9", "a range's start must be a constant"},
      {"size N = @2147483648", "too large"},
      {"size N = @99999999999999999999", "overflows 64 bits"},
      {"size N = 1099511627776 @* 1099511627776", "too large"},
      {"input Z: f32[M @- 2]", "an extent cannot be negative"},
      {"input Z: f32[@1.5]", "is made of integers"},
      {"input Z: f32[M @* M]", "only be multiplied by a constant"},
      {"input Z: f32[M @/ 0]", "only be divided by a positive constant"},
      {"input @Z: f32[2000000, 2000000]", "Z is too large"},
      {"input @Z: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "Z has 9 axes, but the limit is 8"},
      {"output @Y: f32[i: 2000000000] = sum(k: 2000000000) 1", "iterations"},
      {"input @Z: f32[2, 4] strides [1]", "needs a stride for each of its 2 axes"},
      {"input @Z: f32[2, 4] strides [3, 1]", "the stride of axis 0 is 3, but must be at least 4"},
      {"input Z: f32[2, M] strides [@M, 1]", "a stride must be a constant"},
      {"input @Z: f32[4] strides [1000000000000]", "spans at most"},
      {"let @T: f32[i: 2] strides [2] = 1", "a let has no strides"},
  });
}

TEST(ProgramErrors, OfValues) {
  expect_reports({
      {"output Y: f32[i: M] = @X[i]", "X takes 2 indices, not 1"},
      {"output Y: f32[i: M] = @X[i - 1, 0]", "out of bounds: on axis 0, i - 1 can be negative"},
      {"output Y: f32[i: 8] = @X[i, 0]", "out of bounds: on axis 0, i can reach the extent M"},
      {"output Y: f32[i: 5] = select(i < 4, @X[0, i], 0)", "write pad(X[...], value)"},
      {"output Y: f32[] = X[0, @X[0, 0]]", "an index takes only integers, and X is f16"},
      {"output Y: f32[] = X[0, @exp(0)]", "is made of integers"},
      {"output Y: f32[] = @pad(1, 0)", "pad takes an element of a tensor first"},
      {"output Y: f32[] = @max(1)", "max takes 2 arguments, not 1"},
      {"output Y: f32[] = @f16(1, 2)", "f16 takes 1 argument, not 2"},
      {"output Y: f32[] = @1e39", "outside the range of f32"},
      {"output Y: f32[] = 3000000000 @+ 1", "'+' cannot take an i64"},
      {"output Y: f32[] = @sum() 1", "a reduction needs an iterator"},
      {"output Y: f32[] = sum(k: 4) X[0, k] @+ 1", "give the sum a let of its own"},
  });
}

TEST(ProgramErrors, OfSheerSizeNeverOverflowTheStack) {
  const std::string head = "output Y: f32[] = ";
  for (const std::string& value :
       {repeated("(", 100000), repeated("-", 100000) + "1", repeated("1 + ", 100000) + "1"}) {
    EXPECT_THAT([&] { parse(head + value); }, rejected_with("nested at most 128 deep"));
  }
  EXPECT_THAT([] { parse(repeated("allow tf32\n", 1025)); },
              rejected_with("line 1025, column 1: a program has at most 1024 statements"));
  EXPECT_THAT([&] { parse(head + repeated(" ", 1 << 20) + "1"); }, rejected_with("bytes"));
}

TEST(ProgramErrors, OfSheerSizeComeBeforeTheWorkThatTheyWouldTake) {
  std::string doubling = "size S0 in 1..1000\n";
  std::string lets;
  for (int i = 0; i <= 256; ++i) {
    doubling += fmt::format("size S{1} = (3 * S{0} + 1) / 7 + (5 * S{0} + 2) / 11\n", i, i + 1);
    lets += fmt::format("let T{}: f32[] = 1\n", i);
  }
  EXPECT_THAT([&] { parse(doubling); }, rejected_with("an index or extent has at most 64 terms"));
  EXPECT_THAT([&] { parse(lets); }, rejected_with("line 257, column 1: a program has at most 256"));
  EXPECT_THAT([] { parse("output Y: f32[] = max(" + repeated("1, ", 20000) + "1)"); },
              rejected_with("at most 16384 numbers, names and operations"));
}

TEST(ProgramErrors, ADamagedProgramIsWellFormedOrRejectedWithAPlace) {
  Random random(4);
  int rejected = 0;
  for (const char* name : {"classifier.tw", "conv_transposed.tw", "gemm.tw", "max_pool.tw"}) {
    const std::string whole = read_bytes(kSamples / name);
    for (int trial = 0; trial < 500; ++trial) {
      std::string text = whole;
      const auto anywhere = [&] { return random.below(std::ssize(whole)); };
      const std::string piece = whole.substr(anywhere(), random.below(4));
      const int64_t at = anywhere();
      text.replace(at, random.chance(0.1) ? whole.size() : random.below(4), piece);
      try {
        verify(impl_of(parse_program(text)).program);
      } catch (const InputError& error) {
        ASSERT_THAT(error.what(), testing::StartsWith("line ")) << text;
        ++rejected;
      }
    }
  }
  EXPECT_GT(rejected, 500);
}

}  // namespace
}  // namespace tilewright
