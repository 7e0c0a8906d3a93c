#include <algorithm>
#include <array>

#include "analysis/program_facts.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/workload.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

using TableRow = std::array<std::string, 7>;

std::string intrinsics_text(const Trial& trial) {
  return trial.intrinsics.empty() ? "-" : join(trial.intrinsics, ",");
}

void print_table(const std::vector<TableRow>& rows) {
  std::array<size_t, std::tuple_size_v<TableRow>> widths{};
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    print_result(line + row.back());
  }
}

}  // namespace

Exit list_command(const Options& options) {
  const Store store(options.database);
  std::vector<TableRow> rows{
      {"WORKLOAD", "COUNT", "TARGET", "BEST", "TRIALS", "FAILED", "INTRINSICS"}};
  for (const Subject& subject : selected_subjects(options, store)) {
    const Workload workload = workload_of(subject);
    const TrialCounts counts = store.counts(subject);
    const std::vector<Piece> pieces = standing_pieces(subject, workload, store);
    const std::optional<Winner> best = standing_winner(subject, workload, store);
    const Label label = store.label(subject).value_or(Label());
    if (options.json) {
      print_result(Object(workload)
                       .set_label(label)
                       .set_standing(subject, counts, best)
                       .set_pieces(workload, pieces)
                       .line());
    }
    const Peaks peaks = peaks_on_record(subject, workload, store);
    rows.push_back({name_or_title(workload, label), std::to_string(label.count),
                    name_of_target(subject.card, subject.architecture),
                    best ? describe_time(workload, peaks, best->time.microseconds) : "-",
                    std::to_string(counts.trials), std::to_string(counts.failed),
                    best ? intrinsics_text(best->trial) : "-"});
    if (pieces.size() < 2) continue;
    for (const Piece& piece : pieces) {
      rows.push_back({"  " + describe_served(workload, piece), "",
                      "at " + describe_sizes(impl_of(workload).program, piece.sizes),
                      describe_time(workload, peaks, piece.time.microseconds, piece.sizes), "", "",
                      intrinsics_text(piece.trial)});
    }
  }
  if (rows.size() == 1) {
    log(LogLevel::kInfo, "there is nothing to list in {}", options.database);
  } else if (!options.json) {
    print_table(rows);
  }
  return Exit::kDone;
}

}  // namespace tilewright::cli
