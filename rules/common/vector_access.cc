#include "rules/common/vector_access.h"

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "ir/target.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The points of the block at which the access differs.
double reach_of(const Block& block, const Access& access) {
  double reach = 1;
  for (const Iterator& iterator : block.iterators) {
    if (axes_following(access, iterator.var) != 0) {
      reach *= static_cast<double>(iterator.extent.range().max);
    }
  }
  return reach;
}

/// The bytes that divide the offset of each run of `lane`, or 0 if a run is not contiguous.
int64_t run_alignment(const Buffer& buffer, const std::vector<Index>& indices, const Var& lane) {
  const std::vector<Stride> strides = strides_of(buffer);
  Index start = Index(lane) * -1;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (buffer.shape[axis] != 1) start += indices[axis] * strides[axis].divisor();
  }
  if (start.mentions(lane)) return 0;
  const int64_t elements = std::gcd(start.divisor(), lane.range().count());
  return std::gcd(elements * byte_size(buffer.type), kWidestAccessBytes);
}

/// Assumes of each global operand the alignment that `wanted` gives for its buffer and its access.
template <typename Wanted>
void assume_alignments(Schedule& schedule, BlockRef block, Wanted wanted) {
  const BlockSite site = site_of(schedule, block);
  const std::vector<Access> loads = loads_of(*site);
  for (int64_t operand = kResult; operand < std::ssize(loads); ++operand) {
    const Access& access = operand == kResult ? site->target : loads[operand];
    const Buffer& buffer = program_of(schedule).buffer(access.buffer);
    if (buffer.scope != Scope::kGlobal) continue;
    const int64_t bytes = wanted(buffer, access);
    if (bytes > std::max(buffer.alignment, byte_size(buffer.type))) {
      schedule.assume_aligned(block, operand, bytes);
    }
  }
}

}  // namespace

std::vector<Access> global_accesses(const Program& program, const Block& block) {
  std::vector<Access> accesses = loads_of(block);
  accesses.push_back(block.target);
  std::erase_if(accesses, [&](const Access& access) {
    return program.buffer(access.buffer).scope != Scope::kGlobal;
  });
  return accesses;
}

int64_t axes_following(const Access& access, const Var& var) {
  return std::ranges::count_if(access.indices,
                               [&](const Index& index) { return index.mentions(var); });
}

bool is_contiguous_along(const Program& program, const Access& access, const Var& first,
                         const Var& second) {
  const std::optional<size_t> axis = contiguous_axis(program.buffer(access.buffer));
  return axis && access.indices[*axis].mentions(first) && !access.indices[*axis].mentions(second);
}

bool runs_along_memory(const Program& program, const Access& access, const Iterator& iterator) {
  if (iterator.extent == 1) return false;
  const Buffer& buffer = program.buffer(access.buffer);
  const std::vector<Stride> strides = strides_of(buffer);
  const auto steps_by_one = [&](const Term& term) {
    return term.var() == iterator.var && term.scale == 1 && term.lower == 1;
  };
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis].as_constant() != 1 || buffer.shape[axis] == 1) continue;
    return std::ranges::any_of(access.indices[axis].terms(), steps_by_one);
  }
  return false;
}

bool reduces_along_memory(const Program& program, const Block& block) {
  const std::vector<Access> loads = loads_of(block);
  if (loads.empty()) return false;
  const Access largest =
      std::ranges::max(loads, {}, [&](const Access& load) { return reach_of(block, load); });
  std::vector<Iterator> along = block.iterators;
  std::erase_if(along,
                [&](const Iterator& it) { return !runs_along_memory(program, largest, it); });
  return !along.empty() && std::ranges::all_of(along, &Iterator::reduces);
}

int64_t widest_vector(const Program& program, const Block& block, const Iterator& iterator) {
  int64_t widest = 1;
  for (const Access& access : global_accesses(program, block)) {
    if (!runs_along_memory(program, access, iterator)) continue;
    widest = std::max(widest, kWidestAccessBytes / byte_size(program.buffer(access.buffer).type));
  }
  return widest;
}

int64_t longest_vector(const Program& program, const Block& block, size_t iterator) {
  int64_t longest = 1;
  const auto consider = [&](const Access& access, const Guard& own) {
    const Buffer& buffer = program.buffer(access.buffer);
    if (buffer.scope != Scope::kGlobal) return;
    const Guard guard = Guard(own).require_all(block.guard);
    const Access flat = flattened(program, access);
    const std::vector<Stride> strides = flattened_strides(buffer);
    for (int64_t length = kWidestAccessBytes / byte_size(buffer.type); length > longest;
         length /= 2) {
      if (is_one_vector(flat, strides, guard, block.iterators[iterator].var, length)) {
        longest = length;
      }
    }
  };
  consider(block.target, {});
  for_each_load(block.value, consider);
  return longest;
}

void assume_vector_alignment(Schedule& schedule, BlockRef block, int64_t elements) {
  assume_alignments(schedule, block, [&](const Buffer& buffer, const Access&) {
    return std::min(row_alignment(buffer), elements * byte_size(buffer.type));
  });
}

void assume_aligned_loads(Schedule& schedule, BlockRef block, int64_t bytes) {
  const auto loads = std::ssize(loads_of(*site_of(schedule, block)));
  for (int64_t load = 0; load < loads; ++load) schedule.assume_aligned(block, load, bytes);
}

void vectorize_aligned(Schedule& schedule, BlockRef block, LoopRef loop) {
  schedule.vectorize(loop);
  const BlockSite site = site_of(schedule, block);
  assume_alignments(schedule, block, [&](const Buffer& buffer, const Access& access) {
    return run_alignment(buffer, bindings_of(*site)(access.indices), site.loops.back()->var);
  });
}

}  // namespace tilewright
