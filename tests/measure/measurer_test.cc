#include "search/measure/measurer.h"

#include <array>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "runtime/gpu.h"
#include "runtime/run_on_device.h"
#include "search/measure/check.h"
#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

using testing::HasSubstr;

// ---- The reference ----

/// Ragged, strided, dynamic and fused: each has one size, given as 19.
constexpr std::array kReferenceWorkloads{
    "matmul m=1..40 n=21 k=33 layout=nt dtype=bf16 ldb=40 ldc=24",
    "matmul m=5 n=1..40 k=9 batch=3 layout=tt epilogue=bias,gelu",
    "size M in 1..40\ninput X: f16[M, 50]\nlet Top: f32[i: M] = amax(j: 50) X[i, j]\n"
    "output Y: f16[i: M, j: 50] = exp(X[i, j] - Top[i])"};
constexpr std::array kReferenceSizes{int64_t{19}};

TEST(Reference, CompilesAndIsRightInTheSimulator) {
  for (const char* text : kReferenceWorkloads) {
    const Workload workload = parse(text);
    const Candidate reference = make_reference(workload, resolve_target("sm_90"));
    EXPECT_EQ(check_in_simulator(workload, reference.plan, kReferenceSizes, 1), std::nullopt)
        << text;
  }
}

TEST(Reference, CompilesWithoutSpillsForLargeMatmuls) {
  for (const std::string keys :
       {"m=8192 n=8192 k=8192 dtype=bf16 layout=nt", "m=4096 n=4096 k=4096 dtype=bf16 layout=nn",
        "m=4096 n=4096 k=8192 layout=tn", "m=65537 n=32768 k=16", "m=17 n=9 k=33 batch=70001"}) {
    EXPECT_NO_THROW(make_reference(parse("matmul " + keys), resolve_target("sm_90"))) << keys;
  }
}

// ---- Candidates with a flaw ----

constexpr const char* kLongMatmul = "matmul m=64 n=64 k=32768 dtype=f32 layout=nt ldc=72";

/// A kernel for kLongMatmul that sums in two halves. `flaw` runs first.
Candidate flawed(const std::string& flaw, int arch) {
  Candidate candidate{.schedule = Schedule(parse(kLongMatmul), "sm_90"),
                      .plan = {.arch = arch,
                               .globals = {f32_matrix("A", BufferRole::kInput, 64, 32768, 32768),
                                           f32_matrix("B", BufferRole::kInput, 64, 32768, 32768),
                                           f32_matrix("C", BufferRole::kOutput, 64, 64, 72)}},
                      .source = R"(
extern "C" __global__ void by_hand(float* A, float* B, float* C) {
  const int i = blockIdx.x, j = threadIdx.x;
  int terms = 32768;
  )" + flaw + R"(
  float front = 0, back = 0;
  for (int k = 0; k < 16384; ++k) front += A[i * 32768 + k] * B[j * 32768 + k];
  for (int k = 16384; k < terms; ++k) back += A[i * 32768 + k] * B[j * 32768 + k];
  C[i * 72 + j] = front + back;
})"};
  kir::Kernel kernel{.name = "by_hand", .ctas = 64, .threads = 64};
  for (const kir::Global& global : candidate.plan.globals) kernel.globals.push_back(global.memory);
  candidate.plan.kernels = {kernel};
  compile(candidate);
  return candidate;
}

struct Flaw {
  const char* name;
  const char* code;
  Status status;
  const char* message;
};

void PrintTo(const Flaw& flaw, std::ostream* out) { *out << flaw.name; }

constexpr auto kFlaws = std::to_array<Flaw>({
    {"FastAndWrong", "C[i * 72 + j] = 0; if (terms > 0) return;", Status::kWrong, "is 0 instead"},
    {"HalfWritten", "if (i >= 32) return;", Status::kWrong, "from the reference: 2048"},
    {"OneTermLost", "if (i == 9 && j == 5) --terms;", Status::kWrong, "C[9, 5] is"},
    {"WritesBetweenRows", "C[64] = 0;", Status::kWrong, "wrote 4 bytes outside C"},
    {"WritesPastTheEnd", "C[64 * 72] = 0;", Status::kWrong, "wrote 4 bytes outside C"},
    {"Faults", "*reinterpret_cast<volatile float*>(16) = 0;", Status::kFaulted, "failed: "},
    {"Spins", "while (*static_cast<volatile float*>(A) != 0) {}", Status::kTimedOut, "no answer"},
});

TEST(Flaws, AllCompile) {
  for (const Flaw& flaw : kFlaws) EXPECT_NO_THROW(flawed(flaw.code, 90)) << flaw.name;
}

TEST(Measurers, NeedACard) {
  EXPECT_THAT([] { make_measurer(resolve_target("sm_90")); },
              throws_with<InputError>("measuring needs a device"));
}

