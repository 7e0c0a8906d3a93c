#include "search/program_facts.h"

#include <algorithm>
#include <cmath>

#include "analysis/contraction.h"
#include "ir/tree.h"

namespace tilewright {
namespace {

bool sums_products(const BlockSite& block) { return factors_of(*block).has_value(); }

double steps_of(const Block& block, const Program& program, std::span<const int64_t> sizes) {
  const auto value_of = [&](const Var& size) {
    return sizes[std::ranges::find(program.sizes, size) - program.sizes.begin()];
  };
  double steps = 1;
  for (const Iterator& iterator : block.iterators) {
    steps *= static_cast<double>(evaluate(iterator.extent, value_of));
  }
  return steps;
}

}  // namespace

std::vector<int64_t> largest_sizes(const Program& program) {
  std::vector<int64_t> sizes;
  sizes.reserve(program.sizes.size());
  for (const Var& size : program.sizes) sizes.push_back(size.range().max);
  return sizes;
}

int64_t round_size_within(Interval sizes) {
  constexpr int64_t kRound = 8;
  const int64_t middle =
      std::llround(std::sqrt(static_cast<double>(sizes.min) * static_cast<double>(sizes.max)));
  const int64_t round = (middle + kRound / 2) / kRound * kRound;
  return sizes.min <= round && round <= sizes.max ? round : middle;
}

bool is_empty(const Program& program) {
  return std::ranges::all_of(program.with_role(BufferRole::kOutput), [&](BufferId output) {
    return std::ranges::any_of(program.buffer(output).shape,
                               [](const Index& extent) { return extent.range().max <= 0; });
  });
}

bool has_sum_of_products(const Program& program) {
  return std::ranges::any_of(blocks_of(program), sums_products);
}

double count_operations(const Program& program, std::span<const int64_t> sizes) {
  double terms = 0;
  double steps = 0;
  for (const BlockSite& block : blocks_of(program)) {
    (sums_products(block) ? terms : steps) += steps_of(*block, program, sizes);
  }
  return terms > 0 ? 2 * terms : steps;
}

}  // namespace tilewright
