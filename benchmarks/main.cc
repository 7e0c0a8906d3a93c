#include <CLI/CLI.hpp>

#include "benchmarks/commands.h"
#include "search/api/search.h"
#include "support/map_to_vector.h"

int main(int argc, char** argv) try {
  using namespace tilewright;              // NOLINT(google-build-using-namespace)
  using namespace tilewright::benchmarks;  // NOLINT(google-build-using-namespace)
  CLI::App app("Benchmarks of the cost model and the search");
  app.require_subcommand(1);

  std::vector<std::string> workloads;
  size_t points = 30;
  std::string target = "auto";
  std::vector<std::string> families;
  CLI::App* recorder = app.add_subcommand("record", "Time a sample of each workload's space");
  recorder->callback([&] {
    record(map_to_vector(workloads, [&](const std::string& text) {
      return record_job(text, measurable_target(target), families, points);
    }));
  });
  recorder->add_option("--target", target, "As for tune");
  recorder->add_option("--intrinsics", families, "As for tune")
      ->delimiter(',')
      ->allow_extra_args(false);
  recorder
      ->add_option("workloads", workloads,
                   "Preset lines or programs, and any parts: `TEXT @ a=1 b=2 @ a=2`")
      ->required();
  recorder->add_option("--points", points, "Of each workload, or of each part of its space")
      ->check(CLI::PositiveNumber);

  double factor = 10;
  CLI::App* longer = app.add_subcommand("longer", "Race each winner with a longer search's");
  longer->add_option("workloads", workloads, "Preset lines, or programs")->required();
  longer->add_option("--factor", factor, "How many times as long")->check(CLI::PositiveNumber);
  longer->callback([&] {
    for (const std::string& text : workloads) duel_with_longer_search(parse(text), factor);
  });

  // Primes, in about equal ratios. Tuning a range prefers multiples of 8 and the ends of waves.
  std::vector<int64_t> sizes{5, 23, 59, 101, 199, 331, 557, 809, 1201, 1811, 2657, 3701};
  CLI::App* range = app.add_subcommand("range", "Race a range's kernels with ones for each size");
  range->add_option("workloads", workloads, "Each with one ranged size")->required();
  range->add_option("--sizes", sizes, "The sizes to compare at")->delimiter(',');
  std::filesystem::path rivals = "rivals.db";
  range->add_option("--db", rivals, "Keeps the kernels for single sizes, for the next run");
  range->callback([&] {
    Store store(rivals);
    for (const std::string& text : workloads) duel_with_fixed_sizes(parse(text), sizes, store);
  });

  std::filesystem::path database;
  int64_t subjects = 10'000;
  int64_t trials = 1'000'000;
  CLI::App* lookup = app.add_subcommand("lookup", "Time finding a winner in a large database");
  lookup->add_option("file", database, "Filled with made-up trials, if it is missing")->required();
  lookup->add_option("--workloads", subjects, "How many")->check(CLI::PositiveNumber);
  lookup->add_option("--trials", trials, "In all")->check(CLI::PositiveNumber);
  lookup->callback([&] { time_lookups(database, subjects, trials); });

  std::vector<std::filesystem::path> files;
  const auto add_reader = [&](const char* name, const char* help, auto run) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("files", files, "Recordings")->required();
    return command->callback([&files, run] { run(read_recordings(files)); });
  };
  bool each_record = false;
  size_t folds = 4;
  add_reader("judge", "Rank the records by the built-in costs", [&](const auto& recordings) {
    judge(recordings, each_record);
  })->add_flag("--each", each_record, "Print every record");
  add_reader("fit", "Fit the costs to the records", [&](const auto& recordings) {
    fit(recordings, folds);
  })->add_option("--folds", folds, "Groups of workloads to hold out in turn");
  ReplayOptions replay;
  CLI::App* replayer =
      add_reader("replay", "Compare the search with the analytical model alone",
                 [&](const auto& recordings) { replay_searches(recordings, replay); });
  replayer->add_option("--seeds", replay.seeds, "Searches of each workload")
      ->check(CLI::PositiveNumber);
  replayer->add_option("--in-flight", replay.in_flight, "Candidates picked ahead of their times")
      ->check(CLI::PositiveNumber);
  replayer->add_flag("--wrong-costs", replay.wrong_costs, "Double or halve each cost of the GPU");
  add_reader("stages", "Time the host's stages", time_stages);

  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "search_bench: {}\n", error.what());
  return 1;
}
