#include <algorithm>
#include <cmath>
#include <ctime>

#include "benchmarks/commands.h"
#include "search/evolve/default_schedule.h"
#include "search/evolve/evolution.h"
#include "search/space/mutators.h"

namespace tilewright::benchmarks {
namespace {

constexpr size_t kPointsTimed = 8;
/// The long look for the model's best climbs from so many records, and breeds so many children.
constexpr size_t kClimbs = 4;
constexpr int64_t kChildrenOfLongLook = 1000;

/// Of the processor, so that other programs do not count.
template <typename Stage>
double milliseconds_of(const Stage& stage) {
  const std::clock_t start = std::clock();
  stage();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// The estimate of `pick`, over the least that a far longer look finds.
double shortfall_of(const Decisions& pick, const DesignSpace& space, const Recording& recording) {
  Rejections unused;
  Evolution evolution(space, unused);
  const Individual* picked = evolution.visit(keeping(pick));
  for (size_t i = 0; i < kClimbs; ++i) {
    const Record& record = recording.records[i * recording.records.size() / kClimbs];
    if (const Individual* start = evolution.visit(keeping(record.decisions)))
      evolution.climb(*start);
  }
  for (const Record& record : recording.records) evolution.visit(keeping(record.decisions));
  Random random(1);
  evolution.breed({}, kChildrenOfLongLook, random);
  return std::exp(picked->features.log_microseconds -
                  evolution.best({})->features.log_microseconds);
}

}  // namespace

void time_stages(std::span<const Recording> recordings) {
  fmt::print("{:<60} rank ms lower ms default ms shortfall\n", "workload");
  for (const Recording& recording : recordings) {
    const DesignSpace space = design_space(recording.workload, recording.target);
    Rejections unused;
    // Each stage by itself, since a search ranks thousands of points in a row and lowers few.
    const auto over_points = [&](const auto& stage) {
      return milliseconds_of([&] {
        for (size_t i = 0; i < kPointsTimed; ++i) {
          stage(recording.records[i * recording.records.size() / kPointsTimed].decisions);
        }
      });
    };
    const double ranking = over_points(
        [&](const Decisions& point) { Evolution(space, unused).visit(keeping(point)); });
    const double lowering =
        over_points([&](const Decisions& point) { try_lower(space, point, unused); });
    std::optional<Decisions> pick;
    const double picking = milliseconds_of([&] { pick = top_pick(space); });
    if (!pick) refuse_as_nothing_valid(space, unused.counted());
    fmt::print("{:<60} {:7.2f} {:8.1f} {:10.0f} {:9.3f}\n", label_of(recording.workload),
               ranking / kPointsTimed, lowering / kPointsTimed, picking,
               shortfall_of(*pick, space, recording));
  }
}

}  // namespace tilewright::benchmarks
