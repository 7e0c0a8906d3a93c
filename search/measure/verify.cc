#include "search/measure/verify.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "analysis/balancing.h"
#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "schedule/queries.h"
#include "search/measure/check.h"

namespace tilewright {
namespace {

using Sizes = std::vector<int64_t>;

/// `points_between` steps by 1/256 of the distance that it has come. A balanced tile's width
/// changes by granules that are a far larger share of it, so no width is skipped.
constexpr int64_t kStepsPerDistance = 256;

Sizes odd_sizes_between(const Sizes& least, std::span<const int64_t> largest) {
  Sizes odd;
  for (size_t i = 0; i < least.size(); ++i) {
    odd.push_back(std::min(std::midpoint(least[i], largest[i]) / 2 * 2 + 1, largest[i]));
  }
  return odd;
}

/// Points on the straight line from `least` to `largest`, in order.
std::vector<Sizes> points_between(const Sizes& least, std::span<const int64_t> largest) {
  int64_t length = 0;
  for (size_t i = 0; i < least.size(); ++i) length = std::max(length, largest[i] - least[i]);
  std::vector<Sizes> points;
  for (int64_t come = 1; come < length; come += 1 + (come / kStepsPerDistance)) {
    const double share = static_cast<double>(come) / static_cast<double>(length);
    Sizes& point = points.emplace_back(least);
    for (size_t i = 0; i < least.size(); ++i) {
      point[i] += std::llround(share * static_cast<double>(largest[i] - least[i]));
    }
  }
  return points;
}

std::vector<Balance> balances_of(const Program& program) {
  std::vector<Balance> balances;
  walk(program, [&](const Stmt& statement, const Position& position) {
    const auto* loop = std::get_if<LoopPtr>(&statement);
    const auto* mode = loop != nullptr ? std::get_if<Distributed>(&(*loop)->mode) : nullptr;
    if (mode != nullptr && mode->granule != 0)
      balances.push_back(balance_of(program, {position, *loop}));
  });
  return balances;
}

/// The width that the loop's version is compiled for; or 0, if a launch has no tile.
int64_t version_at(const Balance& balance, const Program& program, std::span<const int64_t> sizes) {
  const auto value_of = [&](const Index& index) { return value_at(index, program, sizes); };
  if (value_of(balance.extent) == 0 || std::ranges::count(balance.others, 0, value_of) > 0)
    return 0;
  return BalancedCounts(program, balance, value_of).mma_width();
}

}  // namespace

std::vector<Sizes> covering_sizes(const Schedule& schedule, std::span<const int64_t> largest) {
  const Program& program = program_of(schedule);
  Sizes least;
  for (const Var& size : program.sizes) least.push_back(size.range().min);
  std::vector<Sizes> all{least};
  if (Sizes odd = odd_sizes_between(least, largest); odd != least) all.push_back(std::move(odd));
  std::erase_if(all, [&](const Sizes& sizes) { return std::ranges::equal(sizes, largest); });

  for (const Balance& balance : balances_of(program)) {
    std::set versions{int64_t{0}, version_at(balance, program, largest)};
    for (const Sizes& sizes : all) versions.insert(version_at(balance, program, sizes));
    for (Sizes& sizes : points_between(least, largest)) {
      if (versions.insert(version_at(balance, program, sizes)).second)
        all.push_back(std::move(sizes));
    }
  }
  return all;
}

Measurement verify(const Candidate& candidate, const Workload& workload,
                   std::span<const int64_t> sizes, Measurer* measurer, bool brief) {
  if (measurer == nullptr || is_empty(impl_of(workload).program)) {
    const auto failure = check_in_simulator(workload, candidate.plan, sizes, 0);
    return {failure ? Status::kWrong : Status::kRight, failure.value_or("")};
  }
  measurer->prepare(workload, sizes);
  return brief ? measurer->measure_again(candidate, std::nullopt)
               : measurer->race(std::array{&candidate}, false).ours.at(0);
}

std::optional<Measurement> failure_below(const Candidate& candidate, const Workload& workload,
                                         std::span<const int64_t> largest, Measurer* measurer) {
  for (const Sizes& sizes : covering_sizes(candidate.schedule, largest)) {
    Measurement result = verify(candidate, workload, sizes, measurer, /*brief=*/true);
    if (result.status != Status::kRight) return located(std::move(result), workload, sizes);
  }
  return std::nullopt;
}

Measurement verify_up_to(const Candidate& candidate, const Workload& workload,
                         std::span<const int64_t> largest, Measurer* measurer, bool brief) {
  if (auto failure = failure_below(candidate, workload, largest, measurer))
    return std::move(*failure);
  const Measurement result = verify(candidate, workload, largest, measurer, brief);
  return result.status == Status::kRight ? result : located(result, workload, largest);
}

Measurement located(Measurement failure, const Workload& workload, std::span<const int64_t> sizes) {
  if (!sizes.empty()) {
    failure.message += fmt::format(" (at {})", describe_sizes(impl_of(workload).program, sizes));
  }
  return failure;
}

}  // namespace tilewright
