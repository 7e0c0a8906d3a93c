// Kernels that a check could wrongly pass, or wrongly refuse.

#include <gmock/gmock.h>

#include "search/measure/measurer.h"
#include "tests/check/judging.h"
#include "tests/check/programs.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

/// The status on the kernel of another program with the same tensors.
std::optional<std::string> refusal_of_other(const std::string& text, const std::string& other) {
  HostChecker judge(parse(text));
  EXPECT_EQ(judge.refusal(evaluated(parse(text))), std::nullopt) << text;
  return judge.refusal(evaluated(parse(other)));
}

/// The workload's own kernel, with a change to its first output.
RunKernel with_output(const Workload& workload, std::function<void(Tensor&)> change) {
  return [run = evaluated(workload), change = std::move(change)](std::span<const Tensor> inputs) {
    std::vector<Tensor> outputs = run(inputs);
    change(outputs[0]);
    return outputs;
  };
}

TEST(OutputChecker, RefusesNanWhereALogarithmNeedsItsDomain) {
  const Workload workload = parse(cross_entropy(48, 1000));
  const auto only_nan = [](Tensor& out) { std::ranges::fill(out.data, std::byte{0xFF}); };
  EXPECT_THAT(HostChecker(workload).refusal(with_output(workload, only_nan)),
              Optional(HasSubstr("nan instead of")));
}

TEST(OutputChecker, RefusesAScaleAfterTwoLayersAndASoftmax) {
  for (const char* factor : {"1.5", "1.05", "1.02"}) {
    EXPECT_NE(refusal_of_other(classifier(8, 512), classifier(8, 512, factor)), std::nullopt)
        << factor;
  }
}

TEST(OutputChecker, UsesTheWholeRangeOfAByte) {
  const auto product = [](const char* a) {
    return fmt::format(
        "input A: u8[8, 64] input B: u8[8, 64]\n"
        "output C: i32[i: 8, j: 8] = sum(k: 64) {} * B[j, k]",
        a);
  };
  EXPECT_NE(refusal_of_other(product("A[i, k]"), product("((A[i, k] + 128) % 256 - 128)")),
            std::nullopt);
  const std::string byte = "input X: u8[500] output Y: u8[i: 500] = ";
  EXPECT_NE(refusal_of_other(byte + "(X[i] - X[i] % 16) / 16", byte + "0 * X[i]"), std::nullopt);
  const std::string word = "input X: i32[500] output Y: i32[i: 500] = X[i] % ";
  EXPECT_NE(refusal_of_other(word + "1073741824", word + "536870912"), std::nullopt);
  const std::string fp8 = "input X: e4m3[500] output Y: f32[i: 500] = ";
  EXPECT_NE(refusal_of_other(fp8 + "X[i]", fp8 + "min(X[i], 240)"), std::nullopt);
  EXPECT_NE(refusal_of_other(fp8 + "X[i]", fp8 + "select(abs(X[i]) < 0.015, 0, X[i])"),
            std::nullopt);
}

TEST(OutputChecker, ReachesBothSidesOfEachConstant) {
  const std::string head = "input X: f32[1000] output Y: f32[i: 1000] = ";
  for (const auto& [right, wrong] :
       {std::pair{"min(max(X[i], 0), 6)", "min(max(X[i], 0), 600)"},
        {"min(X[i], 3e7)", "min(X[i], 3.1e7)"},
        {"select(X[i] < 77.5, 1, 2)", "select(X[i] <= 77.5, 1, 2)"},
        {"rsqrt(X[i] * X[i] + 1e-12)", "rsqrt(X[i] * X[i] + 2e-12)"}}) {
    EXPECT_NE(refusal_of_other(head + right, head + wrong), std::nullopt) << right;
  }
}

TEST(OutputChecker, UsesEveryBitOfTheMantissa) {
  const auto product = [](const char* allow, const char* a) {
    return fmt::format(
        "{} input A: f32[16, 2048] input B: f32[16, 2048]\n"
        "output C: f32[i: 16, j: 16] = sum(k: 2048) {} * B[j, k]",
        allow, a);
  };
  EXPECT_NE(refusal_of_other(product("", "A[i, k]"), product("", "f16(A[i, k])")), std::nullopt);
  EXPECT_NE(refusal_of_other(product("allow tf32", "A[i, k]"), product("", "bf16(A[i, k])")),
            std::nullopt);
}

TEST(OutputChecker, SeesThroughFiftyLayers) {
  const Workload workload = parse(chain(50, 16, "bf16"));
  const auto scaled = [](Tensor& out) {
    for (int64_t i = 0; i < out.elements(); ++i) {
      out.set(i, Scalar::of(out.type, out.get(i).as_double() * 1.05));
    }
  };
  HostChecker judge(workload);
  EXPECT_EQ(judge.refusal(evaluated(workload)), std::nullopt);
  EXPECT_NE(judge.refusal(with_output(workload, scaled)), std::nullopt);
}

