#include "frontend/ranges.h"

#include <algorithm>
#include <ranges>

#include "frontend/preset.h"
#include "frontend/program_text.h"
#include "frontend/text_file.h"
#include "frontend/workload.h"
#include "support/bisect.h"

namespace tilewright {
namespace {

std::vector<Index> argument_extents(const Program& program) {
  std::vector<Index> extents;
  for (const BufferRole role : {BufferRole::kInput, BufferRole::kOutput}) {
    for (const BufferId id : program.with_role(role)) {
      std::ranges::copy(program.buffer(id).shape, std::back_inserter(extents));
    }
  }
  return extents;
}

/// The values of `size` at which an extent that grows with it lies within `wanted`.
Interval values_giving(const Index& extent, const Var& size, Interval wanted) {
  const auto first_reaching = [&](int64_t least) {
    return first_where(size.range().min, size.range().max + 1, [&](int64_t value) {
      return evaluate(extent, [&](const Var&) { return value; }) >= least;
    });
  };
  return {first_reaching(wanted.min), first_reaching(wanted.max + 1) - 1};
}

}  // namespace

std::vector<Interval> ranges_of(const Workload& workload) {
  const std::vector<Var>& sizes = impl_of(workload).program.sizes;
  std::vector<Interval> ranges(sizes.size());
  std::ranges::transform(sizes, ranges.begin(), &Var::range);
  return ranges;
}

std::string range_text(Interval range) {
  if (range.min == range.max) return std::to_string(range.min);
  return fmt::format("{}..{}", range.min, range.max);
}

Workload with_ranges(const Workload& workload, std::span<const Interval> ranges) {
  const std::vector<Var>& sizes = impl_of(workload).program.sizes;
  ensure(ranges.size() == sizes.size(), "each ranged size gets a range");
  if (std::ranges::equal(ranges, ranges_of(workload))) return workload;
  if (impl_of(workload).op.empty()) {
    NamedSizes overrides;
    for (size_t i = 0; i < sizes.size(); ++i) {
      overrides.emplace(sizes[i].name(), Range{ranges[i].min, ranges[i].max});
    }
    return parse_program(workload.text(), overrides);
  }
  constexpr std::string_view kDigits = "0123456789";
  std::string line = workload.text();
  size_t start = line.size();
  for (const size_t size : std::views::reverse(impl_of(workload).sizes_in_line)) {
    const size_t dots = line.rfind("..", start);
    const size_t end = std::min(line.find_first_not_of(kDigits, dots + 2), line.size());
    start = line.find_last_not_of(kDigits, dots - 1) + 1;
    line.replace(start, end - start, range_text(ranges[size]));
  }
  return parse_preset(words_of(line));
}

Workload up_to(const Workload& workload, size_t axis, int64_t last) {
  std::vector<Interval> ranges = ranges_of(workload);
  Interval& range = ranges.at(axis);
  range.max = std::clamp(last, range.min + 1, range.max);
  return with_ranges(workload, ranges);
}

std::optional<std::vector<Interval>> ranges_within(const Workload& part, const Workload& whole) {
  std::vector<Interval> ranges = ranges_of(whole);
  if (impl_of(part).canonical == impl_of(whole).canonical) return ranges;
  const std::vector<Index> wanted = argument_extents(impl_of(part).program);
  const std::vector<Index> extents = argument_extents(impl_of(whole).program);
  if (wanted.size() != extents.size()) return std::nullopt;

  // The tensors' shapes give a guess, and the canonical text is the proof.
  for (size_t i = 0; i < ranges.size(); ++i) {
    const Var& size = impl_of(whole).program.sizes[i];
    const auto is_another = [&](const Var& var) { return var != size; };
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (!extents[axis].mentions(size) || extents[axis].mentions(is_another)) continue;
      const Interval values = values_giving(extents[axis], size, wanted[axis].range());
      ranges[i] = {std::max(ranges[i].min, values.min), std::min(ranges[i].max, values.max)};
    }
    if (ranges[i].min > ranges[i].max) return std::nullopt;
  }
  if (impl_of(with_ranges(whole, ranges)).canonical != impl_of(part).canonical) return std::nullopt;
  return ranges;
}

}  // namespace tilewright
