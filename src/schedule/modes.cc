// The primitives that say how loops and kernels run. analysis/loop_modes.h judges each mode.
//
// None of them changes a nest's shape. Each marks a loop, and a pass of src/lower acts on the mark:
//
//   bind              for i < 2  on warpgroup                            bind_threads
//   parallel          for i < 4  parallel                                emit_cpu_kernel
//   unroll            for k < 4  unrolled                                emit_kernel
//   vectorize         for j < 4  vectorized                              vectorize_accesses
//   distribute        for i < 9  distributed(workers 4, band 8)          emit_kernel
//   balance           for i < 9  distributed(..., balanced by 8)         balance_tiles
//   pair_tiles        for i < 9  distributed(..., paired)                emit_kernel
//   stream_k          for k < 16  ...  streamed(waves 1, least 4)        lower_stream_k
//   multicast         for j < 2  multicast(i1)                           build_mbarrier_pipeline
//   pipeline          for k < 16  pipeline(..., producer warpgroup)      build_mbarrier_pipeline
//                     for k < 16  pipeline(..., producer none)           build_multistage_pipeline
//   prefetch          for k < 16  pipeline(..., prefetch 2)              prefetch_first_steps
//   overlap           for j < 8  overlapped                              overlap_iterations
//   ping_pong         for j < 8  overlapped(ping-pong)                   overlap_iterations
//   dependent_launch  dependent launch, a mark on the whole program      emit_kernel

#include <algorithm>
#include <utility>

#include "analysis/loop_modes.h"
#include "analysis/stream_k.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

void set_mode(Program& program, NodeId id, LoopMode mode) {
  Loop loop = *locate<Loop>(program, id);
  require_serial(loop);
  loop.mode = std::move(mode);
  update(program, std::move(loop));
  check_loop_mode(program, locate<Loop>(program, id));
}

void bind_loop(Program& program, const LoopSite& loop, Unit unit) {
  set_mode(program, loop->id, Bound{unit});
}

void parallelize_loop(Program& program, const LoopSite& loop) {
  set_mode(program, loop->id, Parallel{});
}

void unroll_loop(Program& program, const LoopSite& loop) {
  set_mode(program, loop->id, Unrolled{});
}

void vectorize_loop(Program& program, const LoopSite& loop) {
  set_mode(program, loop->id, Vectorized{});
}

void distribute_loops(Program& program, const std::vector<LoopSite>& loops, int64_t workers,
                      int64_t band) {
  require_directly_nested(loops);
  if (workers < 1 || band < 1) refuse("the workers and the band must be positive");
  for (const LoopSite& loop : loops) set_mode(program, loop->id, Distributed{workers, band});
}

void stream_loop(Program& program, const LoopSite& loop, int64_t waves, int64_t least) {
  if (std::min(waves, least) < 1 || !std::in_range<std::int32_t>(std::max(waves, least))) {
    refuse("the waves and the least iterations must be positive, and fit in 32 bits");
  }
  streamed_sums(program, loop);
  for (const LoopPtr& outer : loop.loops) {
    Loop tiles = *locate<Loop>(program, outer->id);
    auto* distribution = std::get_if<Distributed>(&tiles.mode);
    if (distribution == nullptr) continue;
    if (distribution->stream) refuse("a loop of these tiles is streamed already");
    if (distribution->granule != 0) refuse("balanced tiles cannot be streamed");
    if (distribution->is_paired) refuse("paired tiles cannot be streamed");
    distribution->stream = {loop->id, waves, least};
    update(program, std::move(tiles));
  }
}

void balance_loop(Program& program, const LoopSite& site, int64_t granule) {
  Loop loop = *site;
  auto* distribution = std::get_if<Distributed>(&loop.mode);
  if (distribution == nullptr) refuse("loop {} is not distributed", loop.var.name());
  if (granule < 1) refuse("a granule must be positive, not {}", granule);
  distribution->granule = granule;
  update(program, std::move(loop));
  check_loop_mode(program, locate<Loop>(program, site->id));
}

void pair_loop(Program& program, const LoopSite& site) {
  Loop loop = *site;
  auto* distribution = std::get_if<Distributed>(&loop.mode);
  if (distribution == nullptr) refuse("loop {} is not distributed", loop.var.name());
  distribution->is_paired = true;
  update(program, std::move(loop));
  check_loop_mode(program, locate<Loop>(program, site->id));
}

void multicast_loop(Program& program, const LoopSite& loop, const LoopSite& rank) {
  set_mode(program, loop->id, Multicast{rank->id});
}

