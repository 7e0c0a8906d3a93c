#include "search/cost/gpu_counts.h"

#include <algorithm>

#include "analysis/loop_modes.h"
#include "analysis/strides.h"
#include "ir/target.h"

namespace tilewright {
namespace {

double count_distinct(std::vector<int64_t> addresses, int64_t unit) {
  for (int64_t& address : addresses) address = floor_div(address, unit);
  std::ranges::sort(addresses);
  return static_cast<double>(std::ranges::unique(addresses).begin() - addresses.begin());
}

double divisions_in(const Index& index) {
  double count = 0;
  for (const Term& term : index.terms()) {
    const auto is_costly = [](int64_t n) { return (n & (n - 1)) != 0; };
    count += (is_costly(term.lower) ? 1 : 0) + (is_costly(term.extent) ? 1 : 0);
  }
  return count;
}

/// Stands in for a lookup: its neighbouring elements lie far apart, as random indices do.
Index scattered(const Lookup& lookup, Interval range) {
  constexpr int64_t kStep = 61;
  Index place;
  for (const Index& index : lookup.indices) {
    place = (place + replace_lookups(index, scattered)) * kStep % range.count();
  }
  return place;
}

/// An access as a byte offset, in terms of the loops. Dynamic strides get their values.
Index byte_offset(const Program& program, const BlockSite& block, const Access& access,
                  const std::function<int64_t(const Var&)>& size_of) {
  const Buffer& buffer = program.buffer(access.buffer);
  const std::vector<Stride> strides = strides_of(buffer);
  Index offset;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    int64_t stride = strides[axis].factor;
    for (const Index& size : strides[axis].sizes) stride *= evaluate(size, size_of);
    offset += replace_lookups(access.indices[axis], scattered) * stride;
  }
  return bindings_of(*block)(offset * byte_size(buffer.type));
}

}  // namespace

WarpAccess warp_access(const Program& program, const BlockSite& block, const Access& access,
                       const std::function<int64_t(const Var&)>& size_of) {
  const Buffer& buffer = program.buffer(access.buffer);
  const bool is_global = buffer.scope == Scope::kGlobal;
  const int64_t element = byte_size(buffer.type);
  const Index offset = byte_offset(program, block, access, size_of);
  const auto at = [&](const Var& moved, int64_t value) {
    return evaluate(offset, [&](const Var& var) { return var == moved ? value : var.range().min; });
  };
  WarpAccess result{.index_work = divisions_in(offset)};
  for_each_load(block->value, [&](const Access& load, const Guard& guard) {
    if (load == access) result.index_work += static_cast<double>(guard.conditions().size());
  });
  if (block.loops.empty()) return result;

  // A shared buffer's layout is taken to have been chosen for its accesses.
  const Loop& last = *block.loops.back();
  const bool is_contiguous = !is_global || at(last.var, 1) - at(last.var, 0) == element;
  const int64_t widest =
      is_global ? std::clamp(buffer.alignment, element, kWidestAccessBytes) : kWidestAccessBytes;
  const auto lanes = std::ranges::find(block.loops, std::optional(Unit::kThread),
                                       [](const LoopPtr& loop) { return unit_of(*loop); });
  if (lanes == block.loops.end()) {
    // A fragment has 8 rows of 4 pairs in each access.
    result.width = is_contiguous && widest > element ? 2 : 1;
    const double bytes = result.width * static_cast<double>(element * kWarpThreads);
    const double rows = is_contiguous ? 8 : 4;
    result.passes = is_global ? rows : std::max(1.0, bytes / kLineBytes);
    result.waste = std::max(1.0, rows * kSectorBytes / bytes);
    return result;
  }

  const bool is_vector = block.tile || std::holds_alternative<Vectorized>(last.mode);
  const int64_t bytes =
      is_vector && offset.mentions(last.var) &&
              (!is_global || !(offset - Index(last.var) * element).mentions(last.var))
          ? std::min(last.var.range().count() * element, std::max(widest, element))
          : element;
  std::vector<int64_t> addresses;
  for (int64_t lane = 0; lane < std::min(kWarpThreads, (*lanes)->var.range().count()); ++lane) {
    addresses.push_back(at((*lanes)->var, lane));
  }
  const double needed = count_distinct(addresses, 1) * static_cast<double>(bytes);
  result.width = static_cast<double>(bytes) / static_cast<double>(element);
  result.passes =
      is_global ? count_distinct(addresses, kLineBytes) : std::max(1.0, needed / kLineBytes);
  result.waste = std::max(1.0, count_distinct(addresses, kSectorBytes) * kSectorBytes / needed);
  return result;
}

}  // namespace tilewright
