#include "cli/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <new>
#include <string_view>

#include "cli/output.h"
#include "frontend/preset.h"
#include "frontend/text_file.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"
#include "support/version.h"

namespace tilewright::cli {
namespace {

constexpr std::array<std::string_view, 8> kStageNames{"program", "space",   "trace",  "json",
                                                      "ir",      "lowered", "source", "ptx"};

constexpr const char* kExamples =
    R"(
A WORKLOAD is a preset with its keys, a .tw program, or files of shapes
(lists of presets, CSV tables, cuBLASLt logs, TunableOp files and ONNX models):
  tilewright tune matmul m=4096 n=4096 k=4096 dtype=f16 layout=nt
  tilewright show workloads/gemm.tw --as source
  tilewright bench workloads/large.txt)";

std::string help_on_workloads() {
  return fmt::format(
      "{}\n\nThe presets take key=value words. The keys in brackets have defaults:\n{}", kExamples,
      describe_presets());
}

/// Always decimal, unlike CLI11's own conversion, which reads 010 as 8.
template <typename Number>
Number read_number(std::string_view flag, const std::string& text, std::string_view wanted) {
  if (const std::optional<Number> number = parse_number<Number>(text)) return *number;
  fail<InputError>("{} takes {}, not '{}'", flag, wanted, text);
}

std::uint64_t read_seed(std::string_view flag, const std::string& text) {
  return read_number<std::uint64_t>(flag, text, "a whole number from 0 to 2^64 - 1");
}

Stage read_stage(std::string_view name) {
  const auto* found = std::ranges::find(kStageNames, name);
  if (found == kStageNames.end()) {
    fail<InputError>("--as takes one of {}, not '{}'", join(kStageNames, ", "), name);
  }
  return static_cast<Stage>(found - kStageNames.begin());
}

/// Declares one command, and the groups of flags that it shares with others.
class Command {
 public:
  Command(CLI::App& app, Options& options, const char* name, Exit (*function)(const Options&),
          const char* summary)
      : app_(app.add_subcommand(name, summary)), options_(options) {
    app_->callback([&options, function] { options.command = function; });
    add("--db", "FILE", "The database [tilewright.db]", [](Options& options, const auto& file) {
      options.database = file;
      options.names_database = true;
    });
    app_->add_option("--target", options.tuning.target,
                     "auto, cuda, cuda:N, cpu, or an architecture such as sm_90 or avx2 [auto]")
        ->type_name("NAME");
    app_->add_flag("--json", options.json, "Print one JSON object a line");
    app_->add_flag("-v,--verbose", options.verbose, "Log each trial, and why others were dropped");
  }

  Command& with_tasks() {
    app_->add_option("WORKLOAD", options_.workload, "A preset and its key=value words, or files")
        ->type_name("");
    app_->footer(help_on_workloads);
    return *this;
  }

  Command& with_workload() {
    with_tasks();
    add("--intrinsics", "LIST", "The only instructions that a sum of products may use",
        [](Options& options, const std::string& list) {
          for (const auto word : split(list, ',')) options.tuning.intrinsics.emplace_back(word);
        });
    CLI::Option* trace = add("--trace", "FILE", "Use this saved schedule",
                             [](Options& options, const auto& file) { options.trace = file; });
    add("--sample", "SEED", "Use a random valid schedule", [](Options& options, const auto& seed) {
      options.sample = read_seed("--sample", seed);
    })->excludes(trace);
    return *this;
  }

  Command& with_limits() {
    const std::array limits{
        add("--time", "SECONDS", "Search for this long, over all workloads",
            [](Options& options, const auto& text) {
              options.tuning.time.emplace(read_number<double>("--time", text, "seconds"));
            }),
        add("--trials", "N", "Run this many new candidates of each workload",
            [](Options& options, const auto& text) {
              options.tuning.trials = read_number<std::int64_t>("--trials", text, "a whole number");
            }),
        add("--seed", "N", "Seeds the search [0]", [](Options& options, const auto& text) {
          options.tuning.seed = read_seed("--seed", text);
        })};
    for (CLI::Option* limit : limits) limit->excludes("--trace")->excludes("--sample");
    return *this;
  }

  Command& with_cluster() {
    add("--ray", "ADDRESS", "Search on a Ray cluster: HOST:PORT, auto, or local to start one",
        [](Options& options, const auto& address) { options.cluster = address; })
        ->excludes("--trace", "--sample", "--in");
    return *this;
  }

  Command& with_simulator() {
    app_->add_flag("--simulate", options_.simulate, "Run on the host, thread by thread");
    return *this;
  }

  Command& with_timed_arrays() {
    app_->add_option("--in", options_.inputs, "An input's .npy file, to time kernels on")
        ->type_name("NAME=FILE");
    return *this;
  }

  Command& with_arrays() {
    app_->add_option("--in", options_.inputs, "An input's .npy file; all of them, or none")
        ->type_name("NAME=FILE");
    app_->add_option("--out", options_.outputs, "Where to save an output")->type_name("NAME=FILE");
    return *this;
  }

