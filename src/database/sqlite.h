// The little of SQLite that the store needs, with ownership and exceptions.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace tilewright::sql {

struct Blob {
  std::string_view bytes;
};

/// What a `?` in a statement stands for. Values never become part of the statement's text.
using Parameter = std::variant<std::monostate, std::int64_t, double, std::string_view, Blob>;
using Parameters = std::initializer_list<Parameter>;

class Connection;

/// The result of a statement, read one row at a time.
class Rows {
 public:
  /// Moves to the next row, which at first is the first. False if there is none.
  bool next();

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  friend class Connection;
  Rows(const Connection& connection, sqlite3_stmt* statement);

  const Connection* connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// Throws InputError where the file is at fault, and Error where the machine is.
class Connection {
 public:
  enum class Mode : std::uint8_t { kRead, kWriteOrCreate };

  Connection(std::filesystem::path path, Mode mode);

  Rows query(std::string_view statement, Parameters parameters = {}) const;
  /// The first column of the first row, if there is one.
  std::optional<std::int64_t> integer(std::string_view statement, Parameters parameters = {}) const;
  void execute(std::string_view statement, Parameters parameters = {}) const;
  /// Runs several statements that have no parameters.
  void execute_script(const std::string& statements) const;
  std::int64_t last_inserted_row() const;

 private:
  friend class Rows;
  friend class Transaction;
  void check(int code) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// Undoes everything unless it is committed. One that begins within another is a part of that.
class Transaction {
 public:
  enum class Mode : std::uint8_t {
    /// Holds the file's write lock from the start, so that writers queue rather than deadlock.
    kWrite,
    /// All its statements see the file in one state.
    kRead,
  };

  explicit Transaction(const Connection& connection, Mode mode = Mode::kWrite);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() const;

 private:
  bool is_open() const;

  const Connection* connection_;
  bool is_inner_;
};

}  // namespace tilewright::sql
