// The store's changes that span subjects: taking in other files' records, and pruning.

#include <map>

#include "database/rows.h"
#include "database/schema.h"
#include "database/store.h"

namespace tilewright {
namespace {

/// Takes one record set into its subject, within the caller's transaction. Taking it again changes
/// nothing.
class Intake {
 public:
  Intake(const sql::Connection& file, std::int64_t subject, Kinship kinship)
      : file_(&file), subject_(subject), kinship_(kinship), rows_(file, subject) {
    sql::Rows trials =
        file.query("SELECT stamp, id, status = 'right' FROM trials WHERE subject = ?", {subject});
    while (trials.next()) {
      held_[static_cast<Stamp>(trials.integer(0))] = {TrialId{trials.integer(1)},
                                                      trials.integer(2) != 0};
    }
  }

  /// Returns how many trials were new.
  std::int64_t take(const RecordSet& record_set) {
    const size_t before = held_.size();
    for (const Trial& trial : record_set.trials) take(trial);
    for (const Winner& winner : record_set.winners) take(winner);
    rows_.fill_vacancies();
    if (!record_set.pieces.empty()) take(record_set.pieces);
    for (const Baseline& baseline : record_set.baselines) take(baseline);
    for (const SearchSummary& search : record_set.searches) rows_.add(search);
    return static_cast<std::int64_t>(held_.size() - before);
  }

 private:
  struct Held {
    TrialId id{};
    bool is_right = false;
    bool is_new = false;
  };

  void take(const Trial& trial) {
    const bool is_right = trial.status == Status::kRight;
    const auto found = held_.find(trial.stamp);
    if (found == held_.end()) {
      held_[trial.stamp] = {rows_.add(trial), is_right, true};
    } else if (found->second.is_right && !is_right) {
      // A trial never recovers, so the copy that has failed is the later one.
      rows_.disqualify(found->second.id, trial.status, trial.message);
      found->second.is_right = false;
    }
  }

  void take(const Winner& winner) const {
    const Held& trial = held_.at(winner.trial.stamp);
    if (kinship_ == Kinship::kDescended) {
      return crown_trial(*file_, trial.id, winner.time, winner.raced);
    }
    // An old copy of this file must not undo a race that has been held here since.
    const bool has_lost_here =
        !trial.is_new && file_->integer(
                             "SELECT 1 FROM winners JOIN trials USING (subject, size_range) "
                             "WHERE trials.id = ? AND raced",
                             {static_cast<std::int64_t>(trial.id)});
    if (!has_lost_here) rows_.challenge(trial.id, winner.time, winner.raced);
  }

  void take(std::vector<Piece> pieces) const {
    if (kinship_ == Kinship::kIndependent &&
        file_->integer("SELECT 1 FROM pieces WHERE subject = ? AND finished >= ?",
                       {subject_, pieces.front().finished})) {
      return;
    }
    for (Piece& piece : pieces) piece.trial.id = held_.at(piece.trial.stamp).id;
    rows_.set(pieces);
  }

  void take(const Baseline& baseline) const {
    if (!file_->integer("SELECT 1 FROM baselines "
                        "WHERE subject = ? AND kind = ? AND sizes = ? AND finished >= ?",
                        {subject_, to_string(baseline.kind), baseline.sizes, baseline.finished})) {
      rows_.set(baseline);
    }
  }

  const sql::Connection* file_;
  std::int64_t subject_;
  Kinship kinship_;
  RowWriter rows_;
  std::map<Stamp, Held> held_;
};

void prune_subject(const sql::Connection& file, std::int64_t subject) {
  file.execute(
      "DELETE FROM trials WHERE subject = ?1 AND id NOT IN (SELECT trial FROM winners "
      "WHERE subject = ?1 UNION SELECT trial FROM pieces WHERE subject = ?1)",
      {subject});
  file.execute(
      "DELETE FROM binaries WHERE subject = ?1 AND source_hash NOT IN (SELECT source_hash "
      "FROM trials WHERE subject = ?1 UNION SELECT source_hash FROM pieces WHERE subject = ?1)",
      {subject});
  if (file.integer("SELECT 1 FROM trials WHERE subject = ?", {subject})) return;
  file.execute("DELETE FROM baselines WHERE subject = ?", {subject});
  file.execute("DELETE FROM searches WHERE subject = ?", {subject});
  file.execute("DELETE FROM subjects WHERE id = ?", {subject});
}

}  // namespace

std::vector<std::int64_t> Store::absorb(std::span<const RecordSet> record_sets, Kinship kinship) {
  std::vector<std::int64_t> added;
  if (record_sets.empty()) return added;
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  for (const RecordSet& record_set : record_sets) {
    added.push_back(Intake(file, find_or_add(record_set.subject), kinship).take(record_set));
    if (record_set.label && !label(record_set.subject)) {
      set_label(record_set.subject, *record_set.label);
    }
  }
  transaction.commit();
  return added;
}

std::vector<std::int64_t> Store::prune(std::span<const Subject> subjects) {
  std::vector<std::int64_t> removed;
  if (subjects.empty()) return removed;
  const sql::Connection& file = writer();
  const sql::Transaction transaction(file);
  for (const Subject& subject : subjects) {
    const std::int64_t before = counts(subject).trials;
    if (const std::optional<std::int64_t> id = find(subject)) prune_subject(file, *id);
    removed.push_back(before - counts(subject).trials);
  }
  if (has_label_table(file)) {
    file.execute("DELETE FROM labels WHERE key NOT IN (SELECT key FROM subjects)");
  }
  transaction.commit();
  return removed;
}

void Store::compact() { writer().execute("VACUUM"); }

}  // namespace tilewright