  Command& with_stage() {
    add("--as", "STAGE", join(kStageNames, ", ") + " [trace]",
        [](Options& options, const auto& name) { options.stage = read_stage(name); });
    add("--after", "PASS", "With --as lowered: the kernel as it stands after this pass",
        [](Options& options, const auto& name) { options.after = name; });
    return *this;
  }

  Command& with_trace_file() {
    add("TRACE", "", "A saved trace; without one, each winner in the database",
        [](Options& options, const auto& file) { options.trace = file; });
    return *this;
  }

  Command& with_sources(const char* help) {
    app_->add_option("FILE", options_.sources, help)->type_name("")->required();
    return *this;
  }

  enum class Need : std::uint8_t { kOptional, kRequired };

  Command& with_destination(const char* value, const char* help, Need need = Need::kRequired) {
    add("--to", value, help, [](Options& options, const auto& path) {
      options.destination = path;
    })->required(need == Need::kRequired);
    return *this;
  }

  Command& with_name() {
    add("--name", "NAME", "Of the files and the functions [made of the workload]",
        [](Options& options, const auto& name) { options.name = name; });
    return *this;
  }

 private:
  CLI::Option* add(const char* name, const char* value, const std::string& help,
                   void (*set)(Options&, const std::string&)) {
    const auto take = [&options = options_, set](const std::string& text) { set(options, text); };
    return app_->add_option_function<std::string>(name, take, help)->type_name(value);
  }

  CLI::App* app_;
  Options& options_;
};

void declare_db_commands(CLI::App& db, Options& options) {
  db.require_subcommand(0, 1);
  Command(db, options, "export", db_export_command, "Write the records as JSON Lines")
      .with_destination("FILE", "Where to [standard output]", Command::Need::kOptional);
  Command(db, options, "import", db_import_command, "Add exported records")
      .with_sources("JSON Lines from `db export`; - is standard input");
  Command(db, options, "merge", db_merge_command, "Add the records of other databases")
      .with_sources("Databases, which are only read");
  Command(db, options, "prune", db_prune_command, "Keep only the winners, and shrink the file");
}

std::string names_of_commands(const CLI::App& app) {
  return join(app.get_subcommands({}), ", ", [](const CLI::App* one) { return one->get_name(); });
}

void declare_commands(CLI::App& app, Options& options) {
  Command(app, options, "tune", tune_command, "Search for the fastest kernel, storing every trial")
      .with_workload()
      .with_timed_arrays()
      .with_limits()
      .with_cluster();
  Command(app, options, "bench", bench_command, "Tune if need be, then race the vendor's library")
      .with_workload()
      .with_timed_arrays()
      .with_limits();
  Command(app, options, "run", run_command,
          "Run a kernel on your arrays, or check it on random ones")
      .with_workload()
      .with_arrays()
      .with_simulator();
  Command(app, options, "show", show_command, "Print one stage of a kernel's making")
      .with_workload()
      .with_stage();
  Command(app, options, "export", export_command, "Write source that needs nothing of Tilewright")
      .with_workload()
      .with_destination("FOLDER", "For the files of each workload; with none, of each winner")
      .with_name();
  Command(app, options, "replay", replay_command, "Rebuild, check and time saved schedules")
      .with_trace_file()
      .with_simulator();
  Command(app, options, "tasks", tasks_command, "List the distinct workloads in files, with counts")
      .with_tasks();
  Command(app, options, "list", list_command, "Print what the database holds");
  Command(app, options, "report", report_command, "Write a page on what the database holds")
      .with_destination("FILE.html", "The page");
  declare_db_commands(*app.add_subcommand("db", "Export, import, merge or prune records"), options);
}

/// Nothing if the line only asked for help or the version, which has then been printed.
std::optional<Options> read_options(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Finds the fastest GPU kernel for a tensor computation.", "tilewright");
  app.set_version_flag("--version", fmt::format("tilewright {}", version()));
  app.require_subcommand(0, 1);
  declare_commands(app, options);
  app.footer(help_on_workloads);
  // The commands among which the line must still choose: the program's, or those of `db`.
  const auto choices = [&] {
    return names_of_commands(app.got_subcommand("db") ? *app.get_subcommand("db") : app);
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (argc > 1 && app.get_subcommands().empty()) {
      fail<InputError>("unknown command '{}'; the commands are: {}", argv[1], choices());
    }
    fail<InputError>("{}; see --help", error.what());
  }
  if (options.command == nullptr) fail<InputError>("name a command: {}; see --help", choices());
  return options;
}

Exit execute(std::span<const char* const> words, const Host& host) {
  try {
    std::optional<Options> options = read_options(static_cast<int>(words.size()), words.data());
    if (!options) return Exit::kDone;
    options->host = host;
    log_to_standard_error(options->verbose ? LogLevel::kDebug : LogLevel::kInfo);
    return options->command(*options);
  } catch (const InputError& error) {
    print_error(error.what());
    return Exit::kBadInput;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
    return Exit::kFailed;
  } catch (const std::exception& error) {
    print_error(error.what());
    return Exit::kFailed;
  }
}

}  // namespace

int run_command_line(std::span<const char* const> words, const Host& host) {
  return static_cast<int>(execute(words, host));
}

}  // namespace tilewright::cli