void pipeline_loop(Program& program, const LoopSite& loop, const std::vector<BlockSite>& fills,
                   int64_t depth, int64_t lag, std::optional<Unit> producer) {
  Pipelined pipeline{{}, depth, lag, producer};
  for (const BlockSite& fill : fills) pipeline.fills.push_back(fill->id);
  set_mode(program, loop->id, std::move(pipeline));
}

void overlap_loop(Program& program, const LoopSite& loop) {
  set_mode(program, loop->id, Overlapped{});
}

void take_turns(Program& program, const LoopSite& site) {
  Loop loop = *site;
  if (!std::holds_alternative<Overlapped>(loop.mode)) {
    refuse("loop {} is not overlapped", loop.var.name());
  }
  loop.mode = Overlapped{.takes_turns = true};
  update(program, std::move(loop));
}

void launch_dependently(Program& program) { program.dependent_launch = true; }

void prefetch_loop(Program& program, const LoopSite& site, int64_t steps) {
  Loop loop = *site;
  auto* pipeline = std::get_if<Pipelined>(&loop.mode);
  if (pipeline == nullptr || !pipeline->producer) {
    refuse("loop {} has no producer to prefetch for it", loop.var.name());
  }
  if (!program.dependent_launch) refuse("only a dependent launch leaves time to prefetch");
  if (steps < 1) refuse("the steps to prefetch must be positive, not {}", steps);
  pipeline->prefetched = steps;
  update(program, std::move(loop));
}

}  // namespace

constinit const Primitive kBind = declare<bind_loop>("bind", {"loop", "unit"});
constinit const Primitive kParallel = declare<parallelize_loop>("parallel", {"loop"});
constinit const Primitive kUnroll = declare<unroll_loop>("unroll", {"loop"});
constinit const Primitive kVectorize = declare<vectorize_loop>("vectorize", {"loop"});
constinit const Primitive kDistribute =
    declare<distribute_loops>("distribute", {"loops", "workers", "band"});
constinit const Primitive kStreamK = declare<stream_loop>("stream_k", {"loop", "waves", "least"});
constinit const Primitive kBalance = declare<balance_loop>("balance", {"loop", "granule"});
constinit const Primitive kMulticast = declare<multicast_loop>("multicast", {"loop", "rank"});
constinit const Primitive kPipeline =
    declare<pipeline_loop>("pipeline", {"loop", "fills", "depth", "lag", "producer"});
constinit const Primitive kPairTiles = declare<pair_loop>("pair_tiles", {"loop"});
constinit const Primitive kOverlap = declare<overlap_loop>("overlap", {"loop"});
constinit const Primitive kPingPong = declare<take_turns>("ping_pong", {"loop"});
constinit const Primitive kDependentLaunch = declare<launch_dependently>("dependent_launch", {});
constinit const Primitive kPrefetch = declare<prefetch_loop>("prefetch", {"loop", "steps"});

void Schedule::bind(LoopRef loop, Unit unit) { record(*state_, kBind, loop, unit); }

void Schedule::parallel(LoopRef loop) { record(*state_, kParallel, loop); }

void Schedule::unroll(LoopRef loop) { record(*state_, kUnroll, loop); }

void Schedule::vectorize(LoopRef loop) { record(*state_, kVectorize, loop); }

void Schedule::distribute(const std::vector<LoopRef>& loops, int64_t workers, int64_t band) {
  record(*state_, kDistribute, loops, workers, band);
}

void Schedule::stream_k(LoopRef loop, int64_t waves, int64_t least) {
  record(*state_, kStreamK, loop, waves, least);
}

void Schedule::balance(LoopRef loop, int64_t granule) { record(*state_, kBalance, loop, granule); }

void Schedule::multicast(LoopRef loop, LoopRef rank) { record(*state_, kMulticast, loop, rank); }

void Schedule::pipeline(LoopRef loop, const std::vector<BlockRef>& fills, int64_t depth,
                        int64_t lag, std::optional<Unit> producer) {
  record(*state_, kPipeline, loop, fills, depth, lag, producer);
}

void Schedule::pair_tiles(LoopRef loop) { record(*state_, kPairTiles, loop); }

void Schedule::overlap(LoopRef loop) { record(*state_, kOverlap, loop); }

void Schedule::ping_pong(LoopRef loop) { record(*state_, kPingPong, loop); }

void Schedule::dependent_launch() { record(*state_, kDependentLaunch); }

void Schedule::prefetch(LoopRef loop, int64_t steps) { record(*state_, kPrefetch, loop, steps); }

}  // namespace tilewright
