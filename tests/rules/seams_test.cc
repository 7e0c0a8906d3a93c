// Products whose operand is a concatenation: each box or vector comes from the tensor it lies in.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "ir/kernel_print.h"
#include "ir/tree.h"
#include "runtime/device.h"
#include "search/cost/analytical_model.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Widths = std::vector<int64_t>;

/// Declares a tensor as the parts NAME0, NAME1, ... In `shape`, `axes` and `element`, `{}` stands
/// for the extent or the index of the axis `along`.
std::string joined(std::string_view name, const Widths& widths, std::string_view along,
                   std::string_view shape, std::string_view axes, std::string_view element) {
  std::string text;
  std::string value;
  int64_t start = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    text +=
        fmt::format("input {}{}: f16[{}]\n", name, i, fmt::format(fmt::runtime(shape), widths[i]));
    const std::string index = fmt::format("{} - {}", along, start);
    const std::string part =
        fmt::format("pad({}{}[{}], 0)", name, i, fmt::format(fmt::runtime(element), index));
    start += widths[i];
    value +=
        i + 1 == widths.size() ? part : fmt::format("select({} < {}, {}, ", along, start, part);
  }
  return fmt::format("{}let {}: f16[{}] = {}{}\n", text, name,
                     fmt::format(fmt::runtime(axes), start), value,
                     std::string(widths.size() - 1, ')'));
}

int64_t total_of(const Widths& widths) { return std::reduce(widths.begin(), widths.end()); }

/// Linear layers of one input, side by side.
std::string side_by_side(std::string_view rows, const Widths& widths, int64_t k,
                         bool is_k_major = true) {
  return fmt::format("size M {}\nsize K = {}\nsize N = {}\ninput X: f16[M, K]\n", rows, k,
                     total_of(widths)) +
         (is_k_major ? joined("W", widths, "j", "{}, K", "j: {}, k: K", "{}, k")
                     : joined("W", widths, "j", "K, {}", "j: {}, k: K", "k, {}")) +
         joined("B", widths, "j", "{}", "j: {}", "{}") +
         "let P: f32[i: M, j: N] = sum(k: K) X[i, k] * W[j, k]\n"
         "output Y: f16[i: M, j: N] = P[i, j] + B[j]";
}

/// Their input's gradient, in which both operands are joined along K.
std::string end_to_end(std::string_view rows, const Widths& widths, int64_t n) {
  return fmt::format("size M {}\nsize N = {}\nsize K = {}\n", rows, n, total_of(widths)) +
         joined("X", widths, "k", "M, {}", "i: M, k: {}", "i, {}") +
         joined("W", widths, "k", "{}, N", "k: {}, j: N", "{}, j") +
         "output Y: f16[i: M, j: N] = sum(k: K) X[i, k] * W[k, j]";
}

std::string convolution_of(const Widths& channels) {
  return fmt::format("size C = {}\ninput W: f16[24, 2, 2, C]\n", total_of(channels)) +
         joined("X", channels, "c", "2, 5, 5, {}", "n: 2, y: 5, x: 5, c: {}", "n, y, x, {}") +
         "output Y: f16[n: 2, y: 5, x: 5, o: 24] = sum(r: 2, s: 2, c: C)\n"
         "  pad(X[n, y + r - 1, x + s - 1, c], 0) * W[o, r, s, c]";
}

struct JoinCase {
  std::string workload;
  std::map<std::string, std::string> choices;
  std::vector<int64_t> sizes;
  /// What every part is loaded by.
  const char* load = "tma_load<";
};

std::vector<JoinCase> join_cases() {
  return {
      {side_by_side("= 136", {64, 32, 40}, 72), {{"width", "96"}, {"cluster", "2x1"}}},
      {side_by_side("in 1..70", {64, 96, 8}, 72),
       {{"rows", "second"}, {"tiles", "balanced"}},
       {19}},
      {side_by_side("= 8", {128, 64, 32, 32}, 256),
       {{"rows", "second"}, {"split", "2"}, {"split_through", "cluster"}}},
      {side_by_side("= 70", {96, 32, 48}, 72, /*is_k_major=*/false), {{"width", "128"}}},
      {end_to_end("in 1..140", {96, 32, 40}, 48), {{"width", "48"}}, {133}},
      {convolution_of({64, 32}), {{"split", "1"}}, {}, "tma_load_im2col<"},
      {side_by_side("= 40", {32, 64, 8}, 136), {{"group", "mma"}}, {}, "cp_async<"},
      {end_to_end("= 40", {96, 32, 40}, 48), {{"group", "mma"}}, {}, "cp_async<"},
  };
}

Schedule scheduled(const JoinCase& each) {
  return derived(parse(each.workload), choosing(each.choices), with_processors(8));
}

