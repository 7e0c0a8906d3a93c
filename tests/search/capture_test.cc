// When a Kernel's machine code is unloaded, as a stand-in for the driver sees it.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <array>

#include "tests/support/stand_in_driver.h"
#include "tilewright/scheduling.h"

namespace tilewright {
namespace {

/// Its one graph is captured from any stream but the default one.
constexpr std::string_view kCapturingDriver = R"c(
int loaded, forbidden_calls;
static int mode, has_graph, is_in_destructor;
static void (*destructor)(void*);
static void* share;
int cuLibraryLoadData(void** library) { *library = &loaded; ++loaded; return 0; }
int cuLibraryUnload(void) { --loaded; forbidden_calls += mode != 2 || is_in_destructor; return 0; }
int cuThreadExchangeStreamCaptureMode(int* other) { int old = mode; mode = *other; *other = old; return 0; }
int cuStreamGetCaptureInfo_v2(void* stream, int* status, void* id, void** graph) {
  *status = stream != 0;
  *graph = &has_graph;
  return 0;
}
int cuUserObjectCreate(void** object, void* data, void (*destroy)(void*), int references) {
  *object = share = data;
  destructor = destroy;
  return references != 1;
}
int cuGraphRetainUserObject(int* graph, void* object, int references, int moves) {
  *graph = object == share && references == 1 && moves;
  return 0;
}
void destroy_graph(void) {
  is_in_destructor = 1;
  if (has_graph) destructor(share);
  is_in_destructor = 0;
}
)c";

/// Gives the count of loaded libraries after each step, and then that of the forbidden calls.
std::string history_of_loaded_code() {
  const ScratchFolder folder;
  build_stand_in_driver(folder, 90, 0, "", kCapturingDriver);
  void* driver = dlopen((folder.path() / "libcuda.so.1").c_str(), RTLD_NOW);
  std::string history;
  const auto note = [&](const char* counter = "loaded") {
    history += fmt::format(" {}", *static_cast<int*>(dlsym(driver, counter)));
  };
  Schedule schedule(parse("input X: f32[8]\noutput Y: f32[i: 8] = X[i]"), "sm_90");
  schedule.bind(schedule.get_loops(schedule.get_block(0))[0], Unit::kThread);
  alignas(256) std::array<float, 128> memory{};
  const auto launch_and_drop = [&](void* stream) {
    build(schedule)({memory.data(), &memory[64]}, {.stream = stream});
    note();
  };

  launch_and_drop(nullptr);
  launch_and_drop(&history);
  launch_and_drop(nullptr);
  launch_and_drop(nullptr);
  reinterpret_cast<void (*)()>(dlsym(driver, "destroy_graph"))();
  note();
  launch_and_drop(nullptr);
  note("forbidden_calls");
  return history;
}

TEST(Capture, CodeStaysWhileAGraphHasItAndOnlyTheNextLoadUnloadsIt) {
  // A new process, which has not yet opened a driver.
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto report = [] {
    fmt::print(stderr, "loaded:{}.", history_of_loaded_code());
    std::_Exit(0);
  };
  EXPECT_EXIT(report(), ::testing::ExitedWithCode(0), "loaded: 1 1 2 2 2 1 0\\.");
}

}  // namespace
}  // namespace tilewright
