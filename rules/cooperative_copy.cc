#include "rules/cooperative_copy.h"

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kLongestVectorBytes = 16;
/// The most rounds of a copy that are unrolled, which is how many loads a thread has in flight.
constexpr int64_t kUnrolledRounds = 16;

struct GlobalAccess {
  /// As an operand of its block.
  int64_t operand = kResult;
  Access access;
  Guard guard;
};

std::vector<GlobalAccess> copied_accesses(const Program& program, const Block& block) {
  std::vector<GlobalAccess> accesses{{kResult, block.target, block.guard}};
  for_each_load(block.value, [&](const Access& load, const Guard& guard) {
    accesses.push_back({std::ssize(accesses) - 1, load, Guard(guard).require_all(block.guard)});
  });
  std::erase_if(accesses, [&](const GlobalAccess& one) {
    return program.buffer(one.access.buffer).scope != Scope::kGlobal;
  });
  return accesses;
}

bool is_one_vector(const Buffer& buffer, const GlobalAccess& global, const Iterator& iterator,
                   int64_t length) {
  const Var within = Var::below("within", length);
  const Substitution in_vectors(
      iterator.var, Var::below("vector", ceil_div(iterator.extent, length)) * length + within);
  const std::vector<Stride> strides = strides_of(buffer);
  Index start = Index(within) * -1;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const Index index = in_vectors(global.access.indices[axis]);
    if (const auto stride = strides[axis].as_constant()) {
      start += index * *stride;
    } else if (index.mentions(within) || strides[axis].divisor() % length != 0) {
      return false;
    }
  }
  return !start.mentions(within) && start.divisor() % length == 0 &&
         std::ranges::none_of(global.guard.conditions(), [&](const Index& condition) {
           return (in_vectors(condition) / length).mentions(within);
         });
}

int64_t vector_length(const Program& program, const GlobalAccess& global,
                      const Iterator& iterator) {
  const Buffer& buffer = program.buffer(global.access.buffer);
  int64_t length = kLongestVectorBytes / byte_size(buffer.type);
  while (length > 1 && !is_one_vector(buffer, global, iterator, length)) length /= 2;
  return length;
}

void assume_aligned_vectors(Schedule& schedule, BlockRef copy, size_t iterator, int64_t most) {
  const BlockSite block = site_of(schedule, copy);
  for (const GlobalAccess& global : copied_accesses(program_of(schedule), *block)) {
    const Program& program = program_of(schedule);
    const Buffer& buffer = program.buffer(global.access.buffer);
    const int64_t length =
        std::min(most, vector_length(program, global, block->iterators[iterator]));
    const int64_t bytes = length * byte_size(buffer.type);
    if (length > 1 && bytes > buffer.alignment)
      schedule.assume_aligned(copy, global.operand, bytes);
  }
}

}  // namespace

int64_t longest_vector(const Program& program, const Block& block, size_t iterator) {
  int64_t longest = 1;
  for (const GlobalAccess& global : copied_accesses(program, block)) {
    longest = std::max(longest, vector_length(program, global, block.iterators[iterator]));
  }
  return longest;
}

void lay_out_rows(Schedule& schedule, BlockRef writer, size_t across, size_t along, int64_t panel) {
  const BlockSite block = site_of(schedule, writer);
  const std::vector<Index>& indices = block->target.indices;
  const auto axis_of = [&](size_t iterator) -> size_t {
    return std::ranges::find(indices, Index(block->iterators[iterator].var)) - indices.begin();
  };
  const std::vector<int64_t> order =
      order_ending_in(indices.size(), {axis_of(across), axis_of(along)});
  if (panel != 0 || !std::ranges::is_sorted(order)) {
    schedule.transform_layout(writer, kResult, order, panel);
  }
}

void copy_cooperatively(Schedule& schedule, BlockRef copy, const TileShape& shape, int64_t threads,
                        int64_t length, const std::optional<IntrinsicName>& intrinsic) {
  assume_aligned_vectors(schedule, copy, shape.along, length);
  const std::vector<LoopRef> loops = own_loops(schedule, copy);
  move_inward(schedule, loops, {shape.across, shape.along});
  const std::vector<LoopRef> row = schedule.split(loops[shape.along], {kRest, length});
  const int64_t rounds = ceil_div(shape.rows * shape.row_length / length, threads);
  const std::vector<LoopRef> parts =
      schedule.split(schedule.fuse({loops[shape.across], row[0]}),
                     {kRest, std::gcd(rounds, kUnrolledRounds), threads});
  schedule.reorder({parts[2], parts[0], parts[1]});
  schedule.bind(parts[2], Unit::kThread);
  schedule.unroll(parts[1]);
  if (intrinsic) {
    schedule.annotate(schedule.blockize(row[1]), *intrinsic);
  } else {
    schedule.vectorize(row[1]);
  }
}

}  // namespace tilewright
