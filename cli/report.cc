#include <ostream>

#include "cli/commands.h"
#include "cli/database_file.h"
#include "cli/output.h"
#include "cli/page.h"
#include "search/records/queries.h"
#include "support/file.h"
#include "support/log.h"

namespace tilewright::cli {
namespace {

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
      .set_standing(findings.subject, findings.counts, best)
      .set("vendor", largest.vendor ? std::optional(largest.vendor->name) : std::nullopt)
      .set("vendor_us", time_of(largest.vendor))
      .set("speedup", largest.speedup_over(largest.vendor))
      .set("default_us", time_of(largest.by_default))
      .set("roofline_share", largest.roofline_share());
}

}  // namespace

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
