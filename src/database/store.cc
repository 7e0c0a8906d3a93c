#include "database/store.h"

#include <functional>
#include <type_traits>
#include <utility>

#include "database/rows.h"
#include "database/schema.h"
#include "support/error.h"

namespace tilewright {
namespace {

using std::int64_t;

Trial as_new(Trial trial) {
  trial.stamp = {};
  trial.finished.clear();
  return trial;
}

}  // namespace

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

template <typename Read>
auto Store::select(const Subject& subject, const std::string& statement, Read read) const {
  std::vector<std::invoke_result_t<Read, RowReader>> found;
  const auto id = find(subject);
  if (!id) return found;
  auto rows = reader()->query(statement, {*id});
  while (rows.next()) found.push_back(std::invoke(read, RowReader(rows)));
  return found;
}

template <typename Write>
void Store::change(const Subject& subject, Write write) {
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  write(RowWriter(file, find_or_add(subject)));
  transaction.commit();
}

std::vector<Subject> Store::subjects() const { return subjects_where("TRUE", {}); }

std::vector<Subject> Store::subjects_akin_to(const Subject& subject) const {
  return subjects_where("key = ? OR instr(workload, '..')", {key_of(subject)});
}

std::vector<Subject> Store::subjects_where(std::string_view condition,
                                           sql::Parameters parameters) const {
  std::vector<Subject> found;
  if (reader() == nullptr) return found;
  auto rows = reader()->query(
      fmt::format("SELECT {} FROM subjects WHERE {} ORDER BY id", kSubjectColumns, condition),
      parameters);
  while (rows.next()) found.push_back(RowReader(rows).subject());
  return found;
}

std::vector<Trial> Store::trials(const Subject& subject) const {
  return select(subject,
                fmt::format("SELECT {} FROM trials WHERE subject = ? ORDER BY id", kTrialColumns),
                &RowReader::trial);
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
  return select(subject,
                fmt::format("SELECT {}, {} FROM winners JOIN trials ON trials.id = winners.trial "
                            "WHERE winners.subject = ? ORDER BY winners.microseconds",
                            kTrialColumns, kWinnerColumns),
                [&](RowReader row) { return row.winner(subject); });
}

std::vector<Piece> Store::pieces(const Subject& subject) const {
  return select(subject,
                fmt::format("SELECT {}, {} FROM pieces JOIN trials ON trials.id = pieces.trial "
                            "WHERE pieces.subject = ? ORDER BY position",
                            kTrialColumns, kPieceColumns),
                &RowReader::piece);
}

std::vector<Baseline> Store::baselines(const Subject& subject) const {
  return select(subject,
                fmt::format("SELECT {} FROM baselines WHERE subject = ? ORDER BY kind, sizes",
                            kBaselineColumns),
                &RowReader::baseline);
}

std::optional<Baseline> Store::baseline(const Subject& subject, Baseline::Kind kind,
                                        const std::string& sizes) const {
  for (Baseline& held : baselines(subject)) {
    if (held.kind == kind && held.sizes == sizes) return std::move(held);
  }
  return std::nullopt;
}

std::vector<SearchSummary> Store::searches(const Subject& subject) const {
  return select(
      subject,
      fmt::format("SELECT {} FROM searches WHERE subject = ? ORDER BY finished", kSearchColumns),
      &RowReader::search);
}

std::optional<Label> Store::label(const Subject& subject) const {
  if (reader() == nullptr || !has_label_table(*reader())) return std::nullopt;
  auto row =
      reader()->query("SELECT name, max(count, 1) FROM labels WHERE key = ? AND canonical = ?",
                      {key_of(subject), subject.canonical});
  return row.next() ? std::optional(Label{row.text(0), row.integer(1)}) : std::nullopt;
}

RecordSet Store::record_set(const Subject& subject) const {
  if (reader() == nullptr) return {subject};
  const sql::Transaction at_one_moment(*reader(), sql::Transaction::Mode::kRead);
  return {subject,           trials(subject), winners(subject), pieces(subject), baselines(subject),
          searches(subject), label(subject)};
}

TrialId Store::add(const Subject& subject, const Trial& trial) {
  TrialId id{};
  change(subject, [&](const RowWriter& rows) {
    id = rows.add(as_new(trial));
    if (trial.time) rows.challenge(id, *trial.time, /*raced=*/false);
  });
  return id;
}

void Store::crown(TrialId trial, Timing time, bool raced) {
  crown_trial(writer(), trial, time, raced);
}

void Store::together(const std::function<void()>& write) {
  const sql::Transaction transaction(writer());
  write();
  transaction.commit();
}

void Store::disqualify(TrialId trial, Status status, const std::string& message) {
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  const auto subject =
      file.integer("SELECT subject FROM trials WHERE id = ?", {static_cast<int64_t>(trial)});
  if (!subject) return;
  const RowWriter rows(file, *subject);
  rows.disqualify(trial, status, message);
  rows.fill_vacancies();
  transaction.commit();
}

void Store::set_pieces(const Subject& subject, std::vector<Piece> pieces) {
  for (Piece& piece : pieces) piece.finished.clear();
  change(subject, [&](const RowWriter& rows) {
    if (rows.set(pieces)) return;
    fail<Error>("another process has pruned or disqualified this search's kernels in {}",
                path_.string());
  });
}

void Store::set_baseline(const Subject& subject, const Baseline& baseline) {
  change(subject, [&](const RowWriter& rows) { rows.set(baseline); });
}

void Store::set_label(const Subject& subject, const Label& label) {
  together([&] {
    add_label_table(writer());
    writer().execute(
        "INSERT INTO labels VALUES (?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET "
        "name = coalesce(nullif(excluded.name, ''), name), count = excluded.count, "
        "canonical = excluded.canonical",
        {key_of(subject), label.name, label.count, subject.canonical});
  });
}

void Store::add_search(const Subject& subject, const SearchSummary& search) {
  change(subject, [&](const RowWriter& rows) { rows.add(search); });
}

}  // namespace tilewright
