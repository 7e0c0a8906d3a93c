#include <Eigen/Cholesky>
#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/program_facts.h"
#include "benchmarks/commands.h"
#include "frontend/workload.h"
#include "search/cost/gpu_model.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright::benchmarks {
namespace {

struct Parameter {
  std::string_view name;
  double Costs::* member;
};
constexpr std::array kParameters{
    Parameter{"warpgroup_matrix", &Costs::warpgroup_matrix},
    Parameter{"warp_matrix", &Costs::warp_matrix},
    Parameter{"drain", &Costs::drain},
    Parameter{"step", &Costs::step},
    Parameter{"barrier_step", &Costs::barrier_step},
    Parameter{"exposed_ahead", &Costs::exposed_ahead},
    Parameter{"instruction", &Costs::instruction},
    Parameter{"index_step", &Costs::index_step},
    Parameter{"producer_instruction", &Costs::producer_instruction},
    Parameter{"lone_warp", &Costs::lone_warp},
    Parameter{"tile_pass", &Costs::tile_pass},
    Parameter{"warp_pass", &Costs::warp_pass},
    Parameter{"shared_pass", &Costs::shared_pass},
    Parameter{"global_pass", &Costs::global_pass},
    Parameter{"link_byte", &Costs::link_byte},
    Parameter{"l2_byte", &Costs::l2_byte},
    Parameter{"received_byte", &Costs::received_byte},
    Parameter{"stored_byte", &Costs::stored_byte},
    Parameter{"mapped_stored_byte", &Costs::mapped_stored_byte},
    Parameter{"awaited_byte", &Costs::awaited_byte},
    Parameter{"remote_byte", &Costs::remote_byte},
    Parameter{"box_line", &Costs::box_line},
    Parameter{"extra_line", &Costs::extra_line},
    Parameter{"gathered_line", &Costs::gathered_line},
    Parameter{"outside_row", &Costs::outside_row},
    Parameter{"stored_line", &Costs::stored_line},
    Parameter{"box", &Costs::box},
    Parameter{"store_handover", &Costs::store_handover},
    Parameter{"dram_read", &Costs::dram_read},
    Parameter{"dram_write", &Costs::dram_write},
    Parameter{"usable_l2", &Costs::usable_l2},
    Parameter{"matrix_energy", &Costs::matrix_energy},
    Parameter{"pass_energy", &Costs::pass_energy},
    Parameter{"l2_byte_energy", &Costs::l2_byte_energy},
    Parameter{"dram_byte_energy", &Costs::dram_byte_energy},
    Parameter{"refill", &Costs::refill},
    Parameter{"dram_refill", &Costs::dram_refill},
    Parameter{"round_trip", &Costs::round_trip},
    Parameter{"stage_hold", &Costs::stage_hold},
    Parameter{"lag_hold", &Costs::lag_hold},
    Parameter{"tile", &Costs::tile},
    Parameter{"exposed_to_cta", &Costs::exposed_to_cta},
    Parameter{"exposed_to_ping_pong", &Costs::exposed_to_ping_pong},
    Parameter{"phased_matrix", &Costs::phased_matrix},
    Parameter{"phased_instruction", &Costs::phased_instruction},
    Parameter{"special_instruction", &Costs::special_instruction},
    Parameter{"phase_latency", &Costs::phase_latency},
    Parameter{"phase_step", &Costs::phase_step},
    Parameter{"phase_tile", &Costs::phase_tile},
    Parameter{"phase_reload", &Costs::phase_reload},
    Parameter{"prefetch_gain", &Costs::prefetch_gain},
    Parameter{"exposed_overlapped", &Costs::exposed_overlapped},
    Parameter{"exposed_in_turns", &Costs::exposed_in_turns},
    Parameter{"phase_sharpness", &Costs::phase_sharpness},
    Parameter{"phase_hold", &Costs::phase_hold},
    Parameter{"cta_start", &Costs::cta_start},
    Parameter{"cta_life", &Costs::cta_life},
    Parameter{"dependent_cta_start", &Costs::dependent_cta_start},
    Parameter{"launch", &Costs::launch},
    Parameter{"plain_launch", &Costs::plain_launch},
    Parameter{"pipeline_start", &Costs::pipeline_start},
    Parameter{"cluster_launch", &Costs::cluster_launch},
    Parameter{"cluster_sum", &Costs::cluster_sum},
    Parameter{"sharpness", &Costs::sharpness},
    Parameter{"card_sharpness", &Costs::card_sharpness},
};
static_assert(sizeof(Costs) == kParameters.size() * sizeof(double), "every cost is listed");

/// A record that is slower than the best by this, in its logarithm, counts half.
constexpr double kHalfWeightAt = 0.25;
/// Errors above this count less than their square, so that an odd kernel cannot bend the fit.
constexpr double kOutlier = 0.06;
/// The model's pick is blurred over estimates this close, so that its regret has a gradient.
constexpr double kBlur = 0.015;
// Against the errors within a workload: its common error, its regret, and each cost's change.
constexpr double kLevelWeight = 0.35;
constexpr double kRegretWeight = 0.6;
constexpr double kChangeWeight = 0.15;
constexpr int kFittingRounds = 25;

struct Point {
  const Record* record = nullptr;
  std::vector<KernelProfile> kernels;
  /// The logarithm of its time over the best of its workload.
  double regret = 0;
};

/// What the fit needs of a recording.
struct Table {
  const Recording* recording = nullptr;
  Target target;
  std::vector<Point> points;
  double best_microseconds = 0;

