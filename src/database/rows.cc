#include "database/rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using std::int64_t;

/// A lone timing drifts with the card's temperature, so it unseats the winner of a race only if it
/// takes less than this share of that time.
constexpr double kClearlyFaster = 0.9;

/// Messages may quote any bytes.
std::string column_text(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Built by hand, since the library takes a list of pairs of strings for an object.
template <typename Sequence, typename First, typename Second>
std::string pairs_text(const Sequence& items, First first, Second second) {
  auto pairs = nlohmann::json::array();
  for (const auto& item : items)
    pairs.push_back(nlohmann::json::array({item.*first, item.*second}));
  return column_text(pairs);
}

template <typename Enum>
Enum known(std::optional<Enum> value, std::string_view name) {
  if (!value) fail<InputError>("the database is damaged: it has the word '{}'", name);
  return *value;
}

}  // namespace

int64_t key_of(const Subject& subject) {
  return std::bit_cast<int64_t>(stable_hash(subject.canonical));
}

std::uint64_t RowReader::bits() { return std::bit_cast<std::uint64_t>(integer()); }

template <typename T>
T RowReader::json() {
  try {
    return nlohmann::json::parse(text()).get<T>();
  } catch (const nlohmann::json::exception& error) {
    fail<InputError>("the database is damaged: {}", error.what());
  }
}

Subject RowReader::subject() { return {text(), text(), text(), text()}; }

Trial RowReader::trial() {
  Trial trial{.id = TrialId{integer()}};
  const std::string status = text();
  trial.status = known(parse_status(status), status);
  const Timing timed = time();
  if (trial.status == Status::kRight) trial.time = timed;
  trial.message = text();
  trial.size_range = text();
  trial.sizes = text();
  trial.source_hash = bits();
  trial.intrinsics = json<decltype(trial.intrinsics)>();
  trial.decisions = json<decltype(trial.decisions)>();
  trial.trace = text();
  trial.stamp = Stamp{bits()};
  trial.finished = text();
  return trial;
}

Winner RowReader::winner(const Subject& subject) {
  return {subject, trial(), time(), integer() != 0};
}

Piece RowReader::piece() {
  Piece piece{.trial = trial(), .axis = static_cast<size_t>(integer())};
  for (const auto& [first, last] : json<std::vector<std::array<int64_t, 2>>>()) {
    piece.serves.push_back({first, last});
  }
  piece.reach = integer();
  piece.source_hash = bits();
  piece.sizes = json<std::vector<int64_t>>();
  piece.time = time();
  piece.finished = text();
  return piece;
}

Baseline RowReader::baseline() {
  const std::string kind = text();
  Baseline baseline{known(parse_baseline_kind(kind), kind), text(), text(), time()};
  const bool has_rival = !row_->is_null(column_);
  const Baseline::Rival rival{bits(), real()};
  if (has_rival) baseline.rival = rival;
  baseline.finished = text();
  return baseline;
}

SearchSummary RowReader::search() {
  SearchSummary search{real(), integer(), text(), {real(), real()}};
  for (auto& [reason, count] : json<std::vector<std::pair<std::string, int64_t>>>()) {
    search.rejections.push_back({std::move(reason), count});
  }
  search.stamp = Stamp{bits()};
  search.finished = text();
  return search;
}

std::string RowWriter::date_or_now(const std::string& date) const {
  if (!date.empty()) return date;
  sql::Rows now = file_->query("SELECT strftime('%Y-%m-%dT%H:%M:%fZ')");
  now.next();
  return now.text(0);
}

int64_t RowWriter::stamp_or_new(Stamp stamp) const {
  return stamp == Stamp{} ? file_->integer("SELECT random()").value()
                          : std::bit_cast<int64_t>(stamp);
}

TrialId RowWriter::add(const Trial& trial) const {
  ensure(trial.time.has_value() == (trial.status == Status::kRight),
         "a trial has a time if, and only if, it was right");
  using Decision = decltype(trial.decisions)::value_type;
  file_->execute(
      "INSERT INTO trials (subject, stamp, status, microseconds, spread, size_range, sizes, "
      "source_hash, intrinsics, finished, message, decisions, trace) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {subject_, stamp_or_new(trial.stamp), to_string(trial.status),
       trial.time ? trial.time->microseconds : sql::Parameter{},
       trial.time ? trial.time->spread : sql::Parameter{}, trial.size_range, trial.sizes,
       std::bit_cast<int64_t>(trial.source_hash), column_text(trial.intrinsics),
       date_or_now(trial.finished), trial.message,
       pairs_text(trial.decisions, &Decision::first, &Decision::second), trial.trace});
  return TrialId{file_->last_inserted_row()};
}

