#include "search/check/indices.h"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "analysis/lookups.h"
#include "analysis/masks.h"

namespace tilewright {
namespace {

/// Any value is valid where only its remainder counts. So many of them are enough.
constexpr int64_t kUnboundedIndices = 1 << 16;

/// Leaves `values` as they are if they have nothing in common with `limits`.
void narrow_to(Interval& values, Interval limits) {
  const Interval common{std::max(values.min, limits.min), std::min(values.max, limits.max)};
  if (common.count() > 0) values = common;
}

/// The values of a term's source at which the term plus `rest` is not negative.
Interval values_where(const Term& term, int64_t rest) {
  Interval values = term.source->range;
  if (term.scale > 0) values.min = ceil_div(-rest, term.scale) * term.lower;
  if (term.scale < 0) values.max = ((floor_div(rest, -term.scale) + 1) * term.lower) - 1;
  return values;
}

/// The statement's value at the sizes of the call, with its lengths as lookups.
Expr value_at_sizes(const Statements& statements, const Block& block) {
  const Program& program = statements.program();
  Substitution actual;
  for (size_t i = 0; i < program.sizes.size(); ++i)
    actual.set(program.sizes[i], statements.sizes()[i]);
  for (const Iterator& iterator : block.iterators) {
    actual.set(iterator.var, Var::below(iterator.var.name(), statements.extent(iterator)));
  }
  return with_bounds_looked_up(program, substitute(block.value, actual),
                               [](BufferId) { return true; });
}

void add_uses(const Expr& value, std::map<BufferId, IndexValues>& uses) {
  for_each_index(value, [&](const Index& index) {
    for_each_whole_lookup(index, [&](const Index& lookup) {
      Interval range = lookup.range();
      if (range.count() > std::numeric_limits<std::int32_t>::max()) {
        narrow_to(range, {0, kUnboundedIndices - 1});
      }
      uses.try_emplace(table_of(*lookup.terms().front().lookup()), IndexValues{range, range});
    });
  });
  for_each_part(value, [&](const Expr& part) {
    const std::optional<Where> mask =
        part.as<Where>() != nullptr ? *part.as<Where>() : as_mask(part);
    if (!mask) return;
    for (const Index& condition : mask->guard.conditions()) {
      for (const Term& term : condition.terms()) {
        if (term.lookup() == nullptr || term.extent != Term::kUnbounded) continue;
        const Interval rest = (condition - Index({term})).range();
        IndexValues& values = uses.at(table_of(*term.lookup()));
        narrow_to(values.useful, values_where(term, rest.max));
        narrow_to(values.full, values_where(term, rest.min));
      }
    }
  });
}

int64_t draw_stray_index(DType type, Interval useful, Random& random) {
  constexpr int64_t kLargest = std::numeric_limits<std::int32_t>::max();
  // Its low word is valid.
  const int64_t wide = type == i64 ? (int64_t{1} << 32) + useful.min : -kLargest - 1;
  return random.pick(
      std::array<int64_t, 6>{-1, kLargest, useful.min - 1, useful.max + 1, -kLargest - 1, wide});
}

}  // namespace

std::map<BufferId, IndexValues> index_values_of(const Statements& statements) {
  std::map<BufferId, IndexValues> uses;
  for (const BlockPtr& block : std::views::reverse(statements.all())) {
    add_uses(value_at_sizes(statements, *block), uses);
    // The integers that a table is computed from are likely to be much like it.
    const auto table = uses.find(block->target.buffer);
    if (table == uses.end() || block->combine) continue;
    for (const Access& load : loads_of(*block)) {
      const DType type = statements.program().buffer(load.buffer).type;
      if (!is_float(type) && type != DType::kBool) uses.try_emplace(load.buffer, table->second);
    }
  }
  return uses;
}

void draw_indices(Tensor& pattern, const IndexValues& values, const InputStyle& style,
                  Random& random) {
  using Values = InputStyle::Values;
  const Interval useful = values.useful;
  const int64_t crowded = random.between(useful.min, useful.max);
  int64_t value = crowded;
  for (int64_t position = 0; position < pattern.elements(); ++position) {
    const int64_t any = random.between(useful.min, useful.max);
    if (style.values == Values::kWhole) {
      value = random.chance(0.1) ? random.pick(std::array{useful.min, useful.max}) : any;
    } else if (style.values == Values::kPrecise) {
      value = random.chance(0.5) ? crowded : any - ((any - useful.min) % 2);
    } else if (style.values == Values::kWide &&
               random.chance(2.0 / static_cast<double>(position + 2))) {
      value = any;
    }
    // The first stays valid, so that a table of one element still reads something.
    const double share = style.values == Values::kWide ? 0.25 : 0.06;
    const bool strays = position > 0 && !style.positive && style.values != Values::kNearConstants &&
                        random.chance(share);
    const int64_t drawn = strays ? draw_stray_index(pattern.type, useful, random) : value;
    pattern.set(position, Scalar::of(pattern.type, static_cast<double>(drawn)));
  }
}

Tensor timing_indices(DType type, const IndexValues& values, std::uint64_t seed) {
  Random random(seed);
  Tensor pattern = Tensor::zeros(type, {InputSource::kLongestPeriod});
  for (int64_t position = 0; position < pattern.elements(); ++position) {
    const int64_t value = random.between(values.full.min, values.full.max);
    pattern.set(position, Scalar::of(type, static_cast<double>(value)));
  }
  return pattern;
}

}  // namespace tilewright
