#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/program_facts.h"
#include "cli/output.h"
#include "cli/page_style.h"
#include "cli/report.h"
#include "frontend/workload.h"
#include "search/measure/measurer.h"
#include "search/records/queries.h"

namespace tilewright::cli {
namespace {

constexpr size_t kReasonsInSight = 6;
/// A speed-up this near to 1 is within the noise, and is not coloured.
constexpr double kTie = 0.01;

using BaselineOf = std::optional<Baseline> Showing::*;

std::string target_of(const Findings& findings) {
  return name_of_target(findings.subject.card, findings.subject.architecture);
}

/// A copy does not do the workload's work, so the summary leaves it out.
bool has_vendor(const Showing& showing) {
  return showing.vendor && showing.vendor->name != kCopyAsVendor;
}

std::string describe_where(const Findings& findings, const Piece& piece) {
  return fmt::format("{}; at {}", describe_served(findings.workload, piece),
                     describe_sizes(impl_of(findings.workload).program, piece.sizes));
}

/// Its tensors if it goes by its name, and else its name, if it has one.
Html subtitle_of(const Findings& findings) {
  if (findings.label.name.empty()) return {};
  const bool is_program = impl_of(findings.workload).op.empty();
  return Html(R"(<div class="soft"><code>{}</code></div>)",
              is_program ? title_of(findings.workload) : findings.label.name);
}

Html time_text(double microseconds) { return Html("{} µs", with_four_digits(microseconds)); }

Html unmeasured() { return Html(R"(<span class="soft">–</span>)"); }

Html time_text(const std::optional<Baseline>& baseline) {
  return baseline ? time_text(baseline->time.microseconds) : unmeasured();
}

Html speedup_text(std::optional<double> speedup) {
  if (!speedup) return unmeasured();
  const std::string_view tone = std::abs(*speedup - 1) < kTie ? "" : *speedup > 1 ? "good" : "bad";
  return Html(R"(<span class="{}">{:.2f}×</span>)", tone, *speedup);
}

// ---- The summary ----

/// The speed-up of making every call once, which is a model's; and the geometric mean over those
/// calls. A range is called at its largest sizes.
Html mean_speedup_tile(std::span<const Findings> all, BaselineOf baseline, std::string_view name) {
  double calls = 0;
  double logarithms = 0;
  double ours = 0;
  double theirs = 0;
  for (const Findings& findings : all) {
    if (findings.showings.empty()) continue;
    const Showing& largest = findings.showings.back();
    if (baseline == &Showing::vendor && !has_vendor(largest)) continue;
    if (const std::optional<double> speedup = largest.speedup_over(largest.*baseline)) {
      const auto count = static_cast<double>(findings.label.count);
      calls += count;
      logarithms += count * std::log(*speedup);
      ours += count * largest.microseconds;
      theirs += count * (largest.*baseline)->time.microseconds;
    }
  }
  if (calls == 0) {
    return Html("<div><b>–</b>over {}: run <code>tilewright bench</code></div>", name);
  }
  return Html(
      "<div><b>{:.2f}×</b>over {}, in the total time of {:.0f} call{}; their geometric mean is "
      "{:.2f}×</div>",
      theirs / ours, name, calls, calls > 1 ? "s" : "", std::exp(logarithms / calls));
}

Html tiles(std::span<const Findings> all) {
  TrialCounts total;
  double seconds = 0;
  for (const Findings& findings : all) {
    total.trials += findings.counts.trials;
    total.failed += findings.counts.failed;
    seconds += findings.seconds;
  }
  return Html(R"(<div class="tiles">{}{}<div><b>{}</b>trials, of which {} failed</div>)"
              "<div><b>{:.1f} s</b>of searching</div></div>\n",
              mean_speedup_tile(all, &Showing::vendor, "the vendor"),
              mean_speedup_tile(all, &Showing::by_default, "the default"), total.trials,
              total.failed, seconds);
}

Html summary_rows(const Findings& findings) {
  const Html name(R"(<td>{0}</td><td class="text"><a href="#w{0}"><code>{1}</code></a>)",
                  findings.number, name_or_title(findings.workload, findings.label));
  if (findings.showings.empty()) {
    return Html(R"(<tr>{}</td><td colspan="8" class="bad">no right kernel</td></tr>)", name);
  }
  Html rows;
  for (const Showing& showing : findings.showings) {
    Html label = rows.empty() ? name : Html(R"(<td></td><td class="text">)");
    if (!showing.piece.serves.empty()) {
      label += Html(R"(<div class="soft">{}</div>)", describe_where(findings, showing.piece));
    }
    const std::optional<Baseline> vendor = has_vendor(showing) ? showing.vendor : std::nullopt;
    const std::optional<double> share = showing.roofline_share();
    rows += Html(
        "<tr>{}</td><td>{}</td><td><b>{}</b></td><td>{}</td><td>{}</td><td>{}</td><td>{}</td>"
        "<td>{}</td><td>{}</td></tr>\n",
        label, rows.empty() ? std::to_string(findings.label.count) : "",
        time_text(showing.microseconds),
        describe_rate(findings.workload, findings.peaks, showing.microseconds, showing.piece.sizes),
        time_text(showing.by_default), time_text(vendor),
        speedup_text(showing.speedup_over(showing.by_default)),
        speedup_text(showing.speedup_over(vendor)),
        share ? Html("{:.0f}%", 100 * *share) : unmeasured());
  }
  return rows;
}

Html card_section(std::span<const Findings* const> on_one_card) {
  Html rows;
  for (const Findings* findings : on_one_card) rows += summary_rows(*findings);
  Html roofline = roofline_chart(on_one_card);
  if (!roofline.empty()) {
    roofline = Html(R"(<h3>Roofline</h3><div class="wide">{}</div><p class="key">The roofs are )"
                    "the peak rates of memory, and of arithmetic for each type of operand, at the "
                    "highest clock.</p>",
                    roofline);
  }
  return Html(R"(<section><h2>{}</h2><div class="wide"><table class="summary"><tr><th></th>)"
              R"(<th class="text">Workload</th><th>Calls</th><th>Tuned</th><th>Rate</th>)"
              "<th>Default</th><th>Vendor</th>"
              "<th>Over default</th><th>Over vendor</th><th>Of roofline</th></tr>\n"
              "{}</table></div>{}</section>\n",
              target_of(*on_one_card.front()), rows, roofline);
}

// ---- One workload ----

Html time_bars(const Findings& findings, const Showing& showing) {
  double longest = showing.microseconds;
  for (const auto& baseline : {showing.by_default, showing.vendor}) {
    if (baseline) longest = std::max(longest, baseline->time.microseconds);
  }
  const auto bar = [&](std::string_view name, std::string_view tone, double microseconds) {
    return Html(R"(<span>{}</span><i class="{}" style="width:{:.1f}%"></i><b>{}</b>)", name, tone,
                longest > 0 ? 100 * microseconds / longest : 0, time_text(microseconds));
  };
  Html bars = bar("Tuned", "ours", showing.microseconds);
  if (showing.by_default) bars += bar("Default", "default", showing.by_default->time.microseconds);
  if (showing.vendor)
    bars += bar(showing.vendor->name, "vendor", showing.vendor->time.microseconds);
  Html caption;
  if (!showing.piece.serves.empty()) {
    caption = Html(R"(<p class="soft">{}</p>)", describe_where(findings, showing.piece));
  }
  return Html(R"({}<div class="bars">{}</div>)", caption, bars);
}

Html rejection_tables(std::span<const Rejection> rejections) {
  if (rejections.empty()) return Html(R"(<p class="soft">None is on record.</p>)");
  const auto table = [](std::span<const Rejection> some) {
    Html rows;
    for (const auto& [reason, count] : some) {
      rows += Html(R"(<tr><td>{}</td><td class="text">{}</td></tr>)", count, reason);
    }
    return Html(R"(<table class="rejections">{}</table>)", rows);
  };
  if (rejections.size() <= kReasonsInSight) return table(rejections);
  return Html("{}<details><summary>{}</summary>{}</details>",
              table(rejections.first(kReasonsInSight)),
              counted(std::ssize(rejections) - kReasonsInSight, "more reason"),
              table(rejections.subspan(kReasonsInSight)));
}

Html listing(std::string_view name, std::string_view text) {
  return Html("<details><summary>{}</summary><pre>{}</pre></details>", name, text);
}

/// Its source is made anew from its trace, which takes no compiler and no card.
Html kernel_listings(const Findings& findings, const Piece& piece) {
  Html chips;
  for (const auto& [name, choice] : piece.trial.decisions) {
    chips += Html(R"(<code><span class="soft">{}</span> {}</code>)", name, choice);
  }
  Html html;
  if (findings.showings.size() > 1) {
    html += Html("<p><b>{}</b></p>", describe_served(findings.workload, piece));
  }
  html += Html(R"(<div class="chips">{}</div>)", chips);
  try {
    const SavedTrace saved = parse_trace(piece.trial.trace);
    html += listing("Trace", to_string(saved.steps));
    const Candidate candidate =
        make_candidate(replay(saved.steps, workload_of(piece, findings.workload), saved.target));
    const bool is_same = source_hash(candidate) == piece.source_hash;
    html += listing(is_same ? "Source" : "Source (it has changed since it was timed)",
                    candidate.source);
  } catch (const Error& error) {
    html += Html(R"(<p class="bad">It does not build here: {}</p>)", error.what());
  }
  return html;
}

Html progress_figure(const Findings& findings) {
  const Html chart = progress_chart(findings);
  if (chart.empty()) return Html(R"(<p class="soft">No trial has a time.</p>)");
  Html key(R"(<i class="ours"></i>best so far)");
  if (findings.showings.size() == 1) {
    if (findings.showings[0].by_default) key += Html(R"(<i class="default"></i>default)");
    if (findings.showings[0].vendor) key += Html(R"(<i class="vendor"></i>vendor)");
  }
  if (findings.counts.failed > 0) key += Html(R"(<i class="failed"></i>failed)");
  return Html(R"({}<p class="key">Each dot is a trial, timed alone.{}</p>)", chart, key);
}

Html workload_section(const Findings& findings) {
  Html times;
  Html kernels;
  for (const Showing& showing : findings.showings) {
    times += time_bars(findings, showing);
    kernels += kernel_listings(findings, showing.piece);
  }
  if (findings.showings.empty()) times = Html(R"(<p class="bad">No trial was right.</p>)");
  return Html(
      R"(<section id="w{0}"><h2><span class="number">{0}</span><code>{1}</code></h2>{12})"
      R"(<p class="soft">{2} · {3}, of which {4} failed · {5} ranked in {6:.1f} s</p>)"
      R"(<div class="columns"><div><h3>Time</h3>{7}<h3>Why candidates were rejected</h3>{8}</div>)"
      "<div><h3>Search</h3>{9}</div></div><h3>Winner</h3>{10}{11}</section>\n",
      findings.number, name_or_title(findings.workload, findings.label), target_of(findings),
      counted(findings.counts.trials, "trial"), findings.counts.failed,
      counted(findings.ranked, "candidate"), findings.seconds, times,
      rejection_tables(findings.rejections), progress_figure(findings), kernels,
      listing("Program", impl_of(findings.workload).source), subtitle_of(findings));
}

}  // namespace

Html report_page(std::string_view name, std::span<const Findings> all) {
  std::map<std::string, std::vector<const Findings*>> by_card;
  for (const Findings& findings : all) by_card[target_of(findings)].push_back(&findings);
  Html body = tiles(all);
  for (const auto& [card, on_card] : by_card) body += card_section(on_card);
  for (const Findings& findings : all) body += workload_section(findings);
  return Html(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tuning report: {0}</title>
<style>{1}</style></head>
<body><main><h1>Tuning report</h1><p class="soft"><code>{0}</code> · {2} · Tilewright {3}</p>
{4}</main></body></html>
)",
              name, page_style(), counted(std::ssize(all), "workload"), version(), body);
}

}  // namespace tilewright::cli
