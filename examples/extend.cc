// Adds an instruction, a rule and a postprocessor from outside the library, for the L1 distances
// between rows of bytes. It tunes with them; without a GPU, it checks one of the rule's schedules
// in the simulator. docs/extending.md explains each part.
//
//     extend [DATABASE]

#include <tilewright/scheduling.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

namespace tw = tilewright;
using namespace std::chrono_literals;
using tw::kRest, tw::kResult, tw::Scope, tw::Unit;

namespace {

tw::Workload distances(int rows, int terms) {
  return tw::parse("size N = " + std::to_string(rows) + "\nsize K = " + std::to_string(terms) + R"(
    input A: u8[N, K]
    input B: u8[N, K]
    output D: i32[i: N, j: N] = sum(k: K) abs(A[i, k] - B[j, k]))");
}

/// Adds the absolute differences of four pairs of bytes to a sum, in one instruction.
tw::IntrinsicName register_sad4() {
  return tw::register_intrinsic({
      .name = "sad4",
      .meaning = R"(
        input A: u8[4]
        input B: u8[4]
        output D: i32[] = sum(k: 4) abs(A[k] - B[k]))",
      .code = R"(  unsigned a, b;
  memcpy(&a, A, 4);
  memcpy(&b, B, 4);
  asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(*D) : "r"(a), "r"(b));)",
  });
}

/// Whether the block reduces rows of two matrices of bytes. `tensorize` checks its arithmetic.
bool compares_rows(const tw::BlockInfo& block) {
  const auto reads_row = [&](std::size_t operand) {
    const tw::OperandInfo& load = block.loads[operand];
    return load.type == tw::u8 && load.axes == decltype(load.axes){{operand}, {2}};
  };
  return !block.is_sum_of_products && block.iterators.size() == 3 && block.iterators[2].reduces &&
         block.iterators[2].extent % 16 == 0 && block.loads.size() == 2 && reads_row(0) &&
         reads_row(1) && block.result.is_temporary;
}

/// Each thread holds a square of sums, and 16 bytes of each of its rows, in registers.
void tile_distances(tw::Schedule& s, tw::BlockRef block, const tw::IntrinsicName& sad4) {
  const std::vector<tw::BlockRef> consumers = tw::consumers_of(s, block);
  if (!compares_rows(tw::describe(s, block)) || consumers.size() != 1) return;
  const std::int64_t side = s.sample_categorical("side", {4, 2, 8});
  const std::int64_t rows = s.sample_categorical("thread_rows", {8, 4, 16});

  const tw::BlockRef load_a = s.cache_read(block, 0, Scope::kRegister);
  const tw::BlockRef load_b = s.cache_read(block, 1, Scope::kRegister);
  s.set_scope(block, kResult, Scope::kRegister);
  const std::vector<tw::LoopRef> loops = s.get_loops(block);
  const auto i = s.split(loops[0], {kRest, rows, side});
  const auto j = s.split(loops[1], {kRest, 8, side});
  const auto k = s.split(loops[2], {kRest, 4, 4});
  s.reorder({i[0], j[0], i[1], j[1], k[0], k[1], i[2], j[2], k[2]});
  const tw::LoopRef threads = s.fuse({i[1], j[1]});
  s.bind(i[0], Unit::kGrid);
  s.bind(j[0], Unit::kGrid);
  s.bind(threads, Unit::kThread);
  s.annotate(s.blockize(k[2]), sad4);

  for (const tw::BlockRef load : {load_a, load_b}) {
    s.compute_at(load, k[0]);
    s.vectorize(s.get_loops(load).back());
  }
  s.reverse_compute_at(consumers[0], threads);
}

/// This program's tensors all come from cudaMalloc, so every kernel may use the widest accesses.
void assume_aligned_tensors(tw::Schedule& s) {
  for (const tw::BlockRef block : tw::all_blocks(s)) {
    const tw::BlockInfo info = tw::describe(s, block);
    if (!info.result.is_temporary) s.assume_aligned(block, kResult, 16);
    std::int64_t operand = 0;
    for (const tw::OperandInfo& load : info.loads) {
      if (!load.is_temporary) s.assume_aligned(block, operand, 16);
      ++operand;
    }
  }
}

tw::Kernel tuned(const char* path, const tw::Extensions& extensions) {
  const tw::Workload workload = distances(2048, 512);
  tw::Database database(path);
  const tw::TuneResult result =
      tw::tune(workload, database, {.time = 5s, .extensions = extensions});
  std::cout << result.trials << " trials; the best takes " << result.microseconds.value_or(0)
            << " us\n";
  // Its trace is enough: loading needs the intrinsic, but neither the rule nor the postprocessor.
  return tw::load(workload, database);
}

}  // namespace

int main(int argc, char** argv) try {
  const tw::IntrinsicName sad4 = register_sad4();
  const tw::Extensions extensions{
      .rules = {[&](tw::Schedule& s, tw::BlockRef block) { tile_distances(s, block, sad4); }},
      .postprocs = {assume_aligned_tensors},
  };
  const bool simulate = !tw::has_gpu();
  const tw::Kernel kernel =
      simulate ? tw::sample(distances(50, 32), {.target = "sm_90", .extensions = extensions})
               : tuned(argc > 1 ? argv[1] : "kernels.db", extensions);
  std::cout << kernel.schedule().ir() << "\n";

  if (const auto failure = tw::check(kernel, {.simulate = simulate}).failure) {
    std::cerr << "wrong: " << *failure << "\n";
    return 1;
  }
  const bool uses_sad4 = kernel.source().find("vabsdiff4") != std::string::npos;
  std::cout << "right " << (simulate ? "in the simulator" : "on the GPU")
            << (uses_sad4 ? ", with sad4\n" : ", without sad4\n");
  return uses_sad4 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
