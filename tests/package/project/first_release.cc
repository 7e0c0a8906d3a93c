// What a program against the first release may say. It is compiled and linked, and never run. Later
// releases must build it unchanged: see docs/deployment.md.

#include <tilewright/scheduling.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tw = tilewright;
using namespace std::chrono_literals;

std::vector<tw::Workload> every_workload() {
  return {
      tw::parse("matmul m=1 n=1 k=1"),
      tw::scatter({.shape = {8, tw::Range{1, 8}},
                   .indices = {4, 1},
                   .axis = 0,
                   .reduce = "add",
                   .dtype = tw::f32,
                   .index_dtype = tw::i64,
                   .allow = {"atomics"}}),
      tw::argwhere({.shape = {8, 8}, .capacity = 8, .dtype = tw::f16}),
      tw::matmul({.m = tw::Range{.min = 1, .max = 8},
                  .n = 8,
                  .k = 8,
                  .batch = 2,
                  .dtype = tw::u8,
                  .b_dtype = tw::i8,
                  .out_dtype = tw::i32,
                  .layout = "nt",
                  .lda = 8,
                  .ldb = 8,
                  .ldc = 8,
                  .epilogue = {"relu"},
                  .allow = {"atomics"}}),
      tw::conv2d({.n = 1,
                  .h = 8,
                  .w = 8,
                  .c = 8,
                  .k = 8,
                  .r = 3,
                  .s = 3,
                  .stride = {2, 1},
                  .pad = {0, 0, 1, 1},
                  .dilation = 1,
                  .groups = 1,
                  .dtype = tw::e4m3,
                  .w_dtype = tw::e5m2,
                  .out_dtype = tw::bf16,
                  .layout = "nchw",
                  .epilogue = {"bias"},
                  .allow = {"fp8_sums"}}),
  };
}

double tune_and_launch(const tw::Workload& workload, void* memory) try {
  tw::set_log_sink([](tw::LogLevel, std::string_view) {}, tw::LogLevel::kWarning);
  const tw::Extensions extensions{.rules = {[](tw::Schedule&, tw::BlockRef) {}},
                                  .postprocs = {[](tw::Schedule&) {}},
                                  .cost = [](const tw::Estimate& estimate) {
                                    const tw::Feature& feature = estimate.features.at(0);
                                    return feature.name.empty() ? estimate.seconds : feature.value;
                                  }};
  const auto on_progress = [](const tw::Progress& now) {
    return now.trials > now.failed || now.best_microseconds || now.elapsed < 1s;
  };
  tw::Database database(workload.text());
  const tw::TuneResult tuned = tw::tune(workload, database,
                                        {.time = 5s,
                                         .trials = 9,
                                         .seed = 1,
                                         .target = tw::has_gpu() ? "cuda" : "cpu",
                                         .intrinsics = {"none"},
                                         .on_progress = on_progress,
                                         .extensions = extensions});

  tw::Kernel kernel = tw::load(workload, database, {.target = "auto"});
  for (const tw::Origin origin :
       {tw::Origin::kOtherCard, tw::Origin::kDefault, tw::Origin::kGiven}) {
    if (kernel.origin() != origin) continue;
    kernel = tw::sample(
        workload, {.seed = 1, .target = "sm_90", .intrinsics = {"mma"}, .extensions = extensions});
  }
  kernel({memory, nullptr}, {.sizes = {1}, .workspace = memory, .stream = nullptr});
  kernel(std::vector<tw::Argument>{memory});
  kernel = tw::build(tw::Schedule::from_json(kernel.schedule({1}).to_json()));
  const tw::CheckResult checked = tw::check(kernel, {.simulate = true, .sizes = {1}});
  if (checked.failure || kernel.source({1}).size() < kernel.workspace_bytes()) return tuned.spread;
  return tuned.trials > tuned.failed ? *tuned.microseconds : *checked.microseconds;
} catch (const tw::InputError&) {
  return 0;
} catch (const tw::ScheduleError&) {
  return 0;
}

