#pragma once

#include <filesystem>
#include <memory>

namespace tilewright {

class Store;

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

  Store& store() { return *store_; }
  const Store& store() const { return *store_; }

 private:
  std::unique_ptr<Store> store_;
};

}  // namespace tilewright
