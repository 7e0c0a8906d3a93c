// `bits`, the coded types and `constant`, as the language has them.

#include <cmath>

#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

std::vector<double> converted_to(const char* type, const std::vector<double>& values) {
  const auto count = std::ssize(values);
  const Workload workload =
      parse(fmt::format("input X: f32[{0}]  output Y: f32[i: {0}] = {1}(X[i])", count, type));
  return output_of(workload, {tensor_of(f32, {count}, values)});
}

TEST(Codes, AreReadFromEachHalfOfAByte) {
  const Tensor bytes = tensor_of(u8, {8}, {0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE});
  const auto values_as = [&](const char* type) {
    return output_of(parse(fmt::format("input X: {}[16]  output Y: f32[i: 16] = X[i]", type)),
                     {bytes});
  };
  EXPECT_THAT(values_as("u4"), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
  EXPECT_THAT(values_as("i4"), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
  EXPECT_THAT(values_as("e2m1"),
              ElementsAre(0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6));
}

TEST(Codes, OfE8M0ArePowersOfTwo) {
  EXPECT_THAT(output_of(parse("input X: e8m0[4]  output Y: f32[i: 4] = X[i]"),
                        {tensor_of(u8, {4}, {0, 127, 254, 255})}),
              ElementsAre(0x1p-127, 1, 0x1p127, testing::IsNan()));
}

TEST(Codes, RoundToNearestEvenAndSaturate) {
  EXPECT_THAT(converted_to("u4", {-1, 0.5, 1.5, 15.5, NAN}), ElementsAre(0, 0, 2, 15, 0));
  EXPECT_THAT(converted_to("i4", {-9, -2.5, 7.5, INFINITY}), ElementsAre(-8, -2, 7, 7));
  EXPECT_THAT(converted_to("e2m1", {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, -5, 1e9, NAN}),
              ElementsAre(0, 1, 1, 2, 2, 4, -4, 6, 0));
  EXPECT_THAT(converted_to("e8m0", {-1, 1.4, 1.5, 3, INFINITY, NAN}),
              ElementsAre(0x1p-127, 1, 2, 2, 0x1p127, testing::IsNan()));
}

TEST(Codes, ArePackedInAnOutputThatLaterStatementsCanRead) {
  const Program program = impl_of(parse(R"(
    output Q: i4[i: 4] = i - 2
    output Y: f32[i: 4] = Q[3 - i])"))
                              .program;
  const std::vector<Tensor> outputs = evaluate(program, {}, {});
  EXPECT_THAT(numbers_in(outputs[0]), ElementsAre(0xFE, 0x10));
  EXPECT_THAT(numbers_in(outputs[1]), ElementsAre(1, 0, -1, -2));
}

TEST(Bits, AreUnsignedAndMayMoveWithAnIterator) {
  EXPECT_THAT(output_of(parse("input X: i32[]  output Y: i32[i: 4] = bits(X[], 8 * i, 8)"),
                        {tensor_of(i32, {}, {-0x01020304})}),
              ElementsAre(0xFC, 0xFC, 0xFD, 0xFE));
}

TEST(Codes, ThatCannotBeStoredOrTakenApartAreRefused) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"input X: u4[4, 3]", "its last extent must be even"},
           {"input X: e2m1[]", "its last extent must be even"},
           {"input X: i4[4, 2] strides [3, 1]", "the others even"},
           {"size M in 1..4  constant W: f32[M]", "its shape cannot have a range"},
           {"input X: f32[]  output Z: i32[] = bits(X[], 0, 4)",
            "bits takes an i8, a u8 or an i32"},
           {"input X: u8[]  output Z: i32[i: 3] = bits(X[], 4 * i, 4)", "within the 8 of its u8"},
           {"input X: i32[]  output Z: i32[] = bits(X[], 0, 32)", "1 to 31 bits"}}) {
    EXPECT_THAT([&] { parse(text + "\noutput Y: f32[] = 1"); }, rejected_with(cause)) << text;
  }
}

TEST(Codes, AndConstantsArePartOfAWorkloadsIdentity) {
  const auto key_with = [](const std::string& declaration) {
    return key_of(declaration + "  output Y: f32[] = 1");
  };
  EXPECT_NE(key_with("input X: u8[2]"), key_with("constant X: u8[2]"));
  EXPECT_NE(key_with("input X: u8[2]"), key_with("input X: u4[4]"));
}

}  // namespace
}  // namespace tilewright
