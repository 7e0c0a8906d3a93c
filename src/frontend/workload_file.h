#pragma once

#include <functional>
#include <istream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/preset.h"
#include "frontend/task_list.h"

namespace tilewright {

/// What follows an ONNX model's name: the values of its symbolic dimensions, and its allowances.
struct ModelSettings {
  NamedSizes sizes;
  std::vector<std::string> allow;
};

bool is_model_file(const std::string& name);
/// Throws InputError.
ModelSettings parse_model_settings(std::span<const std::string> words);

/// Adds the workloads of an ONNX model to `list`. Throws InputError.
using ModelReader =
    std::function<void(const std::string& path, const ModelSettings& settings, TaskList& list)>;

/// Throws InputError, saying how to get one, if it is empty.
void require_model_reader(const ModelReader& read_model);

/// Reads a WORKLOAD as a command line gives it: a preset and its `key=value` words, a program or a
/// model and its `NAME=value` overrides, or any number of files (docs/files.md). Throws InputError.
TaskList read_tasks(std::span<const std::string> words, const ModelReader& read_model = {});

/// Adds what one file holds to `list`. Its kind is told by its text, unless `name` ends in `.tw`.
/// Throws InputError, naming the file.
void read_workload_file(const std::string& name, std::istream& bytes, TaskList& list,
                        std::span<const std::string> overrides = {});

/// A workload as a list holds it, with no line end at its end. `lead`, such as its count and a
/// space, goes before it, and further lines are indented by as much.
std::string list_entry(const Workload& workload, std::string_view lead = "");

}  // namespace tilewright
