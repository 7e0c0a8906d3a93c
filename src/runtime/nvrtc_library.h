// Finding NVRTC at run time, so that all else works where it is missing. docs/targets.md has the
// order of the places.
#pragma once

#include <compare>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runtime/shared_library.h"

namespace tilewright {

struct NvrtcVersion {
  int major = 0;
  int minor = 0;

  auto operator<=>(const NvrtcVersion&) const = default;
};

struct NvrtcLibrary {
  SharedLibrary library;
  NvrtcVersion version;
};

/// Has this process, and the workers that it starts, look in a folder before the usual places. It
/// does nothing once NVRTC has been found.
void add_nvrtc_folder(std::filesystem::path folder);
std::vector<std::filesystem::path> added_nvrtc_folders();

/// The files to try, in order, for a driver that has that CUDA_VERSION; 0 if there is no driver.
std::vector<std::string> nvrtc_files(int driver_version);

/// The first of these files that opens and is new enough. Throws NoCompiler.
NvrtcLibrary open_nvrtc(std::span<const std::string> files);

/// Finds it at the first call. Throws NoCompiler.
const NvrtcLibrary& nvrtc_library();

}  // namespace tilewright
