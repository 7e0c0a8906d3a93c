// Schedules a Hopper matmul by hand, saves its trace, and checks it: on an sm_90 GPU, beside what
// the tuner finds, or else in the simulator. docs/scheduling.md outlines the steps.
//
//     hand_schedule [TRACE.json [DATABASE]]

#include <tilewright/scheduling.h>

#include <chrono>
#include <exception>
#include <fstream>
#include <iostream>
#include <vector>

namespace tw = tilewright;
using namespace std::chrono_literals;
using tw::kRest, tw::kResult, tw::Scope, tw::Unit;

namespace {

/// The blocks of the kernel, in the order in which data passes through them.
struct Blocks {
  tw::BlockRef load_a;
  tw::BlockRef load_b;
  tw::BlockRef product;
  tw::BlockRef finish;
  tw::BlockRef stage;
  tw::BlockRef store;
};

/// Global memory, shared memory, registers, and back.
Blocks add_buffers(tw::Schedule& s) {
  Blocks b{.product = s.get_block(0), .finish = s.get_block(1)};
  b.load_a = s.reindex(b.product, 0, Scope::kShared);
  b.load_b = s.reindex(b.product, 1, Scope::kShared);
  s.set_scope(b.product, kResult, Scope::kRegister);
  b.store = s.cache_write(b.finish, Scope::kShared);
  b.stage = s.cache_write(b.finish, Scope::kRegister);
  s.pad(b.product, {128, 256, 64});

  for (const tw::BlockRef copy : {b.load_a, b.load_b, b.stage}) s.swizzle(copy, kResult, 128);
  s.multi_buffer(b.stage, kResult, 2);
  s.assume_aligned(b.load_a, 0, 16);
  s.assume_aligned(b.load_b, 0, 16);
  s.assume_aligned(b.store, kResult, 16);
  return b;
}

/// A block that has been moved has one loop of its own for each iterator: here rows, then columns.
tw::LoopRef rows_of(tw::Schedule& s, tw::BlockRef block) { return s.get_loops(block).end()[-2]; }
tw::LoopRef columns_of(tw::Schedule& s, tw::BlockRef block) { return s.get_loops(block).back(); }

/// Each CTA takes tiles of 128 x 256. Two warpgroups multiply, while a third fills a ring of four
/// slots. Returns the loop that holds one tile.
tw::LoopRef tile_product(tw::Schedule& s, const Blocks& b) {
  const std::vector<tw::LoopRef> loops = s.get_loops(b.product);
  const auto i = s.split(loops[0], {kRest, 2, 64});
  const auto j = s.split(loops[1], {kRest, 256});
  const auto k = s.split(loops[2], {kRest, 4, 16});
  s.reorder({i[0], j[0], k[0], i[1], k[1], i[2], j[1], k[2]});
  s.distribute({i[0], j[0]}, /*workers=*/132, /*band=*/8);
  s.bind(i[1], Unit::kWarpgroup);
  s.unroll(k[1]);
  s.annotate(s.blockize(i[2]), {"wgmma", {tw::f16}, {256}});

  s.compute_at(b.load_a, k[0]);
  s.compute_at(b.load_b, k[0]);
  s.annotate(s.blockize(rows_of(s, b.load_a)), {"tma_load", {tw::f16}, {128, 64}});
  s.annotate(s.blockize(rows_of(s, b.load_b)), {"tma_load", {tw::f16}, {256, 64}});
  s.pipeline(k[0], {b.load_a, b.load_b}, /*depth=*/4, /*lag=*/1, Unit::kWarpgroup);
  return j[0];
}

/// Each warpgroup finishes its 64 rows in registers, and stores them 64 columns at a time.
void place_epilogue(tw::Schedule& s, const Blocks& b, tw::LoopRef tile) {
  s.reverse_compute_at(b.finish, tile);
  const auto rows = s.split(rows_of(s, b.finish), {2, 64});
  const auto columns = s.split(columns_of(s, b.finish), {4, 64});
  s.reorder({columns[0], rows[1]});
  s.bind(rows[0], Unit::kWarpgroup);

  s.reverse_compute_at(b.stage, columns[0]);
  const auto warps = s.split(rows_of(s, b.stage), {4, 16});
  const auto squares = s.split(columns_of(s, b.stage), {4, 16});
  s.reorder({squares[0], warps[1]});
  s.bind(warps[0], Unit::kWarp);
  s.annotate(s.blockize(warps[1]), {"stmatrix", {tw::f16}, {16}});

  s.reverse_compute_at(b.store, columns[0]);
  s.annotate(s.blockize(rows_of(s, b.store)), {"tma_store", {tw::f16}, {64, 64}});
}

}  // namespace

int main(int argc, char** argv) try {
  const bool simulate = !tw::has_gpu();
  const tw::Workload workload =
      tw::parse(simulate ? "matmul m=200 n=256 k=320 layout=nt epilogue=bias,relu"
                         : "matmul m=4096 n=4096 k=4096 layout=nt epilogue=bias,relu");
  tw::Schedule schedule(workload, "sm_90");
  const Blocks blocks = add_buffers(schedule);
  place_epilogue(schedule, blocks, tile_product(schedule, blocks));

  // Building runs the postprocessors, which tensorize each annotated tile.
  const tw::Kernel kernel = tw::build(schedule);
  std::cout << kernel.schedule().ir() << "\n";

  const char* path = argc > 1 ? argv[1] : "hand_schedule.json";
  if (!(std::ofstream(path) << kernel.schedule().to_json() << "\n" << std::flush)) {
    std::cerr << "cannot write " << path << "\n";
    return 2;
  }
  std::cout << "saved; `tilewright replay " << path << "` rebuilds it\n";

  const tw::CheckResult result = tw::check(kernel, {.simulate = simulate});
  if (result.failure) {
    std::cerr << "wrong: " << *result.failure << "\n";
    return 1;
  }
  if (simulate) {
    std::cout << "right in the simulator\n";
    return 0;
  }
  tw::Database database(argc > 2 ? argv[2] : "kernels.db");
  const tw::TuneResult tuned = tw::tune(workload, database, {.time = 5s});
  std::cout << "right, in " << result.microseconds.value_or(0) << " us; the tuner's best takes "
            << tuned.microseconds.value_or(0) << " us\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
