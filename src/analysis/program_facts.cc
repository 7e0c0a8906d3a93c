#include "analysis/program_facts.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/contraction.h"
#include "ir/tree.h"
#include "support/text.h"

namespace tilewright {
namespace {

bool sums_products(const BlockSite& block) { return factors_of(*block).has_value(); }

double steps_of(const Block& block, const Program& program, std::span<const int64_t> sizes) {
  double steps = 1;
  for (const Iterator& iterator : block.iterators) {
    steps *= static_cast<double>(value_at(iterator.extent, program, sizes));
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

int64_t value_at(const Index& index, const Program& program, std::span<const int64_t> sizes) {
  return evaluate(index, [&](const Var& size) {
    return sizes[std::ranges::find(program.sizes, size) - program.sizes.begin()];
  });
}

std::string describe_sizes(const Program& program, std::span<const int64_t> sizes) {
  auto value = sizes.begin();
  return join(program.sizes, " ",
              [&](const Var& size) { return fmt::format("{}={}", size.name(), *value++); });
}

int64_t round_size_within(Interval sizes) {
  const auto at = [&](double share) {
    const double ratio = static_cast<double>(sizes.max) / static_cast<double>(sizes.min);
    return static_cast<double>(sizes.min) * std::pow(ratio, share);
  };
  const auto largest = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(sizes.max)));
  for (int64_t unit = largest; unit > 1; unit /= 2) {
    const int64_t round = std::llround(at(0.5) / static_cast<double>(unit)) * unit;
    if (at(0.3) <= static_cast<double>(round) && static_cast<double>(round) <= at(0.7))
      return round;
  }
  return std::llround(at(0.5));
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
