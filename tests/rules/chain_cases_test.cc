// Chains on inputs that a running maximum, a skipped tile or a one-pass variance could get wrong.
// Each must give what the unscheduled program gives, NaN included, under several schedules.

#include <gtest/gtest.h>

#include <cmath>

#include "runtime/device.h"
#include "simulate/simulate.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct ChainCase {
  std::string name;
  Workload workload;
  /// Of the given types and shapes, with values from -1 to 1 in steps of an eighth.
  std::vector<Tensor> inputs;
  /// Those that the result is computed from, where a NaN need not show. Else empty.
  std::vector<Tensor> cleaned;

  ChainCase(std::string title, Workload program)
      : name(std::move(title)), workload(std::move(program)) {
    Random random(1);
    const Program& unscheduled = impl_of(workload).program;
    for (const BufferId id : unscheduled.with_role(BufferRole::kInput)) {
      inputs.push_back(Tensor::zeros(unscheduled.buffer(id).type, shape_of(unscheduled, id, {})));
      set(inputs.size() - 1,
          [&](int64_t, int64_t, double) { return static_cast<double>(random.between(-8, 8)) / 8; });
    }
  }

  /// `value` takes an element's row and column, as of a matrix, and what it holds.
  ChainCase& set(size_t input, const std::function<double(int64_t, int64_t, double)>& value) {
    Tensor& tensor = inputs.at(input);
    const int64_t columns = tensor.shape.back();
    for (int64_t at = 0; at < tensor.elements(); ++at) {
      const double old = tensor.get(at).as_double();
      tensor.set(at, Scalar::of(tensor.type, value(at / columns, at % columns, old)));
    }
    return *this;
  }

  /// Each query's score for a key gains `gain(key)`, before it is scaled.
  ChainCase& raise_scores(const std::function<double(int64_t)>& gain) {
    set(0, [](int64_t, int64_t column, double old) { return column == 0 ? 8 : old; });
    return set(1, [&](int64_t key, int64_t column, double old) {
      return column == 0 ? gain(key) / 8 : old;
    });
  }

  ChainCase& spoil_rows(size_t input, int64_t first, int64_t end) {
    return set(input, [=](int64_t row, int64_t, double old) {
      return row >= first && row < end ? kNotANumber : old;
    });
  }
};

Workload chain_sample(const std::string& name, const NamedSizes& sizes) {
  return read(in_source_tree("workloads/" + name + ".tw"), sizes);
}

/// With one head.
ChainCase attention_case(std::string name, const std::string& variant, int64_t queries,
                         int64_t keys, int64_t width = 16) {
  NamedSizes sizes{{"B", 1}, {"H", 1}, {"Q", queries}, {"S", keys}, {"D", width}};
  if (variant == "_window") sizes.emplace("Window", 20);
  return {std::move(name), chain_sample("attention" + variant, sizes)};
}

/// `attention_causal.tw` with another mask, and perhaps PyTorch's zero for a row that it hides.
ChainCase masked_case(std::string name, const std::string& mask, bool gives_zero = false) {
  std::string text = attention_case("", "_causal", 70, 300).workload.text();
  const auto replace = [&](std::string_view old, const std::string& with) {
    text.replace(text.find(old), old.size(), with);
  };
  replace("j <= i + S - Q", mask);
  if (gives_zero) {
    replace("output Out: bf16", "let Sum: f32");
    text += "\noutput Out: bf16[b: B, h: H, i: Q, d: D] = ";
    text += "select(Top[b, h, i] == -inf, 0, Sum[b, h, i, d])";
  }
  return {std::move(name), parse(text)};
}

