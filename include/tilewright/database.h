#pragma once

#include <filesystem>
#include <memory>

#include "tilewright/detail.h"

namespace tilewright {

/// A file of measured schedules (docs/database.md). Any number of processes may share the file, but
/// one object serves one thread at a time.
class Database {
 public:
  /// The file need not exist: the first `tune` creates it, and nothing else writes to it. Throws
  /// InputError if it is no Tilewright database, or comes from a newer version.
  explicit Database(const std::filesystem::path& path);
  Database(Database&& other) noexcept;
  Database& operator=(Database&& other) noexcept;
  ~Database();

 private:
  friend struct detail::Internals;
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace tilewright