TEST(Seams, AJoinedOperandIsLoadedInPlaceByOneKernel) {
  for (const JoinCase& each : join_cases()) {
    SCOPED_TRACE(each.workload);
    const Schedule schedule = scheduled(each);
    EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
    for (const BlockSite& block : blocks_of(state_of(schedule).program)) {
      if (block->name.ends_with("0_shared")) {
        EXPECT_NE(block.tile, nullptr) << block->name;
      }
    }
    EXPECT_THAT(schedule.ir(), HasSubstr(each.load));
    EXPECT_TRUE(is_right_in_simulator(schedule, each.sizes));
    EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule));
  }
}

TEST(SeamsGpu, AJoinedOperandIsLoadedInPlaceByOneKernel) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const JoinCase& each : join_cases()) {
    EXPECT_TRUE(is_right_on_device(scheduled(each), each.sizes));
  }
}

TEST(Seams, CutBoxesAndLeaveTheLastPartItsShortOne) {
  const kir::Plan plan = plan_of(scheduled(join_cases().front()));
  std::vector<std::string> boxes;
  for (const kir::TensorMap& map : plan.kernels.at(0).maps) {
    const std::string& name = map->memory->name;
    if (name[0] == 'W') boxes.push_back(fmt::format("{} {}", name, *map->box.at(0).as_int()));
  }
  EXPECT_THAT(boxes, ElementsAre("W0 16", "W1 16", "W2 8", "W2 16"));
  EXPECT_NO_THROW(fast_binary(plan));
}

TEST(Seams, ThatATileCrossesAreRefused) {
  Schedule schedule(parse(joined("X", {24, 40}, "i", "{}, 64", "i: {}, k: 64", "{}, k") +
                          "output Y: f16[i: 64, k: 64] = X[i, k]"),
                    "sm_90");
  const BlockRef copy = schedule.get_block(0);
  schedule.set_scope(copy, kResult, Scope::kShared);
  const TileRef tile =
      schedule.blockize(schedule.split(schedule.get_loops(copy)[0], {kRest, 16})[1]);
  EXPECT_THAT([&] { schedule.tensorize(tile, {"tma_load", {f16}, {16, 64}}); },
              ::testing::ThrowsMessage<ScheduleError>(HasSubstr("on both sides of i < 24")));
}

TEST(Seams, CostWhatThePlainProductDoes) {
  const auto seconds = [](const Widths& widths) {
    const Schedule schedule =
        derived(parse(side_by_side("= 1024", widths, 2048)), choosing({{"width", "256"}}));
    return estimate(state_of(schedule).program, hopper(), {}).seconds;
  };
  EXPECT_NEAR(seconds({2048, 512, 512}) / seconds({3072}), 1, 0.02);
}

TEST(Seams, AreTestedOutsideTheLoopsThatStayOnOneSide) {
  const Schedule schedule =
      derived(parse(side_by_side("= 1", {64, 32}, 512)), choosing({{"product", "direct"}}));
  EXPECT_THAT(
      lowered_after(state_of(schedule).program, hopper(), "unswitch_loops"),
      ::testing::AllOf(HasSubstr("one of"), Not(::testing::ContainsRegex("select[^\n]*W1"))));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

/// Seams fall on boxes, on vectors, or on neither.
Workload random_join(Random& random) {
  const int64_t unit = std::array{32, 32, 8, 3}.at(random.below(4));
  Widths widths(2 + random.below(3));
  for (int64_t& width : widths) width = unit * (1 + random.below(3));
  const std::string rows = fmt::format("= {}", std::array{1, 9, 72}.at(random.below(3)));
  const int64_t form = random.below(4);
  if (form == 0) return parse(end_to_end(rows, widths, 40));
  return parse(form == 1 ? convolution_of(widths) : side_by_side(rows, widths, 64, form == 2));
}

TEST(Seams, RandomSchedulesAreRight) {
  const Target cpu = *architecture("avx2");
  int built = 0;
  for (int seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const Workload workload = random_join(random);
    const Chooser chooser = [&](std::string_view name, std::span<const std::string> options) {
      if (name.starts_with("inline_")) return size_t{1};
      return name == "group" && seed % 3 == 1 ? 0 : at_random(random)(name, options);
    };
    try {
      const Schedule schedule =
          derived(workload, chooser, seed % 3 == 0 ? cpu : with_processors(4));
      EXPECT_TRUE(is_right_in_simulator(schedule)) << "seed " << seed;
      ++built;
    } catch (const ScheduleError& error) {
      RecordProperty(fmt::format("refused_{}", seed), error.what());
    }
  }
  EXPECT_GE(built, 22);
}

}  // namespace
}  // namespace tilewright::testing
