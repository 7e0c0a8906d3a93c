#include <algorithm>
#include <cstdio>
#include <future>
#include <sstream>

#include "analysis/program_facts.h"
#include "benchmarks/commands.h"
#include "frontend/workload.h"
#include "search/api/search.h"
#include "search/evolve/default_schedule.h"
#include "search/evolve/evolution.h"
#include "search/space/mutators.h"
#include "support/map_to_vector.h"
#include "support/parallel.h"

namespace tilewright::benchmarks {
namespace {

constexpr size_t kDrawsPerPoint = 60;
/// In logarithms of estimates: points nearer than the first say the same, and those further from
/// the best than the second are hopeless.
constexpr double kNearlyEqual = 0.001;
constexpr double kHopeless = 0.7;
/// A race has so many points, beside the first point, by which races are compared.
constexpr size_t kPointsInRace = 15;

/// Two thirds are the analytical model's favourites among those drawn, and the others lie evenly
/// among the rest.
std::vector<Decisions> sample_points(const DesignSpace& space, const Decisions& kept,
                                     size_t count) {
  Rejections unused;
  Evolution evolution(space, unused);
  std::vector<const Individual*> drawn(kDrawsPerPoint * count);
  in_parallel(drawn.size(), compile_threads(),
              [&](size_t i) { drawn[i] = evolution.visit(completing(kept, Random(i).next())); });
  std::erase(drawn, nullptr);
  const auto cost = [](const Individual* each) { return each->features.log_microseconds; };
  std::ranges::stable_sort(drawn, {}, cost);
  std::vector<const Individual*> ranked;
  for (const Individual* each : drawn) {
    if (!ranked.empty() && cost(each) > cost(ranked.front()) + kHopeless) break;
    if (ranked.empty() || cost(each) > cost(ranked.back()) + kNearlyEqual) ranked.push_back(each);
  }

  const size_t favourites = count - (count / 3);
  std::vector<Decisions> points;
  for (size_t i = 0; i < std::min(count, ranked.size()); ++i) {
    const bool is_spread = i >= favourites && ranked.size() > count;
    const size_t skipped =
        is_spread ? (i + 1 - favourites) * (ranked.size() - count) / (count / 3) : 0;
    points.push_back(ranked[i + skipped]->decisions);
  }
  return points;
}

struct Sample {
  std::vector<Decisions> points;
  /// Empty where a point does not build.
  std::vector<std::optional<Candidate>> candidates;
};

Sample build_sample(const RecordJob& job, Measurer& measurer) {
  auto reference = std::async([&] { measurer.build_reference(job.space.workload); });
  auto first = std::async([&] { return top_pick(job.space); });
  Sample sample;
  for (const Decisions& kept : job.kept) {
    std::ranges::move(sample_points(job.space, kept, job.points),
                      std::back_inserter(sample.points));
  }
  if (const std::optional<Decisions> point = first.get()) {
    std::erase(sample.points, *point);
    sample.points.insert(sample.points.begin(), *point);
  }
  sample.candidates.resize(sample.points.size());
  Rejections rejections;
  in_parallel(sample.points.size(), compile_threads(), [&](size_t i) {
    sample.candidates[i] = try_build(job.space, sample.points[i], rejections);
  });
  fmt::print(stderr, "{}{}\n", label_of(job.space.workload), to_string(rejections.counted()));
  reference.get();
  return sample;
}

std::vector<Record> race_sample(const Sample& sample, Measurer& measurer) {
  std::vector<size_t> built;
  for (size_t i = 0; i < sample.points.size(); ++i) {
    if (sample.candidates[i]) built.push_back(i);
  }
  std::vector<Record> records;
  for (size_t first = 1; first < built.size(); first += kPointsInRace) {
    std::vector<size_t> entries{built.front()};
    for (size_t i = first; i < std::min(first + kPointsInRace, built.size()); ++i) {
      entries.push_back(built[i]);
    }
    const Race race = measurer.race_briefly(map_to_vector(
        entries, [&](size_t i) -> const Candidate* { return &sample.candidates[i].value(); }));
    const auto time_of = [&](size_t i) { return race.ours[i].timing.value().apart_or_not(); };
    for (size_t i = 0; i < entries.size(); ++i) {
      const Decisions& point = sample.points[entries[i]];
      if (!race.ours[i].timing) {
        fmt::print(stderr, "{} failed: {}\n", to_string(point), race.ours[i].message);
      } else if (race.ours[0].timing && (i != 0 || records.empty())) {
        const double drift = records.empty() ? 1 : time_of(0) / records.front().microseconds;
        records.push_back({point, time_of(i) / drift});
      }
    }
  }
  return records;
}

Problem problem_of(const RecordJob& job) {
  return {job.space.workload, largest_sizes(impl_of(job.space.workload).program)};
}

}  // namespace

RecordJob record_job(const std::string& text, const Target& target,
                     const std::vector<std::string>& families, size_t points) {
  std::istringstream parts(text);
  std::string part;
  std::getline(parts, part, '@');
  RecordJob job{design_space(parse(part), target, families), {}, points};
  while (std::getline(parts, part, '@')) {
    Decisions& kept = job.kept.emplace_back();
    std::istringstream words(part);
    for (std::string word; words >> word;) {
      kept.push_back({word.substr(0, word.find('=')), word.substr(word.find('=') + 1)});
    }
  }
  if (job.kept.empty()) job.kept.emplace_back();
  return job;
}

void record(std::span<const RecordJob> jobs) {
  // On a GPU, so many workloads are compiled while one is timed.
  constexpr size_t kJobsAhead = 2;
  const Target& target = jobs.front().space.target;
  const std::unique_ptr<Measurer> measurer = make_measurer(target);
  measurer->expect(map_to_vector(jobs, problem_of));
  fmt::print("# {}. `search_bench record`, timed apart\n", target.card);
  std::vector<std::future<Sample>> samples;
  for (size_t i = 0; i < jobs.size(); ++i) {
    while (samples.size() < std::min(i + 1 + (target.is_cpu() ? 0 : kJobsAhead), jobs.size())) {
      samples.push_back(std::async(std::launch::async, build_sample,
                                   std::cref(jobs[samples.size()]), std::ref(*measurer)));
    }
    const Sample sample = samples[i].get();
    const auto [workload, sizes] = problem_of(jobs[i]);
    measurer->prepare(workload, sizes);
    fmt::print("{}\n", to_string(Recording{workload, target, race_sample(sample, *measurer)}));
    std::fflush(stdout);
  }
}

}  // namespace tilewright::benchmarks
