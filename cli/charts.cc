#include "cli/report.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "cli/output.h"

namespace tilewright::cli {
namespace {

/// More dots than this would only hide one another.
constexpr size_t kMostDots = 600;
/// A trial that is so many times slower than the best at its sizes is drawn at the top edge.
constexpr double kSlowestShown = 3;

/// The least and the most of some values.
struct Extremes {
  double least = std::numeric_limits<double>::infinity();
  double most = 0;

  void include(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  Extremes widened(double factor) const { return {least / factor, most * factor}; }
};

/// Within these bounds, none of a chart's arithmetic overflows.
bool can_plot(double value) { return value > 1e-30 && value < 1e30; }

struct Scale {
  Extremes values;
  bool is_logarithmic = true;

  /// From 0 to 1. A value beyond an end is at that end.
  double place_of(double value) const {
    value = std::clamp(value, values.least, values.most);
    return is_logarithmic ? std::log(value / values.least) / std::log(values.most / values.least)
                          : (value - values.least) / (values.most - values.least);
  }

  /// A handful of round values.
  std::vector<double> ticks() const {
    const double decades = std::log10(values.most / values.least);
    return is_logarithmic && decades > 0.8 ? decade_ticks(decades < 2.2) : even_ticks();
  }

 private:
  std::vector<double> decade_ticks(bool with_2_and_5) const {
    std::vector<double> found;
    for (auto power = static_cast<int>(std::floor(std::log10(values.least)));
         std::pow(10, power) <= values.most; ++power) {
      for (const int digit : {1, 2, 5}) {
        const double tick = digit * std::pow(10, power);
        if ((digit == 1 || with_2_and_5) && tick >= values.least && tick <= values.most) {
          found.push_back(tick);
        }
      }
    }
    return found;
  }

  std::vector<double> even_ticks() const {
    const double least_step = (values.most - values.least) / 6;
    double step = std::pow(10, std::floor(std::log10(least_step)));
    for (const double factor : {2.0, 2.5, 2.0}) step *= step < least_step ? factor : 1;
    if (!is_logarithmic) step = std::max(step, 1.0);
    std::vector<double> found;
    for (auto i = std::llround(std::ceil(values.least / step));
         static_cast<double>(i) * step <= values.most; ++i) {
      found.push_back(static_cast<double>(i) * step);
    }
    return found;
  }
};

/// A frame with two axes, and the marks that are drawn in it.
class Plot {
 public:
  Plot(double width, double height, Scale across, Scale up)
      : width_(width), height_(height), across_(across), up_(up) {}

  double x(double value) const { return std::lerp(kLeft, right(), across_.place_of(value)); }
  double y(double value) const { return std::lerp(bottom(), kTop, up_.place_of(value)); }
  double right() const { return width_ - kRight; }
  double bottom() const { return height_ - kBottom; }

  void add(const Html& mark) { marks_ += mark; }

  void add_level(std::string_view style, double value) {
    add(Html(R"(<path class="{}" d="M{:.1f} {:.1f}H{:.1f}"/>)", style, kLeft, y(value), right()));
  }

  Html svg(std::string_view name, std::string_view across, std::string_view up) const {
    Html grid;
    for (const double tick : across_.ticks()) {
      grid += Html(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/>)"
                   R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
                   x(tick), kTop, bottom(), bottom() + 16, tick);
    }
    for (const double tick : up_.ticks()) {
      grid += Html(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                   R"(<text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
                   y(tick), kLeft, right(), kLeft - 7, tick);
    }
    return Html(
        R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{})"
        R"(<path class="axis" d="M{} {}V{}H{}"/><text x="{}" y="{}" text-anchor="middle">{}</text>)"
        R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>{}</svg>)svg",
        width_, height_, name, grid, kLeft, kTop, bottom(), right(), (kLeft + right()) / 2,
        height_ - 4, across, (kTop + bottom()) / 2, up, marks_);
  }

 private:
  static constexpr double kLeft = 60;
  static constexpr double kRight = 14;
  static constexpr double kTop = 10;
  static constexpr double kBottom = 38;

  double width_;
  double height_;
  Scale across_;
  Scale up_;
  Html marks_;
};

bool has_time(const Attempt& attempt) { return can_plot(attempt.microseconds.value_or(0)); }

/// The times that the chart must have room for.
Extremes times_shown(const std::vector<Attempt>& attempts) {
  std::map<std::string_view, Extremes> by_sizes;
  for (const Attempt& attempt : attempts) {
    if (has_time(attempt)) by_sizes[attempt.sizes].include(*attempt.microseconds);
  }
  Extremes times;
  for (const auto& [sizes, found] : by_sizes) {
    times.include(found.least);
    times.include(std::min(found.most, kSlowestShown * found.least));
  }
  return times;
}

