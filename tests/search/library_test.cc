// The public interface, with the real rules and the real compiler.

#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "runtime/device.h"
#include "runtime/gpu.h"
#include "search/api/bench.h"
#include "search/measure/verify.h"
#include "search/records/queries.h"
#include "tests/support/scratch_folder.h"
#include "tilewright/scheduling.h"

namespace tilewright {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Library, LoadsTheDefaultScheduleWithoutMeasuringAndRebuildsItFromItsTrace) {
  const ScratchFolder folder;
  const Kernel kernel = load(matmul({.m = Range{1, 300}, .n = 72, .k = 40}),
                             Database(folder.path() / "a.db"), {.target = "sm_90"});
  EXPECT_EQ(kernel.origin(), Origin::kDefault);
  EXPECT_EQ(check(kernel, {.simulate = true, .sizes = {70}}).failure, std::nullopt);
  EXPECT_THAT(folder.names(), ::testing::IsEmpty());
  EXPECT_THAT([&] { kernel.source({301}); },
              ThrowsMessage<InputError>(HasSubstr("size M is 301, outside its range 1..300")));

  const Kernel rebuilt = build(Schedule::from_json(kernel.schedule().to_json()));
  EXPECT_EQ(rebuilt.origin(), Origin::kGiven);
  EXPECT_EQ(rebuilt.source(), kernel.source());
}

/// A thread for each row.
Schedule by_rows(std::string_view program) {
  Schedule schedule(parse(program), "sm_90");
  schedule.bind(schedule.get_loops(schedule.get_block(0))[0], Unit::kThread);
  return schedule;
}

TEST(Library, RestrictsOnlyPointersThatCannotAlias) {
  const std::string source = build(by_rows("input X: f32[32]\ninput W: f32[32]\n"
                                           "output Y: f32[i: 32] = X[i] + W[31 - i]"))
                                 .source();
  EXPECT_THAT(source, HasSubstr("float* __restrict__ W"));
  EXPECT_THAT(source, HasSubstr("float* X"));
  EXPECT_THAT(source, HasSubstr("float* Y"));
}

TEST(Library, BuildsAHandScheduleThatTheSearchWouldDropAsSlow) {
  // Each thread picks a register by a number that only the launch knows.
  Schedule schedule = by_rows(
      "size N in 1..64\ninput X: f32[32, 64]\n"
      "output Y: f32[i: 32, j: N] = X[i, j] + X[i, 63 - j]");
  const BlockRef sum = schedule.get_block(0);
  schedule.compute_at(schedule.cache_read(sum, 0, Scope::kRegister), schedule.get_loops(sum)[0]);
  EXPECT_THAT(compile_cuda(build(schedule).source(), 90).slowness,
              ::testing::Optional(HasSubstr("local memory")));
}

TEST(Library, AVerificationOfARangeFindsAKernelThatIsRightOnlyAtSomeSizes) {
  const auto failure = [](const std::string& factor) {
    const std::string program =
        "size N in 0..64\ninput X: f32[32, N]\nlet S: f32[i: 32] = sum(j: N) X[i, j]\n"
        "output Y: f32[i: 32] = S[i] + ";
    const auto plain = [](const std::string& text) {
      return make_reference(parse(text), *architecture("sm_90"));
    };
    Candidate candidate = plain(program + "1");
    candidate.plan = plain(program + factor).plan;
    return verify_up_to(candidate, candidate.schedule.workload(), std::array<int64_t, 1>{64},
                        nullptr)
        .message;
  };
  EXPECT_EQ(failure("1"), "");
  EXPECT_THAT(failure("f32(N) / 64"), HasSubstr("(at N=0)"));
  EXPECT_THAT(failure("1 + f32(N) * (64 - f32(N))"), HasSubstr("(at N=33)"));
}

TEST(Library, SamplesOnlyTheFamiliesAskedFor) {
  const Kernel kernel =
      sample(parse("matmul m=32 n=32 k=32"), {.target = "sm_90", .intrinsics = {"wmma"}});
  EXPECT_THAT(kernel.schedule().trace(), HasSubstr("wmma_mma"));
}

