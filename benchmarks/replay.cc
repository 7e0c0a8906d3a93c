// Searches whose space is the recorded points, and whose card is the recorded times.

#include <fmt/ranges.h>

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <ranges>

#include "analysis/program_facts.h"
#include "benchmarks/commands.h"
#include "frontend/workload.h"
#include "search/evolve/proposer.h"
#include "support/text.h"

namespace tilewright::benchmarks {
namespace {

constexpr double kNearBest = 1.02;
/// Regret is reported after so many trials.
constexpr std::array<size_t, 3> kBudgets{16, 32, 64};
/// In a smaller pool, even a random order soon finds the best.
constexpr size_t kFewestRecords = 30;

struct Known {
  Decisions decisions;
  Estimate estimate;
  /// Empty unless the costs are to be changed.
  std::vector<KernelProfile> kernels;
  double microseconds = 0;
};
/// By the text of their decisions.
using Pool = std::map<std::string, Known>;

Pool pool_of(const Recording& recording, bool with_profiles) {
  const DesignSpace space = design_space(recording.workload, recording.target);
  const std::vector<int64_t> sizes = largest_sizes(impl_of(recording.workload).program);
  Pool pool;
  for (const Record& record : recording.records) {
    const std::optional<Schedule> schedule = schedule_of(space, record);
    if (!schedule) continue;
    const Decisions decisions = decisions_of(state_of(*schedule).trace);
    Known known{decisions, space.estimate(*schedule, sizes), {}, record.microseconds};
    if (with_profiles)
      known.kernels = profiles_of(state_of(*schedule).program, space.target, sizes);
    pool.emplace(to_string(decisions), std::move(known));
  }
  return pool;
}

/// Takes the real rules' decisions, but offers only the options that lead to a recorded point.
void choose_recorded(Schedule& schedule, const Pool& pool) {
  std::vector<const Decisions*> left;
  for (const auto& [text, known] : pool) left.push_back(&known.decisions);
  for (size_t i = 0; i < left.front()->size(); ++i) {
    std::vector<std::string> options;
    for (const Decisions* point : left) {
      if (options.empty() || options.back() != (*point)[i].choice) {
        options.push_back((*point)[i].choice);
      }
    }
    const std::string& name = (*left.front())[i].name;
    const std::string& choice =
        options[schedule.sample_branch(name.substr(0, name.find('#')), options)];
    std::erase_if(left, [&](const Decisions* point) { return (*point)[i].choice != choice; });
  }
}

DesignSpace recorded_space(const Pool& pool) {
  const auto text_of = [](const Schedule& s) { return to_string(decisions_of(state_of(s).trace)); };
  DesignSpace space =
      design_space(parse("matmul m=1 n=1 k=1"), architecture("sm_90").value_or(Target{}));
  space.rules = {[&pool](Schedule& schedule, BlockRef) {
    if (decisions_of(state_of(schedule).trace).empty()) choose_recorded(schedule, pool);
  }};
  space.estimate = [&pool, text_of](const Schedule& schedule, std::span<const int64_t>) {
    return pool.at(text_of(schedule)).estimate;
  };
  space.postprocs = {};
  space.lower = [text_of](Schedule schedule) {
    std::string source = text_of(schedule);
    return Candidate{.schedule = std::move(schedule), .source = std::move(source)};
  };
  space.compile = [](Candidate&) {};
  return space;
}

/// The trials to come near the best, and then the regret in percent after each of kBudgets.
using Score = Eigen::Array<double, 1 + kBudgets.size(), 1>;

/// `next_trial` gives the time of a point that it has not given before.
Score score_of(const Pool& pool, const std::function<double()>& next_trial) {
  const double best =
      std::ranges::min(std::views::values(pool), {}, &Known::microseconds).microseconds;
  Score score = Score::Zero();
  double found = std::numeric_limits<double>::infinity();
  for (size_t trials = 1; found > best && (score[0] == 0 || trials <= kBudgets.back()); ++trials) {
    found = std::min(found, next_trial());
    if (score[0] == 0 && found <= kNearBest * best) score[0] = static_cast<double>(trials);
    const auto budget = std::ranges::find(kBudgets, trials) - kBudgets.begin();
    if (budget < std::ssize(kBudgets)) score[1 + budget] = 100 * ((found / best) - 1);
  }
  return score;
}

/// Measures in the order of the estimates.
Score score_of_analytical_model(const Pool& pool) {
  std::multimap<double, double> times;
  for (const auto& [text, known] : pool) times.emplace(known.estimate.seconds, known.microseconds);
  return score_of(pool, [next = times.begin()]() mutable { return next++->second; });
}

Score score_of_search(const Pool& pool, size_t in_flight, std::uint64_t seed) {
  const DesignSpace space = recorded_space(pool);
  LearnedModel model;
  Rejections unused;
  Proposer proposer(space, model, unused, {}, seed);
  std::deque<Proposal> waiting;
  int64_t attempts = 0;
  return score_of(pool, [&] {
    while (waiting.size() < in_flight && !proposer.spent()) {
      if (auto proposal = proposer.attempt(attempts++, {})) waiting.push_back(std::move(*proposal));
    }
    ensure(!waiting.empty(), "a search reaches every point");
    const double microseconds = pool.at(waiting.front().candidate.source).microseconds;
    model.learn_time(waiting.front().individual->features, microseconds);
    waiting.pop_front();
    return microseconds;
  });
}

void print_scores(std::string_view label, size_t records, const Score& analytical,
                  const Score& search) {
  fmt::print("{:<60} {:>7} | {:6.2f} | {:6.2f}\n", label, records, fmt::join(analytical, " "),
             fmt::join(search, " "));
}

}  // namespace

void replay_searches(std::span<const Recording> recordings, const ReplayOptions& options) {
  fmt::print("Trials to come within 2% of the best, and regret in % after so many trials\n");
  fmt::print("{:<68} | {:<27} | search\n", "", "analytical model alone");
  fmt::print("{0:<60} records | trials {1:>6} | trials {1:>6}\n", "workload",
             fmt::join(kBudgets, " "));
  Score all_analytical = Score::Zero();
  Score all_search = Score::Zero();
  size_t records = 0;
  double count = 0;
  for (const Recording& recording : recordings) {
    if (options.wrong_costs && recording.target.is_cpu()) {
      fail<InputError>("--wrong-costs changes a GPU's costs, and a recording is of a CPU");
    }
    Pool pool = pool_of(recording, options.wrong_costs);
    if (pool.size() < kFewestRecords) continue;
    Score analytical = Score::Zero();
    Score search = Score::Zero();
    for (int run = 0; run < options.seeds; ++run) {
      const std::uint64_t seed = stable_hash(recording.workload.text()) + run;
      if (options.wrong_costs) {
        const Costs costs = wrong_costs(seed);
        for (auto& [text, known] : pool)
          known.estimate = time_of(known.kernels, recording.target, costs);
      }
      analytical += score_of_analytical_model(pool) / options.seeds;
      search += score_of_search(pool, options.in_flight, seed) / options.seeds;
    }
    print_scores(label_of(recording.workload), pool.size(), analytical, search);
    all_analytical += analytical;
    all_search += search;
    records += pool.size();
    ++count;
  }
  if (records == 0) fail<InputError>("no workload has {} records left", kFewestRecords);
  print_scores("mean", records, all_analytical / count, all_search / count);
}

}  // namespace tilewright::benchmarks
