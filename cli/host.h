// The command line as a function, so that the Python package can lend it what only Python has.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "frontend/workload_file.h"
#include "search/remote/transport.h"

namespace tilewright::cli {

/// The arrays' files, by their tensors' names.
using NamedFiles = std::map<std::string, std::filesystem::path>;

struct ModelRun {
  std::filesystem::path path;
  ModelSettings settings;
  NamedFiles inputs;
  NamedFiles outputs;
  std::filesystem::path database;
  bool names_database = false;
  std::string target;
};

struct ModelOutcome {
  int64_t programs = 0;
  int64_t tuned = 0;
};

/// A command that needs a part which is empty says how to get it.
struct Host {
  ModelReader read_model;
  /// Set if `read_model` is. It saves the outputs. Throws InputError.
  std::function<ModelOutcome(const ModelRun&)> run_model;
  /// Starts a member on each device at the address of `--ray` that `--target` names. Throws
  /// InputError.
  std::function<std::unique_ptr<remote::Transport>(const std::string& address,
                                                   const std::string& target)>
      open_cluster;
};

/// `words` start with the program's name. Gives the exit code.
int run_command_line(std::span<const char* const> words, const Host& host = {});

}  // namespace tilewright::cli
