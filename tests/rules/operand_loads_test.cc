// How the wgmma rule's kernels bring their operands in: in clusters, through L2, and at ragged
// edges.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/kernel_print.h"
#include "ir/tree.h"
#include "runtime/device.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// With tiles of 64 x 24 and a ring of 2 or more slots, unless `choices` say otherwise.
Schedule in_small_tiles(std::string_view workload, std::map<std::string, std::string> choices,
                        int64_t processors = 132) {
  choices.insert({{"warpgroups", "1"}, {"width", "24"}, {"turns", "1"}, {"split", "1"}});
  Target target = hopper();
  target.processors = processors;
  return derived(parse(workload), choosing(std::move(choices)), target);
}

/// The rows of each box that a kernel loads of a tensor.
std::vector<int64_t> box_rows(const kir::Plan& plan, std::string_view tensor,
                              const std::vector<int64_t>& sizes = {}) {
  std::vector<int64_t> rows;
  for (const kir::TensorMap& map : plan.kernels.at(0).maps) {
    if (map->memory->name == tensor) rows.push_back(plan.evaluate(map->box.at(0), sizes));
  }
  return rows;
}

struct ClusterCase {
  const char* shape;
  int64_t ctas;
  const char* workload;
};

// No count of tiles is a multiple of its cluster, and there is room for only one cluster.
constexpr auto kClusterCases = std::to_array<ClusterCase>({
    {"2x2", 4, "matmul m=130 n=70 k=136 layout=nt"},
    {"4x1", 4, "matmul m=136 n=47 k=136 layout=tt epilogue=bias"},
    {"1x4", 4, "matmul m=70 n=70 k=272 layout=nt dtype=i8"},
    {"3x1", 3, "matmul m=260 n=70 k=72 layout=nt"},
    {"2x4", 8, "conv2d n=3 h=7 w=7 c=64 k=70 r=2 s=1"},
    {"8x1", 8, "matmul m=330 n=47 k=72 layout=nt"},
});

TEST(Clusters, OfEveryShapeAreRightOnRaggedTiles) {
  for (const auto& [shape, ctas, workload] : kClusterCases) {
    const Schedule schedule = in_small_tiles(workload, {{"cluster", shape}}, ctas);
    EXPECT_EQ(plan_of(schedule).kernels.at(0).cluster, ctas) << shape;
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(ClustersGpu, OfEveryShapeAreRightOnRaggedTiles) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const auto& [shape, ctas, workload] : kClusterCases) {
    EXPECT_TRUE(is_right_on_device(in_small_tiles(workload, {{"cluster", shape}}, ctas)));
  }
}

TEST(Clusters, PartBothOperandsAndHearOnlyFromTheirRowAndColumn) {
  const kir::Plan plan =
      plan_of(in_small_tiles("matmul m=256 n=48 k=512 layout=nt", {{"cluster", "4x2"}}));
  EXPECT_THAT(box_rows(plan, "A"), ElementsAre(32));
  EXPECT_THAT(box_rows(plan, "B"), ElementsAre(6));
  EXPECT_THAT(kir::to_string(plan), HasSubstr("init empty[s] for 5 arrivals"));
}

TEST(Clusters, AreLaunchedOnlyAsFarAsTheyFit) {
  for (const auto& [shape, ctas] :
       {std::pair{"2x1", 132}, {"2x2", 120}, {"3x1", 117}, {"4x2", 120}}) {
    const Schedule schedule = in_small_tiles("matmul m=4096 n=4096 k=64 layout=nt",
                                             {{"cluster", shape}, {"width", "96"}});
    EXPECT_EQ(plan_of(schedule).kernels.at(0).ctas.as_int(), ctas) << shape;
  }
}

TEST(Prefetches, ComeBeforeTheProducerWaitsAndShareTheMapsOfTheLoads) {
  const auto plan_with = [](const char* steps) {
    return plan_of(in_small_tiles("matmul m=0..200 n=48 k=512 layout=nt",
                                  {{"cluster", "2x2"}, {"prefetch", steps}}));
  };
  EXPECT_THAT(kir::to_string(plan_with("4")),
              ContainsRegex("k0 < 4.*prefetch A_map_2\\[.*prefetch B_map\\[.*await previous "
                            "kernel.*tma_load"));
  EXPECT_EQ(plan_with("4").kernels.at(0).maps.size(), plan_with("0").kernels.at(0).maps.size());
}

