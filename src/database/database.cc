#include "tilewright/database.h"

#include "database/store.h"
#include "support/internals.h"

namespace tilewright {

struct Database::Impl {
  explicit Impl(const std::filesystem::path& path) : store(path) {}

  Store store;
};

Database::Database(const std::filesystem::path& path) : impl_(std::make_unique<Impl>(path)) {}
Database::Database(Database&& other) noexcept = default;
Database& Database::operator=(Database&& other) noexcept = default;
Database::~Database() = default;

Store& store_of(Database& database) { return detail::Internals::impl(database).store; }
const Store& store_of(const Database& database) { return detail::Internals::impl(database).store; }

}  // namespace tilewright
