// What the cost model must know of a CPU.

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "search/evolve/default_schedule.h"
#include "search/space/mutators.h"

namespace tilewright {
namespace {

using CpuChoices = std::map<std::string, std::string>;

DesignSpace cpu_space(const std::string& workload) {
  return design_space(parse(workload), *architecture("avx512_vnni"));
}

double cpu_seconds(const std::string& workload, const CpuChoices& choices) {
  Rejections rejections;
  Decisions wanted;
  for (const auto& [name, choice] : choices) wanted.push_back({name, choice});
  const Derivation point = derive(cpu_space(workload), keeping(wanted), rejections);
  for (const Decision& decision : wanted) {
    EXPECT_THAT(to_string(decisions_of(point.path)),
                ::testing::HasSubstr(to_string(Decisions{decision})));
  }
  return point.estimate.value().seconds;
}

constexpr const char* kCubeOfFloats = "matmul m=1024 n=1024 k=1024 dtype=f32";

TEST(CpuModel, PutsAGoodTileNearThePeak) {
  // Four cores at 3 GHz, each with two ports of 16 lanes.
  const double at_peak = std::pow(1024.0, 3) / (4 * 3e9 * 2 * 16);
  EXPECT_THAT(cpu_seconds(kCubeOfFloats, {}) / at_peak,
              ::testing::AllOf(::testing::Gt(1), ::testing::Lt(1.15)));
}

TEST(CpuModel, FollowsARangeWithinOneTask) {
  const DesignSpace space = cpu_space("matmul m=1..2048 n=256 k=256 dtype=f32");
  for (const char* tasks : {"1", "2"}) {
    Schedule schedule =
        make_schedule(space.workload, space.target,
                      keeping({{"lanes", "second"}, {"column_tasks", "4"}, {"row_tasks", tasks}}));
    apply_rules(schedule, space.rules);
    for (const Postproc& postproc : space.postprocs) postproc(schedule);
    const auto seconds = [&](int64_t m) { return space.estimate(schedule, std::array{m}).seconds; };
    EXPECT_LT(seconds(64), seconds(2048) / 10) << tasks;
  }
}

TEST(CpuModel, SeesEachLimit) {
  const auto slowdown = [](const std::string& workload, const CpuChoices& worse,
                           const CpuChoices& better = {}) {
    return cpu_seconds(workload, worse) / cpu_seconds(workload, better);
  };
  EXPECT_GT(slowdown(kCubeOfFloats, {{"column_tasks", "1"}, {"row_tasks", "1"}}), 3.5) << "cores";
  EXPECT_GT(slowdown(kCubeOfFloats, {{"vectors", "1"}}), 1.1) << "load ports";
  EXPECT_GT(slowdown("matmul m=1024 n=1024 k=1024 dtype=u8,i8 layout=nt", {{"group", "plain"}}), 4)
      << "VNNI";
  EXPECT_GT(slowdown("input X: f32[64, 1024]\noutput Y: f32[i: 64] = sum(j: 1024) X[i, j]",
                     {{"vectors", "1"}, {"cores", "one"}}),
            1.3)
      << "latency";
  EXPECT_GT(slowdown("input X: f32[8, 128]\noutput Y: f32[i: 8, j: 128] = X[i, j] + 1",
                     {{"cores", "all"}}),
            2)
      << "starting threads";
  EXPECT_GT(slowdown("matmul m=4096 n=1024 k=1024 dtype=f16",
                     {{"rows_for", "tile"}, {"vectors", "1"}, {"panels", "1"}}),
            1.3)
      << "packing again";
}

TEST(CpuModel, PicksVnniAndFillsTheCores) {
  const Decisions pick =
      top_pick(cpu_space("conv2d n=1 h=28 w=28 c=128 k=128 r=3 s=3 pad=1 dtype=u8,i8")).value();
  CpuChoices chosen{{"column_tasks", "1"}, {"row_tasks", "1"}};
  for (const auto& [name, choice] : pick) chosen[name] = choice;
  EXPECT_EQ(chosen["group"], "vnni");
  EXPECT_EQ(chosen["rows"], "bordered");
  EXPECT_EQ(std::stoi(chosen["column_tasks"]) * std::stoi(chosen["row_tasks"]) % 4, 0);
}

TEST(CpuModel, RatesEveryPointOfOddPrograms) {
  for (const char* workload : {"matmul m=0..100 n=1..7 k=0..5000 batch=1..3 dtype=i8 layout=tt",
                               "conv2d n=1 h=3..20 w=9 c=6 k=6 r=3 s=3 pad=1 groups=6 layout=nchw",
                               "input X: f32[100000]\noutput Y: f32[] = amax(i: 100000) X[i]",
                               "input X: f32[]\noutput Y: f32[] = exp(X[])"}) {
    const DesignSpace space = cpu_space(workload);
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      Rejections rejections;
      const Derivation point = derive(space, completing({}, seed), rejections);
      ASSERT_TRUE(point.estimate) << workload << to_string(rejections.counted());
      EXPECT_THAT(point.estimate->seconds, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(1)))
          << workload;
    }
  }
}

}  // namespace
}  // namespace tilewright
