#include "cli/report.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "search/records/queries.h"
#include "support/file.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

/// Nothing unless a logarithmic axis could show it.
std::optional<double> ratio_of(double over, double under) {
  const double ratio = over / under;
  return std::isnormal(ratio) ? std::optional(ratio) : std::nullopt;
}

Showing showing_of(Piece piece, const Workload& workload, const RecordSet& record_set) {
  Showing showing{.microseconds = piece.time.microseconds};
  std::string latest_race;
  for (const Baseline& baseline : record_set.baselines) {
    if (baseline.sizes != join(piece.sizes, ",")) continue;
    (baseline.kind == Baseline::Kind::kVendor ? showing.vendor : showing.by_default) = baseline;
    if (baseline.rival && baseline.rival->source_hash == piece.source_hash &&
        baseline.finished > latest_race) {
      showing.microseconds = baseline.rival->microseconds;
      latest_race = baseline.finished;
    }
  }
  if (!record_set.searches.empty()) {
    const Peaks peaks = record_set.searches.back().peaks;
    if (ratio_of(peaks.operations_per_second, peaks.bytes_per_second)) {
      showing.roofline = roofline_of(workload, piece.sizes, peaks);
    }
  }
  showing.piece = std::move(piece);
  return showing;
}

Findings findings_of(const Store& store, const Subject& subject, size_t number) {
  Findings findings{number, subject, workload_of(subject)};
  RecordSet record_set = store.record_set(subject);
  findings.label = record_set.label.value_or(Label());
  findings.peaks = peaks_on_record(subject, findings.workload, store);
  for (Piece& piece : standing_pieces(subject, findings.workload, store)) {
    findings.showings.push_back(showing_of(std::move(piece), findings.workload, record_set));
  }

  Rejections rejections;
  for (const SearchSummary& search : record_set.searches) {
    findings.seconds += search.seconds;
    findings.ranked += search.ranked;
    for (const auto& [reason, count] : search.rejections) rejections.add(reason, count);
  }
  std::ranges::stable_sort(record_set.trials, {}, &Trial::finished);
  for (const Trial& trial : record_set.trials) {
    ++findings.counts.trials;
    findings.attempts.push_back({trial.sizes});
    if (trial.time) {
      findings.attempts.back().microseconds = trial.time->microseconds;
      continue;
    }
    ++findings.counts.failed;
    // A search counts its own failures, unless it is killed.
    if (record_set.searches.empty() || trial.finished > record_set.searches.back().finished) {
      rejections.add(fmt::format("{}: {}", to_string(trial.status), trial.message));
    }
  }
  findings.rejections = rejections.counted();
  return findings;
}

/// The figures of the page's table, at the largest sizes.
Object summary_of(const Findings& findings) {
  const Showing& largest = findings.showings.empty() ? Showing() : findings.showings.back();
  std::optional<Winner> best;
  if (!findings.showings.empty()) {
    best = as_winner(findings.subject, largest.piece);
    best->time.microseconds = largest.microseconds;
  }
  const auto time_of = [](const std::optional<Baseline>& baseline) {
    return baseline ? std::optional(baseline->time.microseconds) : std::nullopt;
  };
  return Object(findings.workload)
      .set_label(findings.label)
      .set_standing(findings.subject, findings.counts, best)
      .set("vendor", largest.vendor ? std::optional(largest.vendor->name) : std::nullopt)
      .set("vendor_us", time_of(largest.vendor))
      .set("speedup", largest.speedup_over(largest.vendor))
      .set("default_us", time_of(largest.by_default))
      .set("roofline_share", largest.roofline_share());
}

}  // namespace

std::optional<double> Showing::speedup_over(const std::optional<Baseline>& baseline) const {
  return baseline ? ratio_of(baseline->time.microseconds, microseconds) : std::nullopt;
}

std::optional<double> Showing::roofline_share() const {
  return roofline ? ratio_of(roofline->microseconds(), microseconds) : std::nullopt;
}

Exit report_command(const Options& options) {
  refuse_to_replace_database(options.destination.value());
  const Store store = open_existing(options.database);
  std::vector<Findings> all;
  for (const Subject& subject : selected_subjects(options, store)) {
    all.push_back(findings_of(store, subject, all.size() + 1));
  }
  const Html page = report_page(store.path().filename().string(), all);
  replace_file(options.destination.value(), [&](std::ostream& file) { file << page.markup(); });
  log(LogLevel::kInfo, "wrote {}, on {}", *options.destination,
      counted(std::ssize(all), "workload"));
  if (options.json) {
    for (const Findings& findings : all) print_result(summary_of(findings).line());
  }
  return Exit::kDone;
}

}  // namespace tilewright::cli