/// One staircase for each of the sizes that were searched, from its first trial to its last.
void add_best_so_far(Plot& plot, const std::vector<Attempt>& attempts) {
  struct Staircase {
    Html path;
    Extremes times;
    double end = 0;
  };
  std::map<std::string_view, Staircase> by_sizes;
  for (size_t i = 0; i < attempts.size(); ++i) {
    if (!has_time(attempts[i])) continue;
    const double time = *attempts[i].microseconds;
    Staircase& stairs = by_sizes[attempts[i].sizes];
    stairs.end = plot.x(static_cast<double>(i + 1));
    if (time >= stairs.times.least) continue;
    stairs.path += stairs.path.empty() ? Html("M{:.1f} {:.1f}", stairs.end, plot.y(time))
                                       : Html("H{:.1f}V{:.1f}", stairs.end, plot.y(time));
    stairs.times.include(time);
  }
  for (const auto& [sizes, stairs] : by_sizes) {
    plot.add(Html(R"(<path class="best" d="{}H{:.1f}"/>)", stairs.path, stairs.end));
  }
}

struct RooflinePoint {
  const Findings* findings;
  const Showing* showing;
  /// Operations for each byte, and in TFLOP/s.
  double intensity;
  double rate;
};

std::vector<RooflinePoint> roofline_points(std::span<const Findings* const> all) {
  std::vector<RooflinePoint> points;
  for (const Findings* findings : all) {
    for (const Showing& showing : findings->showings) {
      if (!showing.roofline) continue;
      const auto& [operations, bytes, peaks] = *showing.roofline;
      const RooflinePoint point{findings, &showing, operations / bytes,
                                operations / showing.microseconds / 1e6};
      if (can_plot(point.intensity) && can_plot(point.rate) &&
          can_plot(peaks.operations_per_second) && can_plot(peaks.bytes_per_second)) {
        points.push_back(point);
      }
    }
  }
  return points;
}

}  // namespace

Html progress_chart(const Findings& findings) {
  const std::vector<Attempt>& attempts = findings.attempts;
  Extremes times = times_shown(attempts);
  if (times.most == 0) return {};
  std::map<std::string_view, double> levels;
  if (findings.showings.size() == 1) {
    for (const auto& baseline : {findings.showings[0].by_default, findings.showings[0].vendor}) {
      if (!baseline || !can_plot(baseline->time.microseconds)) continue;
      times.include(levels[to_string(baseline->kind)] = baseline->time.microseconds);
    }
  }

  Plot plot(560, 250, {{0, static_cast<double>(attempts.size() + 1)}, false},
            {times.widened(1.06)});
  for (const auto& [kind, time] : levels) plot.add_level(fmt::format("level {}", kind), time);
  for (size_t i = 0; i < attempts.size(); i += 1 + (attempts.size() / kMostDots)) {
    const double x = plot.x(static_cast<double>(i + 1));
    if (const std::optional<double> time = attempts[i].microseconds) {
      plot.add(
          Html(R"(<circle class="trial" cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", x, plot.y(*time)));
    } else {
      plot.add(Html(R"(<path class="failed" d="M{:.1f} {}v-8"/>)", x, plot.bottom()));
    }
  }
  add_best_so_far(plot, attempts);
  return plot.svg("The search's progress", "trial", "time (µs)");
}

Html roofline_chart(std::span<const Findings* const> on_one_card) {
  const std::vector<RooflinePoint> points = roofline_points(on_one_card);
  if (points.empty()) return {};
  // In units of 10^12 a second. Each type of operand has its own roof.
  const double bandwidth = points.back().showing->roofline->peaks.bytes_per_second / 1e12;
  std::set<double> roofs;
  Extremes intensities;
  Extremes rates;
  for (const RooflinePoint& point : points) {
    const double roof = point.showing->roofline->peaks.operations_per_second / 1e12;
    roofs.insert(roof);
    for (const double intensity : {point.intensity, roof / bandwidth})
      intensities.include(intensity);
    for (const double rate : {point.rate, roof}) rates.include(rate);
  }
  intensities = intensities.widened(2.5);
  rates.include(intensities.least * bandwidth);

  Plot plot(1040, 380, {intensities}, {rates.widened(1.5)});
  const double start_x = plot.x(intensities.least);
  const double start_y = plot.y(intensities.least * bandwidth);
  for (const double roof : roofs) {
    plot.add(Html(R"(<path class="roof" d="M{0:.1f} {1:.1f}L{2:.1f} {3:.1f}H{4}"/>)"
                  R"(<text x="{4}" y="{3:.1f}" dy="-6" text-anchor="end">{5} TFLOP/s</text>)",
                  start_x, start_y, plot.x(roof / bandwidth), plot.y(roof), plot.right(),
                  with_four_digits(roof)));
  }
  plot.add(Html(R"(<text x="{:.1f}" y="{:.1f}" dx="14" dy="11">{} TB/s</text>)", start_x, start_y,
                with_four_digits(bandwidth)));
  for (const auto& [findings, showing, intensity, rate] : points) {
    plot.add(Html(R"(<a class="point" href="#w{0}"><title>{1}: {2}</title>)"
                  R"(<circle cx="{3:.1f}" cy="{4:.1f}" r="9"/>)"
                  R"(<text x="{3:.1f}" y="{4:.1f}" dy="3.5" text-anchor="middle">{0}</text></a>)",
                  findings->number, name_or_title(findings->workload, findings->label),
                  describe_time(findings->workload, findings->peaks, showing->microseconds,
                                showing->piece.sizes),
                  plot.x(intensity), plot.y(rate)));
  }
  return plot.svg("Roofline", "operations for each byte", "TFLOP/s");
}

}  // namespace tilewright::cli