class MeasurerGpu : public NeedsGpu {
 protected:
  void prepare(const Workload& workload, std::span<const int64_t> sizes = {}) {
    if (!measurer) measurer = make_measurer(target);
    measurer->prepare(workload, sizes);
  }

  static void expect_timed(const Measurement& measurement) {
    ASSERT_EQ(measurement.status, Status::kRight) << measurement.message;
    EXPECT_GT(measurement.timing.value().microseconds, 0);
  }

  Target target = resolve_target("auto");
  std::unique_ptr<Measurer> measurer;
};

class FlawGpu : public MeasurerGpu, public testing::WithParamInterface<Flaw> {};

TEST_P(FlawGpu, CostsOneTrialAndLeavesTheCallersContextAlone) {
  const Context ours(0);
  const Stream stream(ours);
  const DeviceMemory kept(ours, 1);
  stream.fill(kept.data(), 1, std::byte{42});

  prepare(parse(kLongMatmul));
  const Measurement failed = measurer->measure(flawed(GetParam().code, target.arch), std::nullopt);
  EXPECT_EQ(failed.status, GetParam().status);
  EXPECT_THAT(failed.message, HasSubstr(GetParam().message));
  EXPECT_FALSE(failed.timing.has_value());
  expect_timed(measurer->measure(flawed("", target.arch), std::nullopt));

  std::array<std::byte, 1> read{};
  stream.download(read, kept.data());
  EXPECT_EQ(read[0], std::byte{42});
}

INSTANTIATE_TEST_SUITE_P(Flaws, FlawGpu, testing::ValuesIn(kFlaws),
                         testing::PrintToStringParamName());

TEST_F(MeasurerGpu, ARaceGoesOnWithoutAWrongEntry) {
  prepare(parse(kLongMatmul));
  const Candidate right = flawed("", target.arch);
  const Candidate wrong = flawed("--terms;", target.arch);
  const Race race = measurer->race(std::array{&right, &wrong, &right}, false);
  expect_timed(race.ours.at(0));
  EXPECT_EQ(race.ours.at(1).status, Status::kWrong);
  expect_timed(race.ours.at(2));
  EXPECT_GT(race.ours.at(2).timing.value().apart, 0);
}

TEST_F(MeasurerGpu, TheReferencePassesTheCheckOnTheHostAndOnTheCard) {
  for (const char* text : kReferenceWorkloads) {
    SCOPED_TRACE(text);
    const Workload workload = parse(text);
    const Candidate reference = make_reference(workload, target);
    const auto run = [&](std::span<const Tensor> inputs) {
      return run_on_device(reference.plan, reference.binary, inputs, kReferenceSizes);
    };
    EXPECT_EQ(check_on_host(workload, run, kReferenceSizes, 1), std::nullopt);
    prepare(workload, kReferenceSizes);
    expect_timed(measurer->measure(reference, std::nullopt));
  }
}

// The vendor gets a time only if its output is right, so these test how we describe the call.
class VendorGpu : public MeasurerGpu {
 protected:
  void expect_vendor(const std::string& text, const std::string& name) {
    SCOPED_TRACE(text);
    prepare(parse(text));
    const Race race = measurer->race({}, true);
    if (race.no_vendor_because.find("cannot be loaded") != std::string::npos) {
      GTEST_SKIP() << race.no_vendor_because;
    }
    EXPECT_TRUE(race.vendor_timing.has_value()) << race.no_vendor_because;
    EXPECT_THAT(race.vendor, testing::MatchesRegex(name));
  }
};

TEST_F(VendorGpu, CublasLtMultipliesInEveryLayout) {
  const std::string sizes = "matmul m=48 n=80 k=128 ";
  for (const char* keys : {"layout=nn", "layout=nt dtype=bf16", "layout=tn lda=72 ldc=96",
                           "layout=tt batch=3", "layout=nt dtype=e4m3", "layout=nt dtype=i8",
                           "dtype=f32 allow=tf32", "epilogue=residual,bias,gelu_tanh"}) {
    expect_vendor(sizes + keys, "cuBLASLt .*");
  }
  expect_vendor(sizes + "epilogue=scale,bias,silu", "cuBLASLt .* epilogue");
}

TEST_F(VendorGpu, CudnnConvolvesInBothLayouts) {
  for (const char* keys : {"pad=1 stride=2x1 groups=2", "layout=nchw dilation=2 dtype=f32",
                           "pad=1 epilogue=bias,relu"}) {
    expect_vendor(std::string("conv2d n=2 h=9 w=12 c=32 k=64 r=3 s=3 ") + keys, "cuDNN .*");
  }
}

TEST_F(VendorGpu, AnyOtherProgramRacesACopy) {
  expect_vendor("input X: f16[4096] output Y: f16[i: 4096] = 2 * X[i]", "device copy");
}

}  // namespace
}  // namespace tilewright::test
