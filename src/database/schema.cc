#include "database/schema.h"

#include "support/error.h"

namespace tilewright {
namespace {

constexpr std::int64_t kApplicationId = 0x54575254;  // "TWRT"
constexpr std::uintmax_t kSmallestPage = 512;

constexpr std::int64_t kTableCount = 7;

// docs/database.md explains the columns. Bulky ones come last, where a scan need not read them.
constexpr const char* kTables = R"(
CREATE TABLE subjects (
  id INTEGER PRIMARY KEY,
  key INTEGER NOT NULL,
  architecture TEXT NOT NULL,
  card TEXT NOT NULL,
  canonical TEXT NOT NULL,
  workload TEXT NOT NULL
);
CREATE INDEX subjects_by_key ON subjects (key, architecture, card);

CREATE TABLE trials (
  id INTEGER PRIMARY KEY AUTOINCREMENT,  -- A running tuner may hold the id of one that is pruned.
  subject INTEGER NOT NULL REFERENCES subjects,
  stamp INTEGER NOT NULL,
  status TEXT NOT NULL,
  microseconds REAL,
  spread REAL,
  size_range TEXT NOT NULL,
  sizes TEXT NOT NULL,
  source_hash INTEGER NOT NULL,
  intrinsics TEXT NOT NULL,
  finished TEXT NOT NULL,
  message TEXT NOT NULL,
  decisions TEXT NOT NULL,
  trace TEXT NOT NULL,
  CHECK ((status = 'right') = (microseconds IS NOT NULL))
);
CREATE INDEX trials_by_subject ON trials (subject, size_range, microseconds);

CREATE TABLE winners (
  subject INTEGER NOT NULL REFERENCES subjects,
  size_range TEXT NOT NULL,
  trial INTEGER NOT NULL REFERENCES trials,
  microseconds REAL NOT NULL,
  spread REAL NOT NULL,
  raced INTEGER NOT NULL,
  PRIMARY KEY (subject, size_range)
);

CREATE TABLE pieces (
  subject INTEGER NOT NULL REFERENCES subjects,
  position INTEGER NOT NULL,
  trial INTEGER NOT NULL REFERENCES trials,
  axis INTEGER NOT NULL,
  serves TEXT NOT NULL,
  reach INTEGER NOT NULL,
  source_hash INTEGER NOT NULL,
  sizes TEXT NOT NULL,
  microseconds REAL NOT NULL,
  spread REAL NOT NULL,
  finished TEXT NOT NULL,
  PRIMARY KEY (subject, position)
);

CREATE TABLE baselines (
  subject INTEGER NOT NULL REFERENCES subjects,
  kind TEXT NOT NULL,
  sizes TEXT NOT NULL,
  name TEXT NOT NULL,
  microseconds REAL NOT NULL,
  spread REAL NOT NULL,
  rival_source_hash INTEGER,
  rival_microseconds REAL,
  finished TEXT NOT NULL,
  PRIMARY KEY (subject, kind, sizes)
);

CREATE TABLE searches (
  subject INTEGER NOT NULL REFERENCES subjects,
  stamp INTEGER NOT NULL,
  finished TEXT NOT NULL,
  seconds REAL NOT NULL,
  ranked INTEGER NOT NULL,
  ending TEXT NOT NULL,
  peak_operations REAL NOT NULL,
  peak_bytes REAL NOT NULL,
  rejections TEXT NOT NULL,
  PRIMARY KEY (subject, stamp)
);

CREATE TABLE binaries (
  key INTEGER NOT NULL,
  subject INTEGER NOT NULL REFERENCES subjects,
  source_hash INTEGER NOT NULL,
  recipe TEXT NOT NULL,
  image BLOB NOT NULL,
  ptx TEXT NOT NULL,
  PRIMARY KEY (key, subject)
);
)";

// A reader that does not know these tables loses nothing by passing over them, so they need no new
// format. It may prune a subject and reuse its id, so a verdict names its workload itself.
constexpr const char* kVerdictTables = R"(
CREATE TABLE identity (stamp INTEGER NOT NULL);
INSERT INTO identity VALUES (random());

CREATE TABLE verdicts (
  architecture TEXT NOT NULL,
  card TEXT NOT NULL,
  key INTEGER NOT NULL,
  rival TEXT NOT NULL,
  ours REAL,
  theirs REAL,
  stamps TEXT NOT NULL,
  first_server INTEGER,
  first_stamps TEXT NOT NULL,
  canonical TEXT NOT NULL,
  PRIMARY KEY (architecture, card, key, rival)
);
)";