TEST(Eviction, ComesFirstByDefaultOnlyForALargeFactorThatIsLoadedOnce) {
  const auto evicted_first = [](std::string_view workload) {
    std::vector<std::string> names;
    const kir::Plan plan = plan_of(in_small_tiles(workload, {{"cluster", "1x1"}}));
    for (const kir::TensorMap& map : plan.kernels.at(0).maps) {
      if (map->eviction == Eviction::kFirst) names.push_back(map->memory->name);
    }
    return names;
  };
  EXPECT_THAT(evicted_first("matmul m=64 n=4800 k=4096 layout=nt"), ElementsAre("B"));
  EXPECT_THAT(evicted_first("matmul m=4096 n=24 k=4096 layout=nt"), ElementsAre("A"));
  EXPECT_THAT(evicted_first("matmul m=128 n=4800 k=4096 layout=nt"), IsEmpty());
  EXPECT_THAT(evicted_first("matmul m=64 n=480 k=4096 layout=nt"), IsEmpty());
}

TEST(Eviction, ReachesEveryKindOfCopyAndIsReplayed) {
  Schedule schedule = in_small_tiles("conv2d n=3 h=7 w=7 c=64 k=48 r=2 s=1", {{"cluster", "2x1"}});
  const std::vector<BlockSite> blocks = blocks_of(state_of(schedule).program);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto is_global = [&](const Access& access) {
      return state_of(schedule).program.buffer(access.buffer).scope == Scope::kGlobal;
    };
    const BlockRef block = schedule.get_block(static_cast<int64_t>(i));
    if (is_global(blocks[i]->target)) schedule.cache_hint(block, kResult, Eviction::kLast);
    if (std::ranges::any_of(loads_of(*blocks[i]), is_global)) {
      schedule.cache_hint(block, 0, Eviction::kFirst);
    }
  }
  const std::string source = source_of(saved_and_replayed(schedule));
  for (const char* function : {"tma_load_im2col_4d_evict_first", "tma_multicast_4d_evict_first",
                               "tma_prefetch_im2col_4d_evict_first", "tma_store_2d_evict_last"}) {
    EXPECT_THAT(source, HasSubstr(function));
  }
  EXPECT_FALSE(fast_binary(plan_of(schedule)).image.empty());
}

TEST(Edges, GetABoxThatEndsWithTheTensor) {
  const kir::Plan plan =
      plan_of(in_small_tiles("matmul m=70 n=48 k=72 layout=nt", {{"cluster", "1x1"}}));
  EXPECT_THAT(box_rows(plan, "A"), ElementsAre(6, 64));
  EXPECT_THAT(box_rows(plan, "B"), ElementsAre(24));
}

TEST(Edges, FollowARangedSize) {
  const Schedule schedule =
      in_small_tiles("matmul m=0..300 n=48 k=72 layout=nt", {{"cluster", "2x2"}}, 4);
  for (const auto& [m, last] : {std::pair{1, 1}, {32, 32}, {33, 1}, {199, 7}}) {
    EXPECT_THAT(box_rows(plan_of(schedule), "A", {m}), ElementsAre(last, 32));
    EXPECT_TRUE(is_right_in_simulator(schedule, {m})) << m;
  }
  EXPECT_TRUE(is_right_in_simulator(schedule, {0}));
}

TEST(Edges, KeepTheirZerosWhereTheyAreUsed) {
  // The rows of these boxes are terms.
  const kir::Plan terms = plan_of(
      in_small_tiles("matmul m=64 n=32 k=72 layout=tn", {{"width", "32"}, {"terms", "64"}}));
  EXPECT_THAT(box_rows(terms, "A"), ElementsAre(64));
  // Whole tiles of partial sums go to the workspace.
  const Schedule parts = in_small_tiles("matmul m=40 n=24 k=512 layout=nt",
                                        {{"split", "2"}, {"split_through", "workspace"}});
  EXPECT_THAT(box_rows(plan_of(parts), "A"), ElementsAre(64));
  EXPECT_TRUE(is_right_in_simulator(parts));
}

}  // namespace
}  // namespace tilewright::testing