TEST(Library, DoesNotTakeAFactorOfZeroForTheRest) {
  Schedule schedule(parse("matmul m=32 n=32 k=32"), "sm_90");
  const LoopRef rows = schedule.get_loops(schedule.get_block(0))[0];
  EXPECT_THAT(([&] { schedule.split(rows, {0, 8}); }),
              ThrowsMessage<ScheduleError>(HasSubstr("a factor is 0")));
}

TEST(Library, RefusesABadLaunchBeforeItReachesTheDevice) {
  const ScratchFolder folder;
  const Kernel kernel =
      load(matmul({.m = Range{1, 64}, .n = 64, .k = 64, .epilogue = {"residual"}}),
           Database(folder.path() / "a.db"), {.target = "sm_90"});
  alignas(1024) static std::array<std::array<char, 8192>, 4> memory;
  const auto [a, b, residual, c] =
      std::array{memory[0].data(), memory[1].data(), memory[2].data(), memory[3].data()};
  const auto refuses = [&](const std::vector<Argument>& tensors, int64_t m, const char* reason) {
    EXPECT_THAT([&] { kernel(tensors, {.sizes = {m}}); },
                ThrowsMessage<InputError>(HasSubstr(reason)));
  };
  refuses({a, b, c}, 8, "expected 4 tensors");
  refuses({a, b, residual, c}, 65, "outside its range");
  refuses({a + 1, b, residual, c}, 8, "needs 'A' at a multiple of");
  refuses({a, b, residual, a}, 8, "the output C overlaps A");
  refuses({a, b, residual, residual + 256}, 8, "overlaps it in part");
}

// The simulator puts each tensor at just the alignment that its plan asks for, so a plan that asks
// for too little fails its check.
TEST(Library, APointerThatIsMovedByOneElementIsServedOrRefusedByName) {
  alignas(1024) static std::array<std::array<char, 16384>, 4> memory;
  const Workload workload = parse("matmul m=40 n=64 k=64 ldb=72 epilogue=bias");
  const std::array<std::string, 4> names{"A", "B", "bias", "C"};
  int refusals = 0;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    const Kernel kernel = sample(workload, {.seed = seed, .target = "sm_90"});
    EXPECT_EQ(check(kernel, {.simulate = true}).failure, std::nullopt);
    const kir::Plan plan = make_candidate(kernel.schedule()).plan;
    for (size_t moved = 0; moved < names.size(); ++moved) {
      if (plan.globals[moved].alignment <= byte_size(f16)) continue;
      std::vector<Argument> tensors;
      tensors.reserve(memory.size());
      for (auto& array : memory)
        tensors.emplace_back(array.data() + (tensors.size() == moved ? 2 : 0));
      EXPECT_THAT(
          [&] { kernel(tensors); },
          ThrowsMessage<InputError>(HasSubstr("needs '" + names[moved] + "' at a multiple")));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(Library, AScheduleIsAllowedByItsOwnFamilyAndByNoOther) {
  const Workload workload = parse("matmul m=64 n=64 k=64 dtype=i8 layout=nt");
  const Target target = resolve_target("sm_90");
  for (const std::string own : {"wgmma", "mma", "wmma", "dp4a", "none"}) {
    Schedule schedule = make_schedule(workload, target);
    apply_rules(schedule, default_rules(target, {own}));
    const std::vector<std::string> intrinsics = intrinsics_of(state_of(schedule).trace);
    for (const std::string& word : product_families()) {
      EXPECT_EQ(is_allowed(design_space(workload, target, {word}), intrinsics), word == own)
          << own << " under " << word;
    }
  }
}

TEST(Library, TuningNeedsACardRatherThanAnArchitecture) {
  const ScratchFolder folder;
  Database database(folder.path() / "a.db");
  EXPECT_THAT([&] { tune(parse("matmul m=8 n=8 k=8"), database, {.target = "sm_90"}); },
              ThrowsMessage<InputError>(HasSubstr("measuring takes a device")));
  EXPECT_THAT(folder.names(), ::testing::IsEmpty());
}

class LibraryGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no GPU";
  }

  ScratchFolder folder;
  Database database{folder.path() / "a.db"};
};

