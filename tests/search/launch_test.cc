// A Kernel among an application's threads, streams and contexts.

#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <set>
#include <thread>
#include <vector>

#include "runtime/cpu_runner.h"
#include "runtime/device.h"
#include "runtime/driver.h"
#include "runtime/gpu.h"
#include "support/parallel.h"
#include "tests/support/scratch_folder.h"
#include "tilewright/scheduling.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

constexpr int64_t kLaunchColumns = 128;
constexpr int64_t kLaunchTerms = 256;

Kernel ranged_product(const std::string& target) {
  const ScratchFolder folder;
  return load(
      matmul({.m = Range{1, 256}, .n = kLaunchColumns, .k = kLaunchTerms, .out_dtype = f32}),
      Database(folder.path() / "a.db"), {.target = target});
}

/// Multiplies ones, passed as DLPack tensors, with memory and a queue of its own.
void expect_sums_of_ones(const Kernel& kernel, const std::string& target, int64_t rows) {
  const std::unique_ptr<Device> device = open_device(resolve_target(target));
  const std::vector<std::uint16_t> half_ones(256 * kLaunchTerms, 0x3C00);
  std::vector<float> sums(rows * kLaunchColumns);
  const DeviceMemory ones = device->allocate(std::ssize(half_ones) * 2);
  const DeviceMemory result = device->allocate(std::ssize(sums) * 4);
  const DeviceMemory workspace = device->allocate(static_cast<int64_t>(kernel.workspace_bytes()));
  device->upload(ones.data(), std::as_bytes(std::span(half_ones)));
  device->fill(result.data(), result.size(), std::byte{0xFF});

  const DLDevice place{target == "cpu" ? kDLCPU : kDLCUDA, 0};
  std::array<int64_t, 2> a_shape{rows, kLaunchTerms};
  std::array<int64_t, 2> b_shape{kLaunchTerms, kLaunchColumns};
  std::array<int64_t, 2> c_shape{rows, kLaunchColumns};
  const DLTensor a{ones.data(), place, 2, {kDLFloat, 16, 1}, a_shape.data()};
  const DLTensor b{ones.data(), place, 2, {kDLFloat, 16, 1}, b_shape.data()};
  const DLTensor c{result.data(), place, 2, {kDLFloat, 32, 1}, c_shape.data()};
  for (int repeat = 0; repeat < 5; ++repeat) {
    kernel({a, b, c}, {.workspace = workspace.data(), .stream = device->queue()});
  }
  device->download(std::as_writable_bytes(std::span(sums)), result.data());
  EXPECT_THAT(sums, ::testing::Each(kLaunchTerms)) << rows << " rows";
}

void launch_from_many_threads(const std::string& target) {
  const Kernel kernel = ranged_product(target);
  in_parallel(8, 4, [&](size_t i) {
    expect_sums_of_ones(kernel, target, 1 + (31 * static_cast<int64_t>(i)));
  });
}

TEST(Launch, FromManyThreadsOnTheCpu) { launch_from_many_threads("cpu"); }

/// A kernel for four cores.
class LaunchThreads : public ::testing::Test {
 protected:
  static Kernel parallel_doubling() {
    Schedule schedule(parse("input X: f32[64]\noutput Y: f32[i: 64] = 2 * X[i]"), "portable");
    schedule.parallel(schedule.get_loops(schedule.get_block(0))[0]);
    return build(schedule);
  }

  bool doubles() const {
    const std::vector<float> x(64, 3);
    std::vector<float> y(64);
    kernel({x.data(), y.data()});
    return y == std::vector<float>(64, 6);
  }

