// The command line, read. docs/cli.md is its manual.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/host.h"
#include "tilewright/tune.h"

namespace tilewright::cli {

enum class Exit : std::uint8_t {
  kDone = 0,
  /// A check failed, or nothing valid was found.
  kFailed = 1,
  kBadInput = 2,
};

/// What `show` prints.
enum class Stage : std::uint8_t { kProgram, kSpace, kTrace, kJson, kIr, kLowered, kSource, kPtx };

struct Options {
  Exit (*command)(const Options&) = nullptr;
  Host host;
  /// The words of a WORKLOAD.
  std::vector<std::string> workload;
  std::string database = "tilewright.db";
  bool names_database = false;
  /// The target and the intrinsics of every command, and the limits of those that search.
  TuneOptions tuning;
  /// The address of `--ray`.
  std::optional<std::string> cluster;

  /// At most one of these is set, and then takes the place of the database's schedule.
  std::optional<std::string> trace;
  std::optional<std::uint64_t> sample;

  /// The files that `db import` and `db merge` read.
  std::vector<std::string> sources;
  /// The value of `--to`.
  std::optional<std::string> destination;
  /// What `export` calls its files and functions.
  std::optional<std::string> name;

  /// Each is NAME=FILE.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Stage stage = Stage::kTrace;
  /// A pass of lowering.
  std::optional<std::string> after;
  bool simulate = false;
  bool json = false;
  bool verbose = false;
};

// ---- The commands. Each checks all of its input before it changes a file. ----

Exit tune_command(const Options& options);
Exit bench_command(const Options& options);
Exit run_command(const Options& options);
Exit show_command(const Options& options);
Exit export_command(const Options& options);
Exit replay_command(const Options& options);
Exit tasks_command(const Options& options);
Exit list_command(const Options& options);
Exit report_command(const Options& options);
Exit db_export_command(const Options& options);
Exit db_import_command(const Options& options);
Exit db_merge_command(const Options& options);
Exit db_prune_command(const Options& options);

}  // namespace tilewright::cli