std::string every_step(const tw::Workload& workload) {
  tw::Schedule s(workload, "sm_90");
  const tw::BlockRef block = s.get_block(0);
  const tw::LoopRef loop = s.get_loops(block).at(0);
  s.sample_branch("branch", {"a", "b"});
  s.reorder(s.split(loop, s.sample_perfect_tile("tile", loop, 2, 8)));
  s.merge({s.fuse(s.split(loop, {tw::kRest, s.sample_categorical("width", {8, 16})}))});
  for (const tw::Unit unit : {tw::Unit::kGrid, tw::Unit::kCluster, tw::Unit::kWarpgroup,
                              tw::Unit::kWarp, tw::Unit::kThread}) {
    s.bind(loop, unit);
  }
  s.parallel(loop);
  s.unroll(loop);
  s.vectorize(loop);
  s.distribute({loop}, 132, 8);
  s.stream_k(loop, 1, 4);
  s.balance(loop, 8);
  s.cache_hint(s.reindex(std::vector{block}, 0, tw::Scope::kShared), 0, tw::Eviction::kFirst);
  s.multicast(loop, loop);
  s.pipeline(loop, {s.reindex(block, 0, tw::Scope::kShared)}, 4, 1, tw::Unit::kWarp);
  s.compute_at(s.cache_read(block, 0, tw::Scope::kRegister), loop);
  s.compute_inline(s.cache_read(std::vector{block}, 0, tw::Scope::kGlobal));
  s.reverse_compute_at(s.cache_write(block, tw::Scope::kCluster, {block}), loop);
  s.reverse_compute_inline(s.rfactor(loop));
  s.pad(s.decompose_reduction(block, loop), {8});
  s.transform_block_layout(block, {{0, 1}});
  s.split_iterator(block, 0, 8);
  s.convert_factor(block, 0, tw::f16);
  s.hoist_cast(block, 0);
  s.narrow_sums(block);
  s.set_scope(block, tw::kResult, tw::Scope::kShared);
  s.transform_layout(block, 0, {1, 0}, 64);
  s.swizzle(block, 0, 128);
  s.storage_align(block, 0, 8);
  s.multi_buffer(block, 0, 2);
  s.assume_aligned(block, 0, 16);
  const tw::IntrinsicName mine =
      tw::register_intrinsic({.name = "mine", .meaning = "", .code = "", .architecture = 80});
  const tw::TileRef tile = s.blockize(loop);
  s.annotate(tile, mine);
  s.annotate_init(tile, {.family = "wmma_fill", .types = {tw::f32}, .sizes = {16}});
  s.unannotate(tile);
  s.tensorize(s.get_tile(block), mine);
  s.dependent_launch();
  s.prefetch(loop, 2);
  return s.ir() + s.trace() + s.workload().text();
}

bool every_query(tw::Schedule& schedule) {
  const tw::BlockRef block = tw::all_blocks(schedule).at(0);
  const tw::BlockInfo info = tw::describe(schedule, tw::producers_of(schedule, block).at(0));
  const tw::IteratorInfo& iterator = info.iterators.at(0);
  const tw::OperandInfo& load = info.loads.at(0);
  const tw::LoopInfo loop = tw::describe(schedule, schedule.get_loops(block).at(0));
  const tw::TargetInfo target = tw::describe_target(schedule);
  return tw::consumers_of(schedule, block).empty() && info.name == info.result.buffer &&
         info.is_sum_of_products && info.is_unscheduled && iterator.reduces &&
         iterator.extent == loop.extent && iterator.is_ranged == loop.is_ranged && loop.bound_to &&
         load.type == tw::DType::kBool && load.scope == tw::Scope::kGlobal && load.is_temporary &&
         load.axes.empty() && target.architecture == 90 &&
         target.vector_bytes < target.vector_registers &&
         target.processors < target.shared_bytes_per_cta;
}

std::vector<tw::Rule> every_tiling(const tw::IntrinsicName& name) {
  const tw::IntrinsicGroup group{.name = "mine",
                                 .init = name,
                                 .load_a = name,
                                 .load_b = name,
                                 .compute = name,
                                 .store = name,
                                 .trans_a = true,
                                 .trans_b = true};
  const tw::TilingSettings settings{
      .structure = "SSRSR",
      .binds = {tw::Unit::kGrid, tw::Unit::kWarp},
      .max_innermost_factor = 2,
      .vector_lengths = {8},
      .reads = {.need = tw::Reuse::Need::kMust, .levels = {3}, .scope = tw::Scope::kShared},
      .writes = {.need = tw::Reuse::Need::kNo}};
  return {tw::intrinsic_tiling(
              {group, tw::wmma_group(tw::Scope::kShared, tw::f16, tw::f32, true, false)}, settings),
          tw::plain_tiling(settings)};
}
