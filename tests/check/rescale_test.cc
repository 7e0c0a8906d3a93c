// The check under `allow rescale`, against attention as a kernel computes it: tile by tile, with a
// running maximum.

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "search/check/cases.h"
#include "tests/check/judging.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

enum class RollingFault : std::uint8_t {
  kNone,
  kLostTile,
  kWiderWindow,
  kSeesNextKey,
  kSumNotRepaired,
  kTotalNotRepaired,
  kNoMaximum,
  kScaledScores,
  kScaledResult,
};

struct RollingAttention {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;
  DType type = bf16;
  /// Each query sees so many keys, up to its own; or all, for zero.
  int64_t window = 0;
  int64_t tile = 32;
  RollingFault fault = RollingFault::kNone;

  Workload workload(std::string_view allow = "allow rescale") const {
    const std::string score = "Dot[i, j] * rsqrt(D)";
    return parse(fmt::format(
        R"({4} size Q = {0} size S = {1} size D = {2}
input Query: {3}[Q, D] input Key: {3}[S, D] input Value: {3}[S, D]
let Dot: f32[i: Q, j: S] = sum(d: D) Query[i, d] * Key[j, d]
let Score: f32[i: Q, j: S] = {5}
let Top: f32[i: Q] = amax(j: S) Score[i, j]
let E: f32[i: Q, j: S] = exp(Score[i, j] - Top[i])
let Total: f32[i: Q] = sum(j: S) E[i, j]
let P: {3}[i: Q, j: S] = E[i, j] / Total[i]
output Out: {3}[i: Q, d: D] = sum(j: S) P[i, j] * Value[j, d])",
        queries, keys, width, to_string(type), allow,
        window == 0 ? score
                    : fmt::format("select(j <= i + S - Q and i + S - Q - j < {}, {}, -inf)", window,
                                  score)));
  }

  bool sees(int64_t i, int64_t j) const {
    const int64_t distance = i + keys - queries - j;
    return window == 0 || (distance >= (fault == RollingFault::kSeesNextKey ? -1 : 0) &&
                           distance < window + (fault == RollingFault::kWiderWindow ? 1 : 0));
  }

  using Floats = std::vector<float>;

  Floats row(const std::array<Floats, 3>& inputs, int64_t i) const {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const auto& [query, key, value] = inputs;
    const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(width)) *
                        (fault == RollingFault::kScaledScores ? 1.05F : 1);
    const auto weight = [&](float score, float top) {
      const float power = score == -kInfinity ? 0 : std::exp2((score - top) * scale);
      return power < std::numeric_limits<float>::min() ? 0 : power;
    };
    float top = -kInfinity;
    float total = 0;
    Floats sums(width);
    for (int64_t first = 0; first < keys; first += tile) {
      if (fault == RollingFault::kLostTile && first == (keys / tile - 2) * tile) continue;
      Floats scores(std::min(tile, keys - first), -kInfinity);
      for (int64_t j = first; j < first + std::ssize(scores); ++j) {
        const float* from = &query[i * width];
        if (sees(i, j))
          scores[j - first] = std::inner_product(from, from + width, &key[j * width], 0.0F);
      }
      const float risen =
          fault == RollingFault::kNoMaximum ? 0 : std::max(top, std::ranges::max(scores));
      const float repair = weight(std::exchange(top, risen), risen);
      if (fault != RollingFault::kTotalNotRepaired) total *= repair;
      for (float& sum : sums) sum *= fault == RollingFault::kSumNotRepaired ? 1 : repair;
      for (int64_t j = first; j < first + std::ssize(scores); ++j) {
        const float exact = weight(scores[j - first], top);
        const auto rounded = static_cast<float>(Scalar::of(type, exact).as_double());
        total += exact;
        for (int64_t d = 0; d < width; ++d) sums[d] += rounded * value[(j * width) + d];
      }
    }
    for (float& sum : sums) sum *= (fault == RollingFault::kScaledResult ? 1.05F : 1) / total;
    return sums;
  }

  static std::array<Floats, 3> floats_of(std::span<const Tensor> inputs) {
    std::array<Floats, 3> all;
    for (size_t i = 0; i < all.size(); ++i) {
      for (int64_t at = 0; at < inputs[i].elements(); ++at)
        all.at(i).push_back(static_cast<float>(inputs[i].get(at).as_double()));
    }
    return all;
  }

  std::vector<Tensor> operator()(std::span<const Tensor> inputs) const {
    const std::array<Floats, 3> floats = floats_of(inputs);
    Tensor out = Tensor::zeros(type, {queries, width});
    for (int64_t i = 0; i < queries; ++i) {
      const Floats sums = row(floats, i);
      for (int64_t d = 0; d < width; ++d) out.set((i * width) + d, Scalar::of(type, sums[d]));
    }
    return {out};
  }

  RollingAttention with(RollingFault planted) const {
    RollingAttention faulty = *this;
    faulty.fault = planted;
    return faulty;
  }
};