  /// For each point, the logarithm of its estimate over the best time.
  Eigen::ArrayXd estimates(const Costs& costs) const {
    Eigen::ArrayXd logs(points.size());
    for (Eigen::Index i = 0; i < logs.size(); ++i) {
      logs[i] = std::log(seconds_of(points[i].kernels, target, costs) * 1e6 / best_microseconds);
    }
    return logs;
  }
  Eigen::ArrayXd regrets() const {
    return Eigen::ArrayXd::NullaryExpr(std::ssize(points),
                                       [this](Eigen::Index i) { return points[i].regret; });
  }
};

std::vector<Table> tables_of(std::span<const Recording> recordings) {
  std::vector<Table> tables;
  size_t skipped = 0;
  for (const Recording& recording : recordings) {
    if (recording.target.is_cpu()) continue;
    const DesignSpace space = design_space(recording.workload, recording.target);
    const std::vector<int64_t> sizes = largest_sizes(impl_of(recording.workload).program);
    Table table{&recording, space.target};
    for (const Record& record : recording.records) {
      const std::optional<Schedule> schedule = schedule_of(space, record);
      if (!schedule) continue;
      table.points.push_back(
          {&record, profiles_of(state_of(*schedule).program, space.target, sizes)});
    }
    skipped += recording.records.size() - table.points.size();
    if (table.points.empty()) continue;
    std::ranges::stable_sort(table.points, {},
                             [](const Point& point) { return point.record->microseconds; });
    table.best_microseconds = table.points.front().record->microseconds;
    for (Point& point : table.points) {
      point.regret = std::log(point.record->microseconds / table.best_microseconds);
    }
    tables.push_back(std::move(table));
  }
  fmt::print("skipped {} records that the rules no longer offer\n", skipped);
  if (tables.empty()) fail<InputError>("no record is left");
  return tables;
}

/// How the estimates of one workload compare with its times, in logarithms.
struct Errors {
  /// What all its estimates are off by; and each one's further error, weighted.
  double level = 0;
  Eigen::ArrayXd scatter;
  double regret = 0;
  double blurred_regret = 0;
};

Errors errors_of(const Table& table, const Costs& costs) {
  const Eigen::ArrayXd estimates = table.estimates(costs);
  const Eigen::ArrayXd regrets = table.regrets();
  Eigen::ArrayXd weights = 1 / (1 + regrets / kHalfWeightAt);
  weights /= weights.sum();
  Eigen::Index pick = 0;
  const Eigen::ArrayXd chances = ((estimates.minCoeff(&pick) - estimates) / kBlur).exp();
  const double level = (weights * (estimates - regrets)).sum();
  const Eigen::ArrayXd errors = estimates - regrets - level;
  return {level, weights.sqrt() * errors / (1 + (errors / kOutlier).square()).sqrt().sqrt(),
          regrets[pick], (chances * regrets).sum() / chances.sum()};
}

/// The built-in costs, each times the exponential of its change.
Costs changed_by(const Eigen::VectorXd& changes) {
  Costs costs;
  for (Eigen::Index i = 0; i < changes.size(); ++i) {
    costs.*kParameters.at(i).member *= std::exp(changes[i]);
  }
  return costs;
}

Eigen::VectorXd residuals_of(std::span<const Table* const> tables, const Eigen::VectorXd& changes) {
  std::vector<double> all;
  for (const double change : changes) all.push_back(kChangeWeight * change);
  for (const Table* table : tables) {
    const Errors errors = errors_of(*table, changed_by(changes));
    all.insert(all.end(), errors.scatter.begin(), errors.scatter.end());
    all.push_back(kLevelWeight * errors.level);
    all.push_back(kRegretWeight * errors.blurred_regret);
  }
  return Eigen::VectorXd::Map(all.data(), std::ssize(all));
}

/// By Levenberg and Marquardt's method.
Costs fitted_to(std::span<const Table* const> tables) {
  constexpr double kStep = 1e-3;
  constexpr double kMostDamping = 1e4;
  Eigen::VectorXd changes = Eigen::VectorXd::Zero(kParameters.size());
  Eigen::VectorXd residuals = residuals_of(tables, changes);
  double damping = 0.1;
  for (int round = 0; round < kFittingRounds && damping < kMostDamping; ++round) {
    Eigen::MatrixXd slopes(residuals.size(), changes.size());
    for (Eigen::Index i = 0; i < changes.size(); ++i) {
      const Eigen::VectorXd nudged = changes + kStep * Eigen::VectorXd::Unit(changes.size(), i);
      slopes.col(i) = (residuals_of(tables, nudged) - residuals) / kStep;
    }
    for (; damping < kMostDamping; damping *= 4) {
      Eigen::MatrixXd normal = slopes.transpose() * slopes;
      normal.diagonal().array() += damping;
      const Eigen::VectorXd tried = changes - normal.llt().solve(slopes.transpose() * residuals);
      Eigen::VectorXd after = residuals_of(tables, tried);
      if (after.squaredNorm() >= residuals.squaredNorm()) continue;
      changes = tried;
      residuals = std::move(after);
      damping /= 3;
      break;
    }
  }
  return changed_by(changes);
}

/// `costs` has an entry for each table.
void print_errors(std::span<const Table> tables, std::span<const Costs> costs) {
  constexpr auto kRow = "{:<60} {:>7} {:>6.3f} {:>7.3f} {:>6.3f}\n";
  fmt::print("{:<60} records  level scatter regret\n", "workload");
  Eigen::Array3d sum = Eigen::Array3d::Zero();
  size_t records = 0;
  for (size_t i = 0; i < tables.size(); ++i) {
    const Errors errors = errors_of(tables[i], costs[i]);
    const double scatter = errors.scatter.matrix().norm();
    fmt::print(kRow, label_of(tables[i].recording->workload), tables[i].points.size(),
               std::exp(errors.level), scatter, std::exp(errors.regret));
    sum += Eigen::Array3d(std::abs(errors.level), scatter, errors.regret);
    records += tables[i].points.size();
  }
  const Eigen::Array3d mean = sum / static_cast<double>(tables.size());
  fmt::print(kRow, "mean", records, std::exp(mean[0]), mean[1], std::exp(mean[2]));
}

void print_points(const Table& table) {
  constexpr double kLeastShare = 0.1;
  fmt::print("{}\n", label_of(table.recording->workload));
  for (const auto& [record, kernels, regret] : table.points) {
    const Estimate estimate = time_of(kernels, table.target, {});
    fmt::print("{:8.2f} {:8.2f}  {} |", record->microseconds, estimate.seconds * 1e6,
               to_string(record->decisions));
    for (const auto& [name, value] : estimate.features) {
      if (name.ends_with("_share") && value >= kLeastShare) fmt::print(" {}={:.2f}", name, value);
    }
    fmt::print("\n");
  }
}

}  // namespace

