#include "database/store.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <utility>

#include "database/schema.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using std::int64_t;

/// A lone timing drifts with the card's temperature, so it unseats the winner of a race only if it
/// takes less than this share of that time.
constexpr double kClearlyFaster = 0.9;

constexpr std::array<std::string_view, 4> kStatusNames{"right", "wrong", "faulted", "timed out"};

constexpr std::string_view kSubjectColumns = "canonical, workload, architecture, card";
constexpr std::string_view kTrialColumns =
    "trials.id, status, trials.microseconds, trials.spread, message, trials.size_range, "
    "trials.sizes, trials.source_hash, intrinsics, decisions, trace";

int64_t key_of(const Subject& subject) {
  return std::bit_cast<int64_t>(stable_hash(subject.canonical));
}

std::string_view name_of(Baseline::Kind kind) {
  return kind == Baseline::Kind::kVendor ? "vendor" : "default";
}

/// Reads the columns of a row from left to right.
class RowReader {
 public:
  explicit RowReader(const sql::Rows& row) : row_(&row) {}

  std::string text() { return row_->text(column_++); }
  int64_t integer() { return row_->integer(column_++); }

  RecordedTime time() {
    column_ += 2;
    return {row_->real(column_ - 2), row_->real(column_ - 1)};
  }

  Subject subject() { return {text(), text(), text(), text()}; }

  Trial trial() {
    Trial trial{.id = TrialId{integer()}, .status = status()};
    const RecordedTime timed = time();
    if (trial.status == Status::kRight) trial.time = timed;
    trial.message = text();
    trial.size_range = text();
    trial.sizes = text();
    trial.source_hash = std::bit_cast<std::uint64_t>(integer());
    read_json(trial.intrinsics);
    read_json(trial.decisions);
    trial.trace = text();
    return trial;
  }

  Piece piece() {
    Piece piece{.trial = trial(), .axis = static_cast<size_t>(integer())};
    std::vector<std::array<int64_t, 2>> ends;
    read_json(ends);
    for (const auto& [first, last] : ends) piece.serves.push_back({first, last});
    piece.reach = integer();
    piece.source_hash = std::bit_cast<std::uint64_t>(integer());
    read_json(piece.sizes);
    piece.time = time();
    return piece;
  }

 private:
  Status status() {
    const std::string name = text();
    const auto* found = std::ranges::find(kStatusNames, name);
    if (found == kStatusNames.end()) {
      fail<InputError>("the database is damaged: a trial has the status '{}'", name);
    }
    return static_cast<Status>(found - kStatusNames.begin());
  }

  template <typename T>
  void read_json(T& value) {
    try {
      nlohmann::json::parse(text()).get_to(value);
    } catch (const nlohmann::json::exception& error) {
      fail<InputError>("the database is damaged: {}", error.what());
    }
  }

  const sql::Rows* row_;
  int column_ = 0;
};

std::string decisions_as_json(const Trial& trial) {
  auto pairs = nlohmann::json::array();
  for (const auto& [name, choice] : trial.decisions) {
    pairs.push_back(nlohmann::json::array({name, choice}));
  }
  return pairs.dump();
}

}  // namespace