std::vector<ChainCase> chain_cases() {
  std::vector<ChainCase> cases{
      attention_case("ScoresNearTenThousand", "", 9, 300).raise_scores([](int64_t) {
        return 40000;
      }),
      attention_case("ScoresNearMinusTenThousand", "", 9, 300).raise_scores([](int64_t) {
        return -40000;
      }),
      attention_case("AMaximumThatRisesInEveryTile", "", 9, 300).raise_scores([](int64_t key) {
        return static_cast<double>(key) / 8;
      }),
      attention_case("AMaximumThatLeaps", "", 9, 300).raise_scores([](int64_t key) {
        return key < 280 ? 0 : 1024;
      }),
      masked_case("FirstTilesMasked", "j >= i + 225"),
      masked_case("FirstTilesMaskedByNoGuard", "f32(j) * 0.5 >= 140"),
      masked_case("WhollyMaskedRowsAreNan", "j + 66 <= i"),
      masked_case("WhollyMaskedRowsAreZeroIfTheProgramSaysSo", "j + 66 <= i", true),
      attention_case("MoreQueriesThanKeys", "_causal", 150, 20),
      attention_case("FewerQueriesThanKeys", "_causal", 5, 197),
      attention_case("NanInOneQuery", "", 9, 197).spoil_rows(0, 4, 5),
      attention_case("NanInMaskedKeys", "_window", 40, 300).spoil_rows(1, 40, 300),
      attention_case("NanInAKeyThatSomeSee", "_causal", 40, 40).spoil_rows(1, 30, 31),
      attention_case("OneToken", "_causal", 1, 1),
      attention_case("Tokens197", "_causal", 197, 197),
      attention_case("Keys4097", "", 2, 4097),
      attention_case("Heads40", "", 9, 70, 40),
      attention_case("Heads72", "_causal", 9, 70, 72),
      attention_case("Heads256", "", 3, 70, 256),
      ChainCase("ANormWithAMeanOfTenThousand",
                chain_sample("linear_norm", {{"M", 9}, {"N", 200}, {"K", 8}}))
          .set(2, [](int64_t, int64_t, double) { return 1e4; }),
  };
  ChainCase& unfilled = cases.emplace_back(attention_case("NanInUnseenValues", "_window", 9, 600));
  unfilled.cleaned = unfilled.inputs;
  unfilled.spoil_rows(2, 520, 600);
  return cases;
}

std::optional<std::string> first_difference(const ChainCase& item, const Tensor& actual,
                                            const Tensor& wanted) {
  for (int64_t at = 0; at < wanted.elements(); ++at) {
    const double a = actual.get(at).as_double();
    const double b = wanted.get(at).as_double();
    // Two roundings to bf16: of weights whose values are at most 1, and of the result.
    const bool is_near = std::abs(a - b) <= 0x1p-7 * (1 + std::abs(b));
    if (is_near || (std::isnan(a) && (std::isnan(b) || !item.cleaned.empty()))) continue;
    return fmt::format("element {} is {} instead of {}", at, a, b);
  }
  return std::nullopt;
}

/// The first choices, which fuse the most, and then those with one in three drawn at random.
void expect_chain_cases(const Target& target, bool is_simulated) {
  for (const ChainCase& item : chain_cases()) {
    const Program& program = impl_of(item.workload).program;
    const Tensor wanted =
        evaluate(program, item.cleaned.empty() ? item.inputs : item.cleaned, {}).at(0);
    // Compiling for a CPU takes seconds.
    const Seeds seeds(target.is_cpu() ? 1 : 3);
    for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
      SCOPED_TRACE(fmt::format("{}, seed {}", item.name, seed));
      Random random(seed);
      const auto chooser = [&](std::string_view, std::span<const std::string> options) {
        return static_cast<size_t>(
            seed > 0 && random.chance(1.0 / 3) ? random.below(std::ssize(options)) : 0);
      };
      std::optional<Candidate> candidate;
      for (int attempts = 100; !candidate; --attempts) {
        try {
          candidate = make_candidate(derived(item.workload, chooser, target));
        } catch (const ScheduleError&) {
          if (attempts == 0) throw;
        }
      }
      if (!is_simulated) compile(*candidate);
      const std::vector<Tensor> outputs =
          is_simulated ? simulate(candidate->plan, item.inputs, {})
                       : run_on_device(candidate->plan, candidate->binary, item.inputs, {});
      EXPECT_TRUE(verdict(candidate->schedule, first_difference(item, outputs.at(0), wanted)));
    }
  }
}

TEST(ChainCases, AreRightOnHopper) { expect_chain_cases(hopper(), true); }

TEST(ChainCases, AreRightOnAmpere) { expect_chain_cases(*architecture("sm_80"), true); }

TEST(ChainCases, AreRightOnThisCpu) { expect_chain_cases(resolve_target("cpu"), false); }

TEST(ChainCasesGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_chain_cases(resolve_target("cuda"), false);
}

}  // namespace
}  // namespace tilewright::testing