Costs wrong_costs(std::uint64_t seed) {
  Random random(seed);
  Costs costs;
  for (const Parameter& parameter : kParameters)
    costs.*parameter.member *= random.chance(0.5) ? 2 : 0.5;
  return costs;
}

void judge(std::span<const Recording> recordings, bool each_record) {
  const std::vector<Table> tables = tables_of(recordings);
  if (each_record) std::ranges::for_each(tables, print_points);
  print_errors(tables, std::vector<Costs>(tables.size()));
}

void fit(std::span<const Recording> recordings, size_t folds) {
  const std::vector<Table> tables = tables_of(recordings);
  const auto fitted_without = [&](const auto& is_held_out) {
    std::vector<const Table*> kept;
    for (const Table& table : tables) {
      if (!is_held_out(table)) kept.push_back(&table);
    }
    return fitted_to(kept);
  };
  if (folds >= 2) {
    // All the recordings of one workload are in one fold.
    const auto fold_of = [&](const Table& table) {
      return Random(stable_hash(table.recording->workload.text())).next() % folds;
    };
    std::vector<Costs> fits;
    fits.reserve(folds);
    for (size_t fold = 0; fold < folds; ++fold) {
      fits.push_back(fitted_without([&](const Table& table) { return fold_of(table) == fold; }));
    }
    std::vector<Costs> costs;
    costs.reserve(tables.size());
    for (const Table& table : tables) costs.push_back(fits[fold_of(table)]);
    fmt::print("\nEach workload, by a fit that did not see it:\n");
    print_errors(tables, costs);
  }
  const Costs costs = fitted_without([](const Table&) { return false; });
  fmt::print("\nFitted to all:\n");
  print_errors(tables, std::vector(tables.size(), costs));
  for (const auto& [name, member] : kParameters) {
    fmt::print("  double {} = {:.4g};\n", name, costs.*member);
  }
}

}  // namespace tilewright::benchmarks