TEST(OutputChecker, MissesNoTermOfALongSum) {
  const auto product = [](const std::string& term) {
    return "input A: bf16[8, 32768] input B: bf16[8, 32768]\n"
           "output C: bf16[i: 8, j: 8] = sum(k: 32768) " +
           term;
  };
  for (const int lost : {0, 12345, 32767}) {
    EXPECT_NE(refusal_of_other(product("A[i, k] * B[j, k]"),
                               product(fmt::format("select(k == {}, 0, A[i, k] * B[j, k])", lost))),
              std::nullopt);
  }
}

TEST(OutputChecker, FindsOneWrongElementAmongMoreThanItSamples) {
  const Workload workload = parse("matmul m=600 n=500 k=8 epilogue=bias,sigmoid");
  const auto one_wrong = [](Tensor& out) { out.set(123 * 500 + 321, Scalar::of(f16, 1.5)); };
  EXPECT_THAT(HostChecker(workload).refusal(with_output(workload, one_wrong)),
              Optional(HasSubstr("C[123, 321] is 1.5 instead of")));

  // Without reference kernels the first candidate is the witness. If that is the faulty one, the
  // next puts the element among the samples.
  HostChecker judge(workload, {}, /*has_reference=*/false);
  judge.refusal(with_output(workload, one_wrong));
  EXPECT_EQ(judge.refusal(evaluated(workload)), std::nullopt);
  EXPECT_NE(judge.refusal(with_output(workload, one_wrong)), std::nullopt);
}

TEST(OutputChecker, FindsAnUnwrittenElementWithoutReferenceKernels) {
  const Workload workload = parse("matmul m=600 n=500 k=8");
  HostChecker judge(workload, {}, /*has_reference=*/false);
  const auto skips_one = [launch =
                              judge.launch_of(evaluated(workload))](std::span<void* const> all) {
    auto* element = static_cast<std::uint16_t*>(all.back()) + (123 * 500) + 321;
    const std::uint16_t before = *element;
    launch(all);
    *element = before;
  };
  EXPECT_THAT(judge.refusal_of(skips_one), Optional(HasSubstr("C[123, 321]")));
}

TEST(OutputChecker, SaysWhenItCouldNotHaveFailed) {
  for (const char* value : {"log(-1 - abs(X[i]))", "1 / (X[i] - X[i])"}) {
    const Workload workload = parse(std::string("input X: f32[9] output Y: f32[i: 9] = ") + value);
    const auto says_so = ::testing::ThrowsMessage<Error>(HasSubstr("vouches for nothing"));
    EXPECT_THAT([&] { check_on_host(workload, evaluated(workload), {}, 1); }, says_so);

    const Target cpu = resolve_target("cpu");
    const std::unique_ptr<Measurer> measurer = make_measurer(cpu);
    measurer->prepare(workload, {});
    EXPECT_THAT([&] { measurer->measure(make_reference(workload, cpu), std::nullopt); }, says_so);
  }
}

TEST(OutputChecker, AllowsARangeToBeginWithNothingToSee) {
  const Workload workload =
      parse("size M in 1..9 input X: f32[M] output Y: f32[i: M] = X[i] / (M - 1)");
  EXPECT_EQ(HostChecker(workload, {1}).refusal(evaluated(workload, {1})), std::nullopt);
}

/// Checks random kernels for the CPU, in a worker.
void expect_right_kernels_pass(const std::string& text) {
  const Workload workload = parse(text);
  const Target cpu = resolve_target("cpu");
  const std::unique_ptr<Measurer> measurer = make_measurer(cpu);
  measurer->prepare(workload, {});
  Random random(0);
  for (int i = 0; i < 2; ++i) {
    Candidate candidate = make_candidate(derived(workload, at_random(random), cpu));
    compile(candidate);
    const Measurement result = measurer->measure(candidate, std::nullopt);
    EXPECT_EQ(result.status, Status::kRight) << result.message << summary_of(candidate.schedule);
  }
}

TEST(OutputChecker, PassesASumThatStallsInOrder) {
  expect_right_kernels_pass(
      "input X: f16[4096, 4096] output S: f32[] = sum(i: 4096, j: 4096) X[i, j] * X[i, j]");
}

TEST(OutputChecker, PassesTheRootOfADifferenceThatCancels) {
  expect_right_kernels_pass(distances(128, 96));
}

}  // namespace
}  // namespace tilewright::testing
