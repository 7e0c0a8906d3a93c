// Between records and the rows of their tables. Only this folder's sources include it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "database/records.h"
#include "database/sqlite.h"

namespace tilewright {

// The columns that RowReader takes, in order. A piece's and a winner's follow their trial's.
inline constexpr std::string_view kSubjectColumns = "canonical, workload, architecture, card";
inline constexpr std::string_view kTrialColumns =
    "trials.id, status, trials.microseconds, trials.spread, message, trials.size_range, "
    "trials.sizes, trials.source_hash, intrinsics, decisions, trace, stamp, trials.finished";
inline constexpr std::string_view kWinnerColumns = "winners.microseconds, winners.spread, raced";
inline constexpr std::string_view kPieceColumns =
    "axis, serves, reach, pieces.source_hash, pieces.sizes, pieces.microseconds, pieces.spread, "
    "pieces.finished";
inline constexpr std::string_view kBaselineColumns =
    "kind, sizes, name, microseconds, spread, rival_source_hash, rival_microseconds, finished";
inline constexpr std::string_view kSearchColumns =
    "seconds, ranked, ending, peak_operations, peak_bytes, rejections, stamp, finished";

/// A hash of its canonical text.
std::int64_t key_of(const Subject& subject);

/// Reads the columns of a row from left to right. Throws InputError for what no version wrote.
class RowReader {
 public:
  explicit RowReader(const sql::Rows& row) : row_(&row) {}

  Subject subject();
  Trial trial();
  Winner winner(const Subject& subject);
  Piece piece();
  Baseline baseline();
  SearchSummary search();

 private:
  std::string text() { return row_->text(column_++); }
  std::int64_t integer() { return row_->integer(column_++); }
  double real() { return row_->real(column_++); }
  std::uint64_t bits();
  Timing time() { return {real(), real()}; }
  template <typename T>
  T json();

  const sql::Rows* row_;
  int column_ = 0;
};

/// Makes a right trial the winner of its subject and range, whatever the holder's time.
void crown_trial(const sql::Connection& file, TrialId trial, Timing time, bool raced);

/// Writes the rows of one subject, within the caller's transaction. A record that has no stamp or
/// no date is given one.
class RowWriter {
 public:
  RowWriter(const sql::Connection& file, std::int64_t subject) : file_(&file), subject_(subject) {}

  TrialId add(const Trial& trial) const;
  void add(const SearchSummary& search) const;
  /// Makes a right trial the winner of its range, unless the holder's time is as good. A lone
  /// timing beats one from a race only if it is clearly faster.
  void challenge(TrialId trial, Timing time, bool raced) const;
  /// Gives each range that has no winner its fastest trial.
  void fill_vacancies() const;
  /// As Store::disqualify.
  void disqualify(TrialId trial, Status status, const std::string& message) const;
  /// False, with nothing changed, if the trial of one of them is gone or is no longer right.
  bool set(const std::vector<Piece>& pieces) const;
  void set(const Baseline& baseline) const;

 private:
  std::string date_or_now(const std::string& date) const;
  std::int64_t stamp_or_new(Stamp stamp) const;

  const sql::Connection* file_;
  std::int64_t subject_;
};

}  // namespace tilewright