std::string_view to_string(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

Store::Store(std::filesystem::path path)
    : path_(std::move(path)), connection_(open_to_read(path_)) {}

const sql::Connection* Store::reader() const {
  if (!connection_) connection_ = open_to_read(path_);
  return connection_ ? &*connection_ : nullptr;
}

const sql::Connection& Store::writer() {
  if (writable_ && connection_) return *connection_;
  const sql::Connection& opened = connection_.emplace(open_to_write(path_));
  writable_ = true;
  return opened;
}

void Store::prepare_to_write() { writer(); }

std::optional<int64_t> Store::find(const Subject& subject) const {
  if (reader() == nullptr) return std::nullopt;
  // The text is compared too, so that two workloads with one hash stay apart.
  return reader()->integer(
      "SELECT id FROM subjects WHERE key = ? AND architecture = ? AND card = ? AND canonical = ?",
      {key_of(subject), subject.architecture, subject.card, subject.canonical});
}

int64_t Store::find_or_add(const Subject& subject) {
  if (const auto id = find(subject)) return *id;
  writer().execute(
      fmt::format("INSERT INTO subjects (key, {}) VALUES (?, ?, ?, ?, ?)", kSubjectColumns),
      {key_of(subject), subject.canonical, subject.workload, subject.architecture, subject.card});
  return writer().last_inserted_row();
}

std::vector<Subject> Store::subjects() const {
  std::vector<Subject> found;
  if (reader() == nullptr) return found;
  auto rows = reader()->query(fmt::format("SELECT {} FROM subjects ORDER BY id", kSubjectColumns));
  while (rows.next()) found.push_back(RowReader(rows).subject());
  return found;
}

std::vector<Trial> Store::trials(const Subject& subject) const {
  std::vector<Trial> found;
  const auto id = find(subject);
  if (!id) return found;
  auto rows = reader()->query(
      fmt::format("SELECT {} FROM trials WHERE subject = ? ORDER BY id", kTrialColumns), {*id});
  while (rows.next()) found.push_back(RowReader(rows).trial());
  return found;
}

TrialCounts Store::counts(const Subject& subject) const {
  const auto id = find(subject);
  if (!id) return {};
  auto rows = reader()->query(
      "SELECT count(*), count(*) - count(microseconds) FROM trials WHERE subject = ?", {*id});
  rows.next();
  return {rows.integer(0), rows.integer(1)};
}

std::vector<Winner> Store::winners(const Subject& subject) const {
  std::vector<Winner> found;
  const auto id = find(subject);
  if (!id) return found;
  auto rows = reader()->query(
      fmt::format("SELECT {}, winners.microseconds, winners.spread FROM winners "
                  "JOIN trials ON trials.id = winners.trial WHERE winners.subject = ? "
                  "ORDER BY winners.microseconds",
                  kTrialColumns),
      {*id});
  while (rows.next()) {
    RowReader row(rows);
    found.push_back({subject, row.trial(), row.time()});
  }
  return found;
}

std::vector<Piece> Store::pieces(const Subject& subject) const {
  std::vector<Piece> found;
  const auto id = find(subject);
  if (!id) return found;
  auto rows = reader()->query(
      fmt::format("SELECT {}, axis, serves, reach, pieces.source_hash, pieces.sizes, "
                  "pieces.microseconds, pieces.spread FROM pieces "
                  "JOIN trials ON trials.id = pieces.trial WHERE pieces.subject = ? "
                  "ORDER BY pieces.rowid",
                  kTrialColumns),
      {*id});
  while (rows.next()) found.push_back(RowReader(rows).piece());
  return found;
}

std::optional<Baseline> Store::baseline(const Subject& subject, Baseline::Kind kind,
                                        const std::string& sizes) const {
  const auto id = find(subject);
  if (!id) return std::nullopt;
  auto rows = reader()->query(
      "SELECT name, microseconds, spread FROM baselines "
      "WHERE subject = ? AND kind = ? AND sizes = ?",
      {*id, name_of(kind), sizes});
  if (!rows.next()) return std::nullopt;
  RowReader row(rows);
  return Baseline{kind, sizes, row.text(), row.time()};
}

TrialId Store::add(const Subject& subject, const Trial& trial) {
  ensure(trial.time.has_value() == (trial.status == Status::kRight),
         "a trial has a time if, and only if, it was right");
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  file.execute(
      "INSERT INTO trials (subject, status, microseconds, spread, message, size_range, sizes, "
      "source_hash, intrinsics, decisions, trace) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {find_or_add(subject), to_string(trial.status),
       trial.time ? trial.time->microseconds : sql::Parameter{},
       trial.time ? trial.time->spread : sql::Parameter{}, trial.message, trial.size_range,
       trial.sizes, std::bit_cast<int64_t>(trial.source_hash),
       nlohmann::json(trial.intrinsics).dump(), decisions_as_json(trial), trial.trace});
  const int64_t id = file.last_inserted_row();
  file.execute(
      "REPLACE INTO winners SELECT subject, size_range, id, microseconds, spread, 0 FROM trials "
      "WHERE id = ? AND status = 'right' AND NOT EXISTS (SELECT 1 FROM winners AS held "
      "  WHERE held.subject = trials.subject AND held.size_range = trials.size_range "
      "  AND held.microseconds * iif(held.raced, ?, 1) <= trials.microseconds)",
      {id, kClearlyFaster});
  transaction.commit();
  return TrialId{id};
}

void Store::crown(TrialId trial, RecordedTime time) {
  writer().execute(
      "REPLACE INTO winners SELECT subject, size_range, id, ?, ?, 1 FROM trials "
      "WHERE id = ? AND status = 'right'",
      {time.microseconds, time.spread, static_cast<int64_t>(trial)});
}

void Store::disqualify(TrialId trial, Status status, const std::string& message) {
  const auto id = static_cast<int64_t>(trial);
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  file.execute(
      "UPDATE trials SET status = ?, message = ?, microseconds = NULL, spread = NULL WHERE id = ?",
      {to_string(status), message, id});
  file.execute("DELETE FROM pieces WHERE subject IN (SELECT subject FROM pieces WHERE trial = ?)",
               {id});
  file.execute("DELETE FROM winners WHERE trial = ?", {id});
  file.execute(
      "INSERT OR IGNORE INTO winners SELECT subject, size_range, id, microseconds, spread, 0 "
      "FROM trials WHERE status = 'right' "
      "AND (subject, size_range) = (SELECT subject, size_range FROM trials WHERE id = ?) "
      "ORDER BY microseconds LIMIT 1",
      {id});
  transaction.commit();
}

void Store::set_pieces(const Subject& subject, const std::vector<Piece>& pieces) {
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  const int64_t id = find_or_add(subject);
  file.execute("DELETE FROM pieces WHERE subject = ?", {id});
  for (const Piece& piece : pieces) {
    auto ends = nlohmann::json::array();
    for (const auto& [first, last] : piece.serves) ends.push_back({first, last});
    file.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {id, static_cast<int64_t>(piece.trial.id), static_cast<int64_t>(piece.axis),
                  ends.dump(), piece.reach, std::bit_cast<int64_t>(piece.source_hash),
                  nlohmann::json(piece.sizes).dump(), piece.time.microseconds, piece.time.spread});
  }
  transaction.commit();
}

void Store::set_baseline(const Subject& subject, const Baseline& baseline) {
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  file.execute("REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?)",
               {find_or_add(subject), name_of(baseline.kind), baseline.sizes, baseline.name,
                baseline.time.microseconds, baseline.time.spread});
  transaction.commit();
}

}  // namespace tilewright
