#include "database/sqlite.h"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/overloaded.h"
#include "support/termination.h"

namespace tilewright::sql {
namespace {

/// Other tuners hold the lock for milliseconds at a time.
constexpr int kLockWaitMilliseconds = 60'000;

int bind_parameter(sqlite3_stmt* statement, int position, const Parameter& parameter) {
  return match(
      parameter, [&](std::monostate) { return sqlite3_bind_null(statement, position); },
      [&](std::int64_t value) { return sqlite3_bind_int64(statement, position, value); },
      [&](double value) { return sqlite3_bind_double(statement, position, value); },
      [&](std::string_view value) {
        // A null pointer would bind NULL.
        return sqlite3_bind_text64(statement, position, value.empty() ? "" : value.data(),
                                   value.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
      },
      [&](Blob value) {
        return sqlite3_bind_blob64(statement, position,
                                   value.bytes.empty() ? "" : value.bytes.data(),
                                   value.bytes.size(), SQLITE_TRANSIENT);
      });
}

std::string_view read_only_detail(int extended_code) {
  switch (extended_code) {
    case SQLITE_READONLY_DIRECTORY:
      return ": its folder must be writable too";
    case SQLITE_READONLY_ROLLBACK:
      return ", and its last writer was killed; `tilewright list` mends it where it is writable";
    case SQLITE_READONLY_DBMOVED:
      return ": it was moved or deleted while in use";
    default:
      return "";
  }
}

}  // namespace

Rows::Rows(const Connection& connection, sqlite3_stmt* statement)
    : connection_(&connection), statement_(statement, sqlite3_finalize) {}

bool Rows::next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) connection_->check(code);
  return code == SQLITE_ROW;
}

bool Rows::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

std::int64_t Rows::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Rows::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Rows::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

Connection::Connection(std::filesystem::path path, Mode mode)
    : path_(std::move(path)), handle_(nullptr, sqlite3_close) {
  // A reader asks for write access too, which SQLite waives for a protected file. Without it, it
  // could not roll back the half-written transaction of a writer that was killed.
  const int flags = SQLITE_OPEN_READWRITE | (mode == Mode::kRead ? 0 : SQLITE_OPEN_CREATE);
  sqlite3* handle = nullptr;
  // An absolute path is never taken for ":memory:" or a URI.
  const int code =
      sqlite3_open_v2(std::filesystem::absolute(path_).c_str(), &handle, flags, nullptr);
  handle_.reset(handle);
  check(code);
  check(sqlite3_busy_timeout(handle, kLockWaitMilliseconds));
  if (mode == Mode::kRead) execute("PRAGMA query_only = ON");
}

Rows Connection::query(std::string_view statement, Parameters parameters) const {
  throw_if_terminating();
  sqlite3_stmt* prepared = nullptr;
  const int code = sqlite3_prepare_v2(handle_.get(), statement.data(),
                                      static_cast<int>(statement.size()), &prepared, nullptr);
  // The statements are fixed, so one that does not compile has met tables that were altered.
  check(code == SQLITE_ERROR ? SQLITE_CORRUPT : code);
  Rows rows(*this, prepared);
  int position = 0;
  for (const Parameter& parameter : parameters) {
    check(bind_parameter(prepared, ++position, parameter));
  }
  return rows;
}

std::optional<std::int64_t> Connection::integer(std::string_view statement,
                                                Parameters parameters) const {
  Rows rows = query(statement, parameters);
  return rows.next() ? std::optional(rows.integer(0)) : std::nullopt;
}

void Connection::execute(std::string_view statement, Parameters parameters) const {
  query(statement, parameters).next();
}

void Connection::execute_script(const std::string& statements) const {
  check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Connection::last_inserted_row() const {
  return sqlite3_last_insert_rowid(handle_.get());
}

void Connection::check(int code) const {
  if (code == SQLITE_OK) return;
  const std::string name = path_.string();
  std::string reason = sqlite3_errmsg(handle_.get());
  // SQLite keeps the system's error for these two codes alone.
  const int cause =
      code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(handle_.get()) : 0;
  if (cause != 0) reason += fmt::format(" ({})", std::generic_category().message(cause));
  // After a write has failed, SQLite leaves rolling back, and the journal, to the next reader.
  if (code == SQLITE_FULL || code == SQLITE_IOERR) {
    sqlite3_exec(handle_.get(), "PRAGMA schema_version", nullptr, nullptr, nullptr);
  }
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT) {
    fail<Error>("cannot write the database {}: the disk is full; what it held before is intact",
                name);
  }
  if (cause == EFBIG) {
    fail<Error>(
        "cannot write the database {}: the disk is full, or allows no larger file; what it held "
        "before is intact",
        name);
  }
  switch (code) {
    case SQLITE_NOTADB:
      fail<InputError>("{} is not a Tilewright database", name);
    case SQLITE_CORRUPT:
      fail<InputError>("the database {} is damaged: {}", name, reason);
    case SQLITE_CANTOPEN:
      fail<InputError>("cannot open the database {}: {}", name, reason);
    case SQLITE_READONLY:
      fail<InputError>("the database {} is read-only{}", name,
                       read_only_detail(sqlite3_extended_errcode(handle_.get())));
    case SQLITE_BUSY:
      fail<Error>("another process has kept the database {} locked for {} s", name,
                  kLockWaitMilliseconds / 1000);
    default:
      fail<Error>("the database {}: {}", name, reason);
  }
}

Transaction::Transaction(const Connection& connection, Mode mode)
    : connection_(&connection), is_inner_(is_open()) {
  if (!is_inner_) connection.execute(mode == Mode::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (is_inner_ || !is_open()) return;
  sqlite3_exec(connection_->handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

bool Transaction::is_open() const {
  return sqlite3_get_autocommit(connection_->handle_.get()) == 0;
}

void Transaction::commit() const {
  if (!is_inner_) connection_->execute("COMMIT");
}

}  // namespace tilewright::sql