  /// Of a launch from a new thread, for which OpenMP has no pool yet, and allows so many.
  int64_t threads_used(int allowed) const {
    const auto threads = [] {
      const std::filesystem::directory_iterator tasks("/proc/self/task");
      return std::set<std::filesystem::path>(begin(tasks), end(tasks));
    };
    void* openmp = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
    int64_t used = 0;
    std::thread([&] {
      reinterpret_cast<void (*)(int)>(dlsym(openmp, "omp_set_num_threads"))(allowed);
      const auto before = threads();
      const ThreadLimit limited(limit);
      EXPECT_TRUE(doubles());
      used = 1 + std::ranges::count_if(threads(), [&](auto& id) { return !before.contains(id); });
      EXPECT_EQ(reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_max_threads"))(), allowed);
    }).join();
    return used;
  }

  Kernel kernel = parallel_doubling();
  int limit = 0;
};

TEST_F(LaunchThreads, AreNoMoreThanTheKernelOpenMpOrALimitAllow) {
  if (dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr) GTEST_SKIP() << "not GCC's OpenMP";
  EXPECT_EQ(threads_used(8), 4);
  EXPECT_EQ(threads_used(3), 3);
  EXPECT_EQ(threads_used(1), 1);
  limit = 2;
  EXPECT_EQ(threads_used(8), 2);
  EXPECT_EQ(threads_used(1), 1);
}

TEST_F(LaunchThreads, AChildOfForkAnswers) {
  ASSERT_TRUE(doubles());
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(doubles() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(LaunchGpu, AGraphOutlivesItsKernelAndAnotherMayEndDuringTheCapture) {
  if (!has_gpu()) GTEST_SKIP() << "no GPU";
  const Context context(0);
  const Stream stream(context);
  std::optional<Kernel> kernel = ranged_product("cuda");
  std::optional<Kernel> other = ranged_product("cuda");
  const std::vector<std::uint16_t> half_ones(256 * kLaunchTerms, 0x3C00);
  std::vector<float> sums(100 * kLaunchColumns);
  const DeviceMemory ones(context, std::ssize(half_ones) * 2);
  const DeviceMemory result(context, std::ssize(sums) * 4);
  const DeviceMemory workspace(context, static_cast<int64_t>(kernel->workspace_bytes()));
  stream.upload(ones.data(), std::as_bytes(std::span(half_ones)));

  std::optional<Graph> graph(std::in_place, stream, [&] {
    (*kernel)({ones.data(), ones.data(), result.data()},
              {.sizes = {100}, .workspace = workspace.data(), .stream = stream.handle()});
    other.reset();
    kernel.reset();
  });
  ranged_product("cuda");  // It unloads whatever nothing holds.
  stream.fill(result.data(), result.size(), std::byte{0xFF});
  graph->replay(stream);
  stream.download(std::as_writable_bytes(std::span(sums)), result.data());
  EXPECT_THAT(sums, ::testing::Each(kLaunchTerms));

  graph.reset();
  expect_sums_of_ones(ranged_product("cuda"), "cuda", 100);
}

TEST(LaunchGpu, FromManyThreadsOnManyStreams) {
  if (!has_gpu()) GTEST_SKIP() << "no GPU";
  launch_from_many_threads("cuda");
}

TEST(LaunchGpu, RunsInTheCallersContextAndOutlivesIt) {
  if (!has_gpu()) GTEST_SKIP() << "no GPU";
  const DriverFunction<CUresult(CUcontext*, unsigned, CUdevice)> create(driver().library,
                                                                        "cuCtxCreate_v2");
  const DriverFunction<CUresult(CUcontext)> destroy(driver().library, "cuCtxDestroy_v2");
  const Kernel kernel = ranged_product("cuda");
  for (int round = 0; round < 2; ++round) {
    CUcontext own = nullptr;
    create(&own, 0, driver().device(0));
    expect_sums_of_ones(kernel, "cuda", 100);
    CUcontext after = nullptr;
    driver().cuCtxGetCurrent(&after);
    EXPECT_EQ(after, own);
    destroy(own);
  }
  expect_sums_of_ones(kernel, "cuda", 100);
}

}  // namespace
}  // namespace tilewright
