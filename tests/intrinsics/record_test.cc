// What the families refuse, and what their records promise.

#include <gmock/gmock.h>

#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"

namespace tilewright {
namespace {

auto is_refused_with(const std::string& text) {
  return ::testing::ThrowsMessage<ScheduleError>(::testing::HasSubstr(text));
}

TEST(IntrinsicRecord, ParametersThatTheHardwareLacksAreRefused) {
  const std::vector<IntrinsicName> names{
      {"wgmma", {f16, bf16}, {64}},
      {"wgmma", {i8, e4m3}, {64}},
      {"wgmma", {i8}, {40}},
      {"wgmma", {f16}, {264}},
      {"wgmma", {}, {64}},
      {"mma", {e4m3}, {8, 16}},
      {"mma", {f16}, {32, 16}},
      {"mma", {f16}, {8, 32}},
      {"mma", {f16}, {16}},
      {"ldmatrix_a", {f16}, {4}},
      {"ldmatrix_b", {f16}, {16}},
      {"ldmatrix_a", {DType::kI64}, {2}},
      {"wmma_mma", {bf16, f16}, {0, 0}},
      {"wmma_mma", {f16, f32}, {0, 2}},
      {"wmma_load_a", {f32}, {0}},
      {"wmma_store", {bf16}, {0}},
      {"wmma_fill", {i8}},
      {"dp4a", {f16}},
      {"dp4a", {}},
      {"cp_async", {f16}, {1}},
      {"cp_async", {f32}, {8}},
      {"tma_load_im2col", {f16}, {2048, 64}},
      {"tma_load_im2col", {f16}, {64}},
  };
  for (const IntrinsicName& name : names) {
    EXPECT_THAT([&] { find_intrinsic(name); }, is_refused_with("there is no " + to_string(name)));
  }
}

/// Checks a tile at `origin`, with these strides, as every operand.
void check_strided(const IntrinsicName& name, int64_t origin, const std::vector<int64_t>& strides,
                   int64_t swizzle) {
  const IntrinsicPtr intrinsic = find_intrinsic(name);
  TilePlacement tile{origin, {.swizzle = swizzle}};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    tile.layout.coordinates.push_back(Var::below("x", intrinsic->meaning.buffers[1]->shape[axis]));
    tile.layout.offset += tile.layout.coordinates.back() * strides[axis];
  }
  intrinsic->check(std::vector(intrinsic->operands.size(), tile));
}

TEST(IntrinsicRecord, TilesThatTheHardwareCannotReachAreRefused) {
  struct Case {
    IntrinsicName name;
    int64_t origin;
    std::vector<int64_t> strides;
    int64_t swizzle;
    std::string reason;
  };
  const std::vector<Case> cases{
      {{"wgmma", {i8}, {64}}, 0, {1, 64}, 64, "transposes only 16-bit"},
      {{"wgmma", {f32}, {64}}, 0, {64, 1}, 128, "rows of 128 bytes"},
      {{"wgmma", {e4m3}, {64}}, 8, {128, 1}, 128, "must start in the first row"},
      {{"ldmatrix_a", {i8}, {32}}, 0, {1, 16}, 0, "transposes only 16-bit"},
      {{"ldmatrix_a", {f16}, {16}}, 0, {20, 1}, 0, "aligned lines of 8"},
      {{"ldmatrix_b", {f32}, {8, 8}}, 2, {8, 1}, 0, "aligned lines of 4"},
      {{"stmatrix", {f16}, {16}}, 0, {32, 2}, 0, "aligned lines of 8"},
      {{"wmma_load_a", {f16}, {0}}, 0, {64, 1}, 128, "swizzled"},
      {{"wmma_load_a", {f16}, {0}}, 0, {1, 64}, 0, "not transposed"},
      {{"wmma_load_b", {f16}, {0}}, 0, {20, 1}, 0, "a multiple of 16 bytes apart"},
      {{"wmma_store", {f32}, {1}}, 4, {16, 1}, 0, "a multiple of 32 bytes"},
      {{"cp_async", {f16}, {8}}, 4, {1}, 0, "aligned as one"},
      {{"cp_async", {f16}, {8}}, 0, {2}, 0, "contiguous"},
      {{"tma_load_im2col", {f16}, {64, 32}}, 0, {32, 1}, 128, "rows of 64 bytes"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT([&] { check_strided(each.name, each.origin, each.strides, each.swizzle); },
                is_refused_with(each.reason))
        << to_string(each.name);
  }
}

TEST(IntrinsicRecord, LooserNumbersMustBeAllowed) {
  const IntrinsicPtr half_sums = find_intrinsic({"wmma_mma", {f16, f16}, {0, 0}});
  EXPECT_EQ(half_sums->missing_allowance({.tf32 = true}), "f16_sums");
  EXPECT_EQ(half_sums->missing_allowance({.f16_sums = true}), std::nullopt);
  for (const IntrinsicName& name : {IntrinsicName{"wgmma", {f32}, {8}}, {"mma", {f32}, {8, 8}}}) {
    EXPECT_EQ(find_intrinsic(name)->missing_allowance({}), "tf32");
    EXPECT_EQ(find_intrinsic(name)->missing_allowance({.tf32 = true}), std::nullopt);
  }
  EXPECT_EQ(find_intrinsic({"wgmma", {e4m3, e5m2}, {8}})->exact_terms, 128);
  EXPECT_EQ(find_intrinsic({"wgmma", {i8}, {8}})->exact_terms, 0);
}

TEST(IntrinsicRecord, AFamilyIsAddedOnce) {
  EXPECT_THAT([] { find_intrinsic({"alias", {i8}}); },
              is_refused_with("the families are cp_async, dp4a"));
  const auto make = [](const IntrinsicName& name) { return *find_intrinsic({"dp4a", name.types}); };
  add_intrinsic_family("alias", make);
  EXPECT_TRUE(has_intrinsic_family("alias"));
  EXPECT_EQ(find_intrinsic({"alias", {i8}})->operands.size(), 3);
  EXPECT_THROW(add_intrinsic_family("alias", make), InputError);
  EXPECT_THROW(add_intrinsic_family("wgmma", make), InputError);
}

TEST(IntrinsicRecord, OnlyHopperHasWgmmaAndItTakesEachPairBothWays) {
  for (const auto& [a, b] : kTensorCoreTypes) {
    const IntrinsicPtr swapped = find_intrinsic({"wgmma", {b, a}, {8}});
    EXPECT_TRUE(swapped->runs_on(*architecture("sm_90")));
    EXPECT_FALSE(swapped->runs_on(*architecture("sm_89")));
  }
}

}  // namespace
}  // namespace tilewright
