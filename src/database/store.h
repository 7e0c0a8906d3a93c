#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "database/records.h"
#include "database/sqlite.h"
#include "tilewright/database.h"

namespace tilewright {

/// How records from elsewhere stand to a file's own.
enum class Kinship : std::uint8_t {
  /// The better winner stays, and the later pieces and baselines.
  kIndependent,
  /// They began as a copy of the file's, so their winners and pieces are the later verdict.
  kDescended,
};

/// The records in one file. Each change is a transaction that is on the disk when it returns.
/// Reading neither creates nor changes the file.
class Store {
 public:
  /// Throws InputError if the file is no database of ours, or a newer one.
  explicit Store(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }

  /// Every subject, oldest first.
  std::vector<Subject> subjects() const;
  /// Those that may have kernels for its workload: the same on any card, and all with ranges.
  std::vector<Subject> subjects_akin_to(const Subject& subject) const;
  /// Oldest first.
  std::vector<Trial> trials(const Subject& subject) const;
  TrialCounts counts(const Subject& subject) const;
  /// One for each range of sizes in which any trial was right.
  std::vector<Winner> winners(const Subject& subject) const;
  /// In the order in which they were set. Empty unless its range has been shared out.
  std::vector<Piece> pieces(const Subject& subject) const;
  std::vector<Baseline> baselines(const Subject& subject) const;
  std::optional<Baseline> baseline(const Subject& subject, Baseline::Kind kind,
                                   const std::string& sizes) const;
  /// Oldest first.
  std::vector<SearchSummary> searches(const Subject& subject) const;
  std::optional<Label> label(const Subject& subject) const;
  /// As they were at one moment.
  RecordSet record_set(const Subject& subject) const;
  /// Of whichever subject has it with the best provenance.
  std::optional<StoredBinary> binary(const std::string& recipe) const;
  /// Likewise, the latest of that source whose recipe has this ending.
  std::optional<StoredBinary> binary_ending(std::uint64_t source_hash,
                                            const std::string& ending) const;

  /// Names a subject's pieces, or else its winners, alike in every file. Empty if it has none.
  std::string serving_stamps(const Subject& subject) const;
  /// The latest against that rival.
  std::optional<Verdict> verdict(const Subject& subject, const std::string& rival) const;
  /// A digest of all the winners, pieces and verdicts of a kind of card.
  std::string digest(const std::string& architecture, const std::string& card) const;

  /// A digest of the file's identity, and of the winners and pieces that have changed since a first
  /// verdict on them. New workloads and verdicts leave it as it is. Creates what the file lacks.
  std::string revision(const std::string& architecture, const std::string& card);

  /// Creates the file now, so that one that cannot be written is found before any work is done.
  void prepare_to_write();
  /// The trial also becomes the winner if it is the fastest so far, so that a search that never
  /// gets to its race still leaves its best.
  TrialId add(const Subject& subject, const Trial& trial);
  /// Makes a trial the winner of its subject and range, whatever the holder's time.
  void crown(TrialId trial, Timing time, bool raced = true);
  /// Records that a trial which was right has since failed. If it was the winner, the fastest of
  /// the rest takes its place; if it was a piece, its subject has none any more.
  void disqualify(TrialId trial, Status status, const std::string& message);
  /// Replaces them all. Throws Error if another process has pruned or disqualified one of them.
  void set_pieces(const Subject& subject, std::vector<Piece> pieces);
  void set_baseline(const Subject& subject, const Baseline& baseline);
  void add_search(const Subject& subject, const SearchSummary& search);
  /// Only the subject's canonical text matters. A label with no name keeps the earlier one's.
  void set_label(const Subject& subject, const Label& label);
  /// Signs it as this user's own, so it must not have come from a file. It replaces the subject's
  /// binary of the same recipe.
  void add_binary(const Subject& subject, const StoredBinary& binary);
  /// Drops the subject's binaries that have none of these recipes.
  void keep_only_binaries(const Subject& subject, const std::vector<std::string>& recipes);
  /// `served_by` has the kernels that were raced: the subject itself, or a range that it lies in.
  void set_verdict(const Subject& subject, const std::string& rival, const Verdict& verdict,
                   const Subject& served_by);

  /// Makes one transaction of the changes that `write` makes, which saves waiting for the disk.
  void together(const std::function<void()>& write);
  /// The same, and what they do to the subject's winners is kept out of the revision.
  void together_unrevised(const Subject& subject, const std::function<void()>& write);

  /// Adds all that the file lacks of records from elsewhere, or nothing if it throws. Gives each
  /// record set's count of new trials.
  std::vector<std::int64_t> absorb(std::span<const RecordSet> record_sets,
                                   Kinship kinship = Kinship::kIndependent);
  /// Removes the trials that are neither winners nor pieces, and a subject that is left with none.
  /// Gives each subject's count of removed trials.
  std::vector<std::int64_t> prune(std::span<const Subject> subjects);
  /// Gives the space of what was removed back to the disk.
  void compact();

 private:
  /// Null while there is no file. Another process may create it at any time.
  const sql::Connection* reader() const;
  const sql::Connection& writer();
  std::vector<Subject> subjects_where(std::string_view condition, sql::Parameters parameters) const;
  std::optional<std::int64_t> find(const Subject& subject) const;
  std::int64_t find_or_add(const Subject& subject);
  /// What `read` makes of each row of a statement whose one parameter is the subject.
  template <typename Read>
  auto select(const Subject& subject, const std::string& statement, Read read) const;
  /// Passes `write` the subject's RowWriter, in a transaction.
  template <typename Write>
  void change(const Subject& subject, Write write);

  std::filesystem::path path_;
  mutable std::optional<sql::Connection> connection_;
  bool writable_ = false;
};

Store& store_of(Database& database);
const Store& store_of(const Database& database);

}  // namespace tilewright