// Likewise.
constexpr const char* kLabelTable = R"(
CREATE TABLE IF NOT EXISTS labels (
  key INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  count INTEGER NOT NULL,
  canonical TEXT NOT NULL
);
)";

[[noreturn]] void reject_foreign(const std::filesystem::path& path) {
  fail<InputError>("{} is not a Tilewright database", path.string());
}

/// Whether there is a file. Refuses those that SQLite would hang on, or take for blank.
bool is_present(const std::filesystem::path& path) {
  if (path.empty()) fail<InputError>("the database's file name is empty");
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (status.type() == std::filesystem::file_type::not_found) return false;
  if (error) fail<InputError>("cannot open the database {}: {}", path.string(), error.message());
  if (!std::filesystem::is_regular_file(status)) reject_foreign(path);
  const std::uintmax_t bytes = std::filesystem::file_size(path);
  if (bytes > 0 && bytes < kSmallestPage) reject_foreign(path);
  return true;
}

/// Whether the file holds our tables; false if it holds nothing at all.
bool has_tables(const sql::Connection& connection, const std::filesystem::path& path) {
  // One statement, so that all of these are from before another process creates the tables, or
  // after.
  sql::Rows header = connection.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master), "
      "(SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('subjects', "
      "'trials', 'winners', 'pieces', 'baselines', 'searches', 'binaries')) "
      "FROM pragma_application_id, pragma_user_version");
  header.next();
  const std::int64_t application = header.integer(0);
  const std::int64_t format = header.integer(1);
  if (application == 0 && format == 0 && header.integer(2) == 0) return false;
  if (application != kApplicationId || format < 1) reject_foreign(path);
  if (format > kDatabaseFormat) {
    fail<InputError>("{} has format version {}, but this Tilewright reads only up to version {}",
                     path.string(), format, kDatabaseFormat);
  }
  if (header.integer(3) != kTableCount) {
    fail<InputError>("the database {} is damaged: a table is missing", path.string());
  }
  return true;
}

void create_tables_if_blank(const sql::Connection& connection, const std::filesystem::path& path) {
  const sql::Transaction transaction(connection);
  const bool blank = !has_tables(connection, path);
  // Where there are tables this is undone, having shown that the file and its journal are writable.
  connection.execute(fmt::format("PRAGMA user_version = {}", kDatabaseFormat));
  if (!blank) return;
  connection.execute(fmt::format("PRAGMA application_id = {}", kApplicationId));
  connection.execute_script(kTables);
  transaction.commit();
}

}  // namespace

std::optional<sql::Connection> open_to_read(const std::filesystem::path& path) {
  if (!is_present(path)) return std::nullopt;
  sql::Connection connection(path, sql::Connection::Mode::kRead);
  if (!has_tables(connection, path)) return std::nullopt;
  return connection;
}

sql::Connection open_to_write(const std::filesystem::path& path) {
  is_present(path);
  // The journal stays SQLite's default. A write-ahead log would leave two more files after a kill,
  // and works neither in a read-only folder nor on a network share.
  sql::Connection connection(path, sql::Connection::Mode::kWriteOrCreate);
  create_tables_if_blank(connection, path);
  return connection;
}

bool has_verdict_tables(const sql::Connection& connection) {
  return connection.integer("SELECT 1 FROM sqlite_master WHERE name = 'verdicts'").has_value();
}

void add_verdict_tables(const sql::Connection& connection) {
  const sql::Transaction transaction(connection);
  if (!has_verdict_tables(connection)) connection.execute_script(kVerdictTables);
  transaction.commit();
}

bool has_label_table(const sql::Connection& connection) {
  return connection.integer("SELECT 1 FROM sqlite_master WHERE name = 'labels'").has_value();
}

void add_label_table(const sql::Connection& connection) { connection.execute_script(kLabelTable); }

}  // namespace tilewright