constexpr std::array kRollingFaults{RollingFault::kLostTile,         RollingFault::kWiderWindow,
                                    RollingFault::kSeesNextKey,      RollingFault::kSumNotRepaired,
                                    RollingFault::kTotalNotRepaired, RollingFault::kNoMaximum,
                                    RollingFault::kScaledScores,     RollingFault::kScaledResult};

TEST(Rescale, AcceptsARunningMaximumAndThePlainProgram) {
  for (const RollingAttention& kernel :
       {RollingAttention{8, 197, 16}, RollingAttention{8, 197, 16, f16, 70},
        RollingAttention{4, 600, 8, f16, 0, 1}, RollingAttention{12, 9, 8, bf16, 4, 4},
        RollingAttention{6, 130, 24, f32}}) {
    const Workload workload = kernel.workload();
    SCOPED_TRACE(workload.text());
    EXPECT_EQ(check_on_host(workload, kernel, {}, 1), std::nullopt);
    EXPECT_EQ(check_on_host(workload, evaluated(workload), {}, 2), std::nullopt);
  }
}

TEST(Rescale, IsNeededForARunningMaximum) {
  const RollingAttention kernel{8, 197, 16};
  EXPECT_NE(check_on_host(kernel.workload(""), kernel, {}, 1), std::nullopt);
}

TEST(Rescale, StillRefusesWrongKernels) {
  const RollingAttention kernel{16, 200, 16, bf16, 150};
  HostChecker judge(kernel.workload(), {}, /*has_reference=*/false);
  for (const RollingFault fault : kRollingFaults) {
    EXPECT_NE(judge.refusal(kernel.with(fault)), std::nullopt) << static_cast<int>(fault);
  }
  EXPECT_EQ(judge.refusal(kernel), std::nullopt);
}

// No reference kernels run at such a length, so a fault that all candidates share meets only these.
TEST(Rescale, TheSamplesOfOneLongRowShowALostTileOrRepair) {
  const RollingAttention kernel{1, 16384, 32, bf16, 0, 128};
  const Workload workload = kernel.workload();
  const Program& program = impl_of(workload).program;
  std::vector faults{RollingFault::kLostTile, RollingFault::kSumNotRepaired,
                     RollingFault::kTotalNotRepaired, RollingFault::kScaledResult};
  for (CheckCase& each : find_cases(program, {}, 1)) {
    const auto inputs = RollingAttention::floats_of(inputs_from(each.patterns(), program, {}));
    const std::vector<int64_t>& samples = each.samples(0);
    const std::vector<Enclosure> allowed = each.allowed(0, samples);
    const auto is_refused = [&](RollingFault fault) {
      const std::vector<float> row = kernel.with(fault).row(inputs, 0);
      return !std::ranges::equal(samples, allowed, [&](int64_t d, const Enclosure& enclosure) {
        return enclosure.contains(Scalar::of(bf16, row[d]).as_double());
      });
    };
    EXPECT_FALSE(is_refused(RollingFault::kNone));
    std::erase_if(faults, is_refused);
  }
  EXPECT_EQ(faults, std::vector<RollingFault>());
}

TEST(Rescale, CostsAFewRowsAtAnyLength) {
  for (const Workload& workload :
       {read(in_source_tree("workloads/attention_causal.tw"), {{"Q", 16384}, {"S", 16384}}),
        read(in_source_tree("workloads/linear_logsumexp.tw"))}) {
    int64_t work = 0;
    for (const CheckCase& each : find_cases(impl_of(workload).program, {}, 1)) work += each.work();
    EXPECT_LT(work, 25'000'000) << workload.text();
    EXPECT_NO_THROW(plan_of(reference_schedule(workload, hopper())));
  }
}

TEST(Rescale, AcceptsAFactorAfterTheSumButNotAnother) {
  for (const std::string_view type : {"bf16", "f16", "f32"}) {
    const auto norm_linear = [&](std::string_view before, std::string_view after) {
      return parse(fmt::format(R"(allow rescale
input X: {0}[6, 96] input Gain: {0}[96] input W: {0}[10, 96]
let Squares: f32[i: 6] = sum(k: 96) X[i, k] * X[i, k]
let R: f32[i: 6] = rsqrt(Squares[i] / 96 + 0.00001)
let H: {0}[i: 6, k: 96] = X[i, k] * {1} * Gain[k]
let S: f32[i: 6, j: 10] = sum(k: 96) H[i, k] * W[j, k]
output Y: f32[i: 6, j: 10] = S[i, j] * {2})",
                               type, before, after));
    };
    const Workload workload = norm_linear("R[i]", "1");
    SCOPED_TRACE(type);
    EXPECT_EQ(check_on_host(workload, evaluated(workload), {}, 1), std::nullopt);
    // Without its factor, an f16 could overflow.
    EXPECT_EQ(check_on_host(workload, evaluated(norm_linear("1", "R[i]")), {}, 1).has_value(),
              type == "f16");
    EXPECT_NE(check_on_host(workload, evaluated(norm_linear("1", "R[i] * 1.05")), {}, 1),
              std::nullopt);
  }
}

}  // namespace
}  // namespace tilewright::testing
