// The user's arrays: `--in NAME=FILE` and `--out NAME=FILE`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/host.h"
#include "frontend/npy.h"
#include "ir/program.h"

namespace tilewright::cli {

struct Inputs {
  /// As declared, with only their headers read.
  std::vector<NpyReader> arrays;
  /// The value of each dynamic size.
  std::vector<int64_t> sizes;
};

/// The words of `--in` or of `--out`. Throws InputError for a name that comes twice, and for an
/// output's place that cannot be written or holds a database, so that none is saved unless all can
/// be.
NamedFiles named_files(BufferRole role, const std::vector<std::string>& words);

/// Opens a file for each input, and reads the dynamic sizes off their shapes. Throws InputError.
Inputs open_inputs(const Program& program, const std::vector<std::string>& words);

/// For each input, the file that is given for it, if any, as `Measurer::time_on` takes them. Throws
/// InputError for one that cannot be read, or has a shape that the input cannot have.
std::vector<std::string> timed_files(const Program& program, const std::vector<std::string>& words);

/// For each output, where it is to be saved, if anywhere. Throws as `named_files` does.
std::vector<std::optional<std::filesystem::path>> output_files(
    const Program& program, const std::vector<std::string>& words);

}  // namespace tilewright::cli
