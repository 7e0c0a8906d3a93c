// The store's verdicts, and the digests by which a cache of compiled graphs follows the file.

#include "database/rows.h"
#include "database/schema.h"
#include "database/store.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// SQL for `Store::serving_stamps` of the subject with the id that `subject` computes.
std::string stamps_of(std::string_view subject) {
  return fmt::format(
      "coalesce((SELECT group_concat(stamp || serves) FROM pieces JOIN trials "
      "ON trials.id = pieces.trial WHERE pieces.subject = {0}), "
      "(SELECT group_concat(stamp) FROM winners JOIN trials "
      "ON trials.id = winners.trial WHERE winners.subject = {0}), '')",
      subject);
}

/// SQL for what a verdict's `first_stamps` would be now: those of its own workload, and of the one
/// that served it at first.
std::string watched_stamps() {
  return stamps_of(
             "(SELECT id FROM subjects WHERE (key, architecture, card) = "
             "(verdicts.key, verdicts.architecture, verdicts.card))") +
         " || ' ' || " + stamps_of("verdicts.first_server");
}

/// The first column, with a line for each row.
std::string lines_of(sql::Rows rows) {
  std::string lines;
  while (rows.next()) lines += rows.text(0) + "\n";
  return lines;
}

std::string digest_of_text(std::string_view text) {
  return fmt::format("{:016x}", stable_hash(text));
}

}  // namespace

std::string Store::serving_stamps(const Subject& subject) const {
  const std::optional<std::int64_t> id = find(subject);
  if (!id) return {};
  sql::Rows row = reader()->query("SELECT " + stamps_of("?1"), {*id});
  row.next();
  return row.text(0);
}

std::optional<Verdict> Store::verdict(const Subject& subject, const std::string& rival) const {
  if (reader() == nullptr || !has_verdict_tables(*reader())) return std::nullopt;
  sql::Rows row = reader()->query(
      "SELECT ours, theirs, stamps FROM verdicts "
      "WHERE architecture = ? AND card = ? AND key = ? AND rival = ? AND canonical = ?",
      {subject.architecture, subject.card, key_of(subject), rival, subject.canonical});
  if (!row.next()) return std::nullopt;
  const auto time = [&](int column) {
    return row.is_null(column) ? std::nullopt : std::optional(row.real(column));
  };
  return Verdict{time(0), time(1), row.text(2)};
}

void Store::set_verdict(const Subject& subject, const std::string& rival, const Verdict& verdict,
                        const Subject& served_by) {
  const auto or_null = [](auto value) { return value ? *value : sql::Parameter{}; };
  together([&] {
    const sql::Connection& file = writer();
    add_verdict_tables(file);
    file.execute(
        "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, '', ?) "
        "ON CONFLICT (architecture, card, key, rival) DO UPDATE SET ours = excluded.ours, "
        "theirs = excluded.theirs, stamps = excluded.stamps, canonical = excluded.canonical",
        {subject.architecture, subject.card, key_of(subject), rival, or_null(verdict.ours),
         or_null(verdict.theirs), verdict.stamps, or_null(find(served_by)), subject.canonical});
    // Only a new row has no first stamps, which hold at least a space.
    file.execute(fmt::format("UPDATE verdicts SET first_stamps = {} WHERE architecture = ? "
                             "AND card = ? AND key = ? AND first_stamps = ''",
                             watched_stamps()),
                 {subject.architecture, subject.card, key_of(subject)});
  });
}

void Store::together_unrevised(const Subject& subject, const std::function<void()>& write) {
  together([&] {
    const sql::Connection& file = writer();
    if (!has_verdict_tables(file)) return write();
    std::vector<std::int64_t> unchanged;
    for (sql::Rows rows =
             file.query("SELECT rowid FROM verdicts WHERE architecture = ? AND card = ? "
                        "AND key = ? AND first_stamps = " +
                            watched_stamps(),
                        {subject.architecture, subject.card, key_of(subject)});
         rows.next();) {
      unchanged.push_back(rows.integer(0));
    }
    write();
    for (const std::int64_t row : unchanged) {
      file.execute(
          fmt::format("UPDATE verdicts SET first_stamps = {} WHERE rowid = ?", watched_stamps()),
          {row});
    }
  });
}

std::string Store::revision(const std::string& architecture, const std::string& card) {
  if (reader() == nullptr || !has_verdict_tables(*reader())) add_verdict_tables(writer());
  const sql::Connection& file = *reader();
  const std::string identity = lines_of(file.query("SELECT stamp FROM identity"));
  return digest_of_text(
      identity + lines_of(file.query(
                     fmt::format("SELECT key || ' ' || {0} FROM verdicts WHERE architecture = ? "
                                 "AND card = ? AND first_stamps != {0} ORDER BY key, rival",
                                 watched_stamps()),
                     {architecture, card})));
}

std::string Store::digest(const std::string& architecture, const std::string& card) const {
  if (reader() == nullptr) return digest_of_text("");
  const sql::Connection& file = *reader();
  const sql::Transaction at_one_moment(file, sql::Transaction::Mode::kRead);
  std::string text = lines_of(
      file.query(fmt::format("SELECT key || ' ' || {} FROM subjects WHERE architecture = ? "
                             "AND card = ? ORDER BY key",
                             stamps_of("subjects.id")),
                 {architecture, card}));
  if (has_verdict_tables(file)) {
    text += lines_of(
        file.query("SELECT key || ' ' || quote(rival) || quote(ours) || ' ' || quote(theirs) || "
                   "' ' || stamps FROM verdicts WHERE architecture = ? AND card = ? "
                   "ORDER BY key, rival",
                   {architecture, card}));
  }
  return digest_of_text(text);
}

}  // namespace tilewright
