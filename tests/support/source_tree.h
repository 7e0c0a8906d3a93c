// Where tests find the repository's files.
#pragma once

#include <filesystem>

namespace tilewright {

/// `relative` in the tree that the test was built from. A test copied to a machine without that
/// tree looks in its working directory.
inline std::filesystem::path in_source_tree(const std::filesystem::path& relative) {
  const std::filesystem::path built_from = TILEWRIGHT_SOURCE_DIR;
  std::error_code unreadable;
  return std::filesystem::exists(built_from, unreadable) ? built_from / relative : relative;
}

}  // namespace tilewright
