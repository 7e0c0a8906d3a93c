// The file format: its tables, and how a file of ours is told from any other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "database/sqlite.h"

namespace tilewright {

/// The version that this build writes, and the newest that it reads.
inline constexpr std::int64_t kDatabaseFormat = 1;

/// Nothing if the file is missing or blank. Throws InputError if it is not ours, or is newer.
std::optional<sql::Connection> open_to_read(const std::filesystem::path& path);

/// Creates what is missing. Throws as `open_to_read` does, and if the file cannot be written.
sql::Connection open_to_write(const std::filesystem::path& path);

/// A file has these tables only once a framework's backend has written to it.
bool has_verdict_tables(const sql::Connection& connection);
void add_verdict_tables(const sql::Connection& connection);
/// And this one only once a file's workloads have been tuned into it.
bool has_label_table(const sql::Connection& connection);
void add_label_table(const sql::Connection& connection);

}  // namespace tilewright
