// Searches whose space is the recorded points, and whose card is the recorded times.

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "analysis/program_facts.h"
#include "benchmarks/commands.h"
#include "frontend/workload.h"
#include "search/evolve/proposer.h"

namespace tilewright::benchmarks {
namespace {

constexpr double kNearBest = 1.02;
constexpr int kSeeds = 5;
/// As on 16 cores, so many candidates are picked before the first of them has been measured.
constexpr size_t kInFlight = 16;

struct Known {
  Decisions decisions;
  Estimate estimate;
  double microseconds = 0;
};
/// By the text of their decisions.
using Pool = std::map<std::string, Known>;

Pool pool_of(const Recording& recording) {
  const DesignSpace space = design_space(recording.workload, recording.target);
  const std::vector<int64_t> sizes = largest_sizes(impl_of(recording.workload).program);
  Pool pool;
  for (const Record& record : recording.records) {
    const std::optional<Schedule> schedule = schedule_of(space, record);
    if (!schedule) continue;
    const Decisions decisions = decisions_of(state_of(*schedule).trace);
    pool.emplace(to_string(decisions),
                 Known{decisions, space.estimate(*schedule, sizes), record.microseconds});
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

/// The trials that our search takes to reach `goal`.
double trials_of_search(const Pool& pool, double goal, std::uint64_t seed) {
  const DesignSpace space = recorded_space(pool);
  LearnedModel model;
  Rejections unused;
  Proposer proposer(space, model, unused, {}, seed);
  std::deque<Proposal> waiting;
  int64_t attempts = 0;
  for (int trials = 1;; ++trials) {
    while (waiting.size() < kInFlight && !proposer.spent()) {
      if (auto proposal = proposer.attempt(attempts++, {})) waiting.push_back(std::move(*proposal));
    }
    ensure(!waiting.empty(), "a search reaches every point");
    const double microseconds = pool.at(waiting.front().candidate.source).microseconds;
    if (microseconds <= goal) return trials;
    model.learn_time(waiting.front().individual->features, microseconds);
    waiting.pop_front();
  }
}

}  // namespace

void replay_searches(std::span<const Recording> recordings) {
  constexpr auto kRow = "{:<60} {:>7} {:>6.1f} {:>7.1f} {:>6.1f}\n";
  fmt::print("{:<60} records search physics random\n", "trials to come within 2% of the best");
  std::array<double, 3> sums{};
  size_t records = 0;
  double count = 0;
  for (const Recording& recording : recordings) {
    const Pool pool = pool_of(recording);
    if (pool.empty()) continue;
    std::vector<Known> points;
    for (const auto& [text, known] : pool) points.push_back(known);
    const double goal = kNearBest * std::ranges::min(points, {}, &Known::microseconds).microseconds;
    const auto is_near = [&](const Known& known) { return known.microseconds <= goal; };

    double search = 0;
    for (int seed = 0; seed < kSeeds; ++seed) search += trials_of_search(pool, goal, seed) / kSeeds;
    std::ranges::stable_sort(points, {}, [](const Known& known) { return known.estimate.seconds; });
    const auto analytical =
        static_cast<double>(std::ranges::find_if(points, is_near) - points.begin() + 1);
    // The mean of drawing without replacement.
    const double random = static_cast<double>(points.size() + 1) /
                          static_cast<double>(std::ranges::count_if(points, is_near) + 1);
    fmt::print(kRow, label_of(recording.workload), points.size(), search, analytical, random);
    sums = {sums[0] + search, sums[1] + analytical, sums[2] + random};
    records += points.size();
    ++count;
  }
  if (records == 0) fail<InputError>("no record is left");
  fmt::print(kRow, "mean", records, sums[0] / count, sums[1] / count, sums[2] / count);
}

}  // namespace tilewright::benchmarks
