#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>

namespace tilewright {

/// Why a write has failed, for that value of `errno`.
std::string write_failure(int code);

/// Replaces a file with all that `write` puts out, or leaves it as it was, with no draft
/// beside it even after Ctrl-C or SIGTERM. Throws InputError where
/// the path is at fault, Error where the disk is, and what `write` throws. The file keeps its
/// permissions. A pipe, a device or an open descriptor, such as /dev/stdout, is written to instead.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write);

}  // namespace tilewright
