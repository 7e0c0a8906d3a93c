#include "tilewright/database.h"

#include "database/store.h"

namespace tilewright {

Database::Database(const std::filesystem::path& path) : store_(std::make_unique<Store>(path)) {}
Database::Database(Database&& other) noexcept = default;
Database& Database::operator=(Database&& other) noexcept = default;
Database::~Database() = default;

}  // namespace tilewright