void RowWriter::add(const SearchSummary& search) const {
  file_->execute(fmt::format("INSERT OR IGNORE INTO searches (subject, {}) "
                             "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                             kSearchColumns),
                 {subject_, search.seconds, search.ranked, search.ending,
                  search.peaks.operations_per_second, search.peaks.bytes_per_second,
                  pairs_text(search.rejections, &Rejection::reason, &Rejection::count),
                  stamp_or_new(search.stamp), date_or_now(search.finished)});
}

void RowWriter::challenge(TrialId trial, Timing time, bool raced) const {
  file_->execute(
      "REPLACE INTO winners SELECT subject, size_range, id, ?2, ?3, ?4 FROM trials "
      "WHERE id = ?1 AND status = 'right' AND NOT EXISTS (SELECT 1 FROM winners AS held "
      "  WHERE held.subject = trials.subject AND held.size_range = trials.size_range "
      "  AND held.microseconds * iif(held.raced, ?5, 1) <= ?2 * iif(?4, ?5, 1))",
      {static_cast<int64_t>(trial), time.microseconds, time.spread, int64_t{raced ? 1 : 0},
       kClearlyFaster});
}

void crown_trial(const sql::Connection& file, TrialId trial, Timing time, bool raced) {
  file.execute(
      "REPLACE INTO winners SELECT subject, size_range, id, ?, ?, ? FROM trials "
      "WHERE id = ? AND status = 'right'",
      {time.microseconds, time.spread, int64_t{raced ? 1 : 0}, static_cast<int64_t>(trial)});
}

void RowWriter::fill_vacancies() const {
  // Beside a lone min(), SQLite takes the other columns from the row that has that least value.
  file_->execute(
      "INSERT OR IGNORE INTO winners SELECT subject, size_range, id, min(microseconds), spread, 0 "
      "FROM trials WHERE subject = ? AND microseconds IS NOT NULL GROUP BY size_range",
      {subject_});
}

void RowWriter::disqualify(TrialId trial, Status status, const std::string& message) const {
  const auto id = static_cast<int64_t>(trial);
  file_->execute(
      "UPDATE trials SET status = ?, message = ?, microseconds = NULL, spread = NULL WHERE id = ?",
      {to_string(status), message, id});
  file_->execute(
      "DELETE FROM pieces WHERE subject = ?1 "
      "AND EXISTS (SELECT 1 FROM pieces WHERE subject = ?1 AND trial = ?2)",
      {subject_, id});
  file_->execute("DELETE FROM winners WHERE subject = ? AND trial = ?", {subject_, id});
}

bool RowWriter::set(const std::vector<Piece>& pieces) const {
  const auto is_right = [&](const Piece& piece) {
    return file_
        ->integer("SELECT 1 FROM trials WHERE id = ? AND status = 'right'",
                  {static_cast<int64_t>(piece.trial.id)})
        .has_value();
  };
  if (!std::ranges::all_of(pieces, is_right)) return false;
  file_->execute("DELETE FROM pieces WHERE subject = ?", {subject_});
  const std::string finished = date_or_now(pieces.empty() ? "" : pieces.front().finished);
  int64_t position = 0;
  for (const Piece& piece : pieces) {
    file_->execute(
        "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {subject_, position++, static_cast<int64_t>(piece.trial.id),
         static_cast<int64_t>(piece.axis), pairs_text(piece.serves, &Interval::min, &Interval::max),
         piece.reach, std::bit_cast<int64_t>(piece.source_hash), column_text(piece.sizes),
         piece.time.microseconds, piece.time.spread, finished});
  }
  return true;
}

void RowWriter::set(const Baseline& baseline) const {
  const std::optional<Baseline::Rival>& rival = baseline.rival;
  file_->execute(
      fmt::format("REPLACE INTO baselines (subject, {}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  kBaselineColumns),
      {subject_, to_string(baseline.kind), baseline.sizes, baseline.name,
       baseline.time.microseconds, baseline.time.spread,
       rival ? std::bit_cast<int64_t>(rival->source_hash) : sql::Parameter{},
       rival ? rival->microseconds : sql::Parameter{}, date_or_now(baseline.finished)});
}

}  // namespace tilewright
