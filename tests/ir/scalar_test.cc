#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

namespace tilewright {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kI32Min = std::numeric_limits<std::int32_t>::min();
constexpr int64_t kI32Max = std::numeric_limits<std::int32_t>::max();

Scalar cast_to(DType type, Scalar value) { return apply(Op::kCast, type, std::array{value}); }

double computed(Op op, DType type, const std::vector<double>& values) {
  std::vector<Scalar> operands;
  operands.reserve(values.size());
  for (const double value : values) operands.push_back(Scalar::of(type, value));
  const bool compares = op >= Op::kLess && op <= Op::kNotEqual;
  return apply(op, compares ? DType::kBool : type, operands).as_double();
}

TEST(Scalar, KnownPatternsHaveTheirValues) {
  const std::vector<std::tuple<DType, std::uint64_t, double>> cases{
      {f16, 0x3C00, 1},       {f16, 0xC000, -2},        {f16, 0x7BFF, 65504},
      {f16, 0x0001, 0x1p-24}, {f16, 0x0400, 0x1p-14},   {f16, 0x7C00, kInf},
      {bf16, 0x3F80, 1},      {bf16, 0x4049, 3.140625}, {bf16, 0x0001, 0x1p-133},
      {bf16, 0xFF80, -kInf},  {e4m3, 0x38, 1},          {e4m3, 0x7E, 448},
      {e4m3, 0x78, 256},      {e4m3, 0x01, 0x1p-9},     {e5m2, 0x3C, 1},
      {e5m2, 0x7B, 57344},    {e5m2, 0x01, 0x1p-16},    {f32, 0x3FC00000, 1.5},
      {i8, 0x80, -128},       {u8, 0xFF, 255},          {i32, 0xFFFFFFFF, -1},
  };
  for (const auto& [type, bits, value] : cases) {
    EXPECT_EQ((Scalar{type, bits}.as_double()), value) << to_string(type) << ' ' << bits;
    EXPECT_EQ(Scalar::of(type, value).bits, bits) << to_string(type) << ' ' << value;
  }
  EXPECT_EQ((Scalar{e5m2, 0x7C}.as_double()), kInf);
  EXPECT_TRUE(std::isnan(Scalar{e4m3, 0x7F}.as_double()));
}

TEST(Scalar, EveryNarrowFloatRoundsToNearestAndTiesToEven) {
  for (const auto& [type, largest] :
       {std::pair<DType, std::uint64_t>{f16, 0x7BFF}, {bf16, 0x7F7F}, {e4m3, 0x7E}, {e5m2, 0x7B}}) {
    const std::uint64_t sign = std::uint64_t{1} << (8 * byte_size(type) - 1);
    for (std::uint64_t bits = 0; bits < largest; ++bits) {
      const double low = Scalar{type, bits}.as_double();
      const double middle = (low + Scalar{type, bits + 1}.as_double()) / 2;
      for (const auto& [value, nearest] : {std::pair{low, bits},
                                           {std::nextafter(middle, 0.0), bits},
                                           {middle, bits + bits % 2},
                                           {std::nextafter(middle, kInf), bits + 1}}) {
        ASSERT_EQ(Scalar::of(type, value).bits, nearest) << to_string(type) << ' ' << value;
        ASSERT_EQ(Scalar::of(type, -value).bits, nearest | sign) << to_string(type) << ' ' << value;
      }
    }
  }
}

TEST(Scalar, CastsOverflowOrSaturateByType) {
  const std::vector<std::tuple<DType, double, double>> cases{
      {f16, 65519, 65504},
      {f16, 65520, kInf},
      {f16, -1e9, -kInf},
      {bf16, 3.4e38, kInf},
      {e4m3, 465, 448},
      {e4m3, -kInf, -448},
      {e5m2, 1e9, 57344},
      {e5m2, kInf, 57344},
      {i8, 127.5, 127},
      {i8, -1000, -128},
      {i8, 2.5, 2},
      {i8, -3.5, -4},
      {u8, -1, 0},
      {u8, 300, 255},
      {i32, 3e9, kI32Max},
      {i32, -kInf, kI32Min},
      {i8, kNan, 0},
      {u8, kNan, 0},
      {i32, kNan, 0},
      {DType::kI64, kNan, 0},
      {DType::kBool, -0.0, 0},
      {DType::kBool, 1e-45, 1},
      {DType::kBool, kNan, 1},
  };
  for (const auto& [type, value, result] : cases) {
    EXPECT_EQ(cast_to(type, Scalar::of(f32, value)).as_double(), result)
        << to_string(type) << '(' << value << ')';
  }
  for (const DType type : {f16, bf16, e4m3, e5m2}) {
    EXPECT_TRUE(std::isnan(cast_to(type, Scalar::of(f32, kNan)).as_double())) << to_string(type);
  }
  EXPECT_EQ(cast_to(i8, Scalar::of_int(i32, 257)).as_int(), 127);
  EXPECT_EQ(cast_to(DType::kI64, Scalar::of(f32, kInf)).as_int(),
            std::numeric_limits<int64_t>::max());
}

TEST(Scalar, AnIntegerIsRoundedOnlyOnce) {
  // By way of f32, or of double, each would first become a tie and then round down.
  EXPECT_EQ(cast_to(bf16, Scalar::of_int(i32, (1 << 30) + (1 << 22) + 1)).as_double(),
            0x1p30 + 0x1p23);
  const int64_t large = (int64_t{1} << 62) + (int64_t{1} << 38) + 1;
  EXPECT_EQ(cast_to(f32, Scalar::of_int(DType::kI64, large)).as_double(), 0x1p62 + 0x1p39);
  EXPECT_EQ(cast_to(f32, Scalar::of_int(DType::kI64, -large)).as_double(), -0x1p62 - 0x1p39);
}

TEST(Scalar, OperationsHaveTheirExactResults) {
  const std::vector<std::tuple<Op, DType, std::vector<double>, double>> cases{
      {Op::kAdd, i32, {kI32Max, 1}, kI32Min},
      {Op::kSub, i32, {kI32Min, 1}, kI32Max},
      {Op::kMul, i32, {65537, 65537}, 131073},
      {Op::kNeg, i32, {kI32Min}, kI32Min},
      {Op::kAbs, i32, {kI32Min}, kI32Min},
      {Op::kAbs, i32, {-5}, 5},
      {Op::kMod, i32, {-7, 3}, 2},
      {Op::kMod, i32, {7, -3}, -2},
      {Op::kMod, i32, {7, 0}, 0},
      {Op::kMod, i32, {kI32Min, -1}, 0},
      {Op::kMin, i32, {-1, 1}, -1},
      {Op::kLess, i32, {-1, 1}, 1},
      {Op::kAdd, f32, {0x1p24, 1}, 0x1p24},
      {Op::kMod, f32, {-7.5, 2}, 0.5},
      {Op::kDiv, f32, {1, 0}, kInf},
      {Op::kRound, f32, {2.5}, 2},
      {Op::kRound, f32, {-3.5}, -4},
      {Op::kRoundTf32, f32, {1 + 0x1p-11}, 1},
      {Op::kRoundTf32, f32, {-1 - 0x3p-11}, -1 - 0x1p-9},
      {Op::kRoundTf32, f32, {2 - 0x1p-23}, 2},
      {Op::kRoundTf32, f32, {kInf}, kInf},
      {Op::kLessEqual, f32, {2, 2}, 1},
      {Op::kLessEqual, f32, {kNan, 2}, 0},
      {Op::kEqual, f32, {0.0, -0.0}, 1},
      {Op::kNotEqual, f32, {kNan, kNan}, 1},
      {Op::kAnd, DType::kBool, {1, 0}, 0},
      {Op::kOr, DType::kBool, {1, 0}, 1},
      {Op::kNot, DType::kBool, {0}, 1},
  };
  for (const auto& [op, type, operands, result] : cases) {
    EXPECT_EQ(computed(op, type, operands), result) << to_string(op) << " of " << operands[0];
  }
}

TEST(Scalar, ARemainderOfZeroHasTheSignOfItsDivisor) {
  for (const double dividend : {-2.0, 2.0, -0.0, 0.0}) {
    EXPECT_FALSE(std::signbit(computed(Op::kMod, f32, {dividend, 1}))) << dividend;
    EXPECT_TRUE(std::signbit(computed(Op::kMod, f32, {dividend, -1}))) << dividend;
  }
}

TEST(Scalar, MinAndMaxKeepNanAndOrderZeros) {
  for (const Op op : {Op::kMin, Op::kMax}) {
    EXPECT_TRUE(std::isnan(computed(op, f32, {kNan, 1})));
    EXPECT_TRUE(std::isnan(computed(op, f32, {1, kNan})));
    EXPECT_EQ(std::signbit(computed(op, f32, {0.0, -0.0})), op == Op::kMin);
    EXPECT_EQ(std::signbit(computed(op, f32, {-0.0, 0.0})), op == Op::kMin);
  }
}

TEST(Scalar, FunctionsAgreeWithTheirDefinitions) {
  const std::vector<std::tuple<Op, double, double>> cases{
      {Op::kExp, 1, 2.718281828},       {Op::kLog, 10, 2.302585093},
      {Op::kSqrt, 2, 1.414213562},      {Op::kRsqrt, 2, 0.7071067812},
      {Op::kTanh, 0.5, 0.4621171573},   {Op::kErf, 0.5, 0.5204998778},
      {Op::kGelu, 1, 0.8413447461},     {Op::kGelu, -6, -5.919525870e-9},
      {Op::kGeluTanh, 1, 0.8411919906}, {Op::kGeluTanh, -2, -0.04540230591},
      {Op::kSilu, -1, -0.2689414214},   {Op::kSigmoid, 2, 0.8807970780},
      {Op::kSigmoid, -1000, 0},         {Op::kSilu, 1000, 1000},
  };
  for (const auto& [op, x, result] : cases) {
    EXPECT_NEAR(computed(op, f32, {x}), result, 1e-7 * std::abs(result)) << to_string(op);
  }
}

}  // namespace
}  // namespace tilewright