TEST_F(LibraryGpu, TunesLoadsAndLaunchesInPlace) {
  constexpr int64_t kM = 33;
  constexpr int64_t kN = 104;
  constexpr int64_t kK = 24;
  const Workload workload =
      matmul({.m = Range{1, 200}, .n = kN, .k = kK, .out_dtype = f32, .epilogue = {"residual"}});
  const Context context(0);
  const Stream stream(context);
  const TuneResult tuned = tune(workload, database, {.trials = 4});
  EXPECT_EQ(tuned.trials, 4);
  EXPECT_EQ(tuned.failed, 0);
  const Kernel kernel = load(workload, database);
  EXPECT_EQ(kernel.origin(), Origin::kTuned);

  const std::vector<std::uint16_t> half_ones(kN * kK, 0x3C00);
  std::vector<float> sums(kM * kN, 0.5);
  const DeviceMemory operand(context, kN * kK * 2);
  const DeviceMemory result(context, kM * kN * 4);
  const DeviceMemory workspace(context, static_cast<int64_t>(kernel.workspace_bytes()) + 1);
  stream.upload(operand.data(), std::as_bytes(std::span(half_ones)));
  stream.upload(result.data(), std::as_bytes(std::span(sums)));
  kernel({operand.data(), operand.data(), result.data(), result.data()},
         {.sizes = {kM}, .workspace = workspace.data(), .stream = stream.handle()});
  stream.download(std::as_writable_bytes(std::span(sums)), result.data());
  EXPECT_THAT(sums, ::testing::Each(kK + 0.5));
}

TEST_F(LibraryGpu, EmptySizesLaunchNothingOrLeaveTheBias) {
  constexpr int64_t kN = 8;
  const Context context(0);
  const Stream stream(context);
  const Kernel kernel = load(
      matmul(
          {.m = Range{0, 64}, .n = kN, .k = Range{0, 64}, .out_dtype = f32, .epilogue = {"bias"}}),
      database);
  std::vector<float> values(kN, 1.5);
  const DeviceMemory bias(context, kN * 4);
  const DeviceMemory result(context, kN * 4);
  const DeviceMemory operand(context, kN * 64 * 2);
  const DeviceMemory workspace(context, static_cast<int64_t>(kernel.workspace_bytes()) + 1);
  stream.upload(bias.data(), std::as_bytes(std::span(values)));
  stream.fill(result.data(), kN * 4, std::byte{0});
  const auto result_at = [&](int64_t m, int64_t k) {
    kernel({nullptr, operand.data(), bias.data(), result.data()},
           {.sizes = {m, k}, .workspace = workspace.data(), .stream = stream.handle()});
    stream.download(std::as_writable_bytes(std::span(values)), result.data());
    return values;
  };
  EXPECT_THAT(result_at(0, 64), ::testing::Each(0));
  EXPECT_THAT(result_at(1, 0), ::testing::Each(1.5));
}

TEST_F(LibraryGpu, TheLastRowsOfHugeOutputsAreRight) {
  for (const char* line : {"matmul m=65537 n=32768 k=16", "matmul batch=70001 m=16 n=16 k=16"}) {
    EXPECT_EQ(check(load(parse(line), database)).failure, std::nullopt) << line;
  }
}

TEST_F(LibraryGpu, ATinyWorkloadExhaustsItsSpace) {
  const TuneResult tuned = tune(parse("matmul m=1 n=1 k=1"), database, {.trials = 1000});
  EXPECT_LT(tuned.trials, 1000);
  EXPECT_EQ(tuned.failed, 0);
  EXPECT_TRUE(tuned.microseconds);
}

}  // namespace
}  // namespace tilewright
