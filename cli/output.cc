#include "cli/output.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "runtime/arguments.h"
#include "runtime/preparation.h"
#include "search/cost/roofline.h"
#include "support/file.h"
#include "support/map_to_vector.h"
#include "support/overloaded.h"
#include "support/printable.h"
#include "support/text.h"

namespace tilewright::cli {

std::string with_four_digits(double value) {
  int decimals = 3;
  for (double bound = 10; value >= bound && decimals > 0; bound *= 10) --decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Object::Object(const Workload& workload) {
  set("workload", workload.text());
  if (!impl_of(workload).op.empty()) set("op", impl_of(workload).op);
  for (const PresetKey& key : impl_of(workload).keys) {
    set(key.name, match(key.value, [](const auto& value) { return Member(value); }));
  }
}

Object::Object(const Workload& workload, const Piece& piece) {
  set("size", impl_of(workload).program.sizes.at(piece.axis).name());
  set("serves", map_to_vector(piece.serves, range_text));
  set("timed_at", piece.sizes.at(piece.axis));
  set("best_us", piece.time.microseconds);
  set("intrinsics", piece.trial.intrinsics);
}

Object& Object::set(std::string name, Member value) {
  const auto known = std::ranges::find(members_, name, &std::pair<std::string, Member>::first);
  if (known == members_.end()) {
    members_.emplace_back(std::move(name), std::move(value));
  } else {
    known->second = std::move(value);
  }
  return *this;
}

Object& Object::set_standing(const Subject& subject, const TrialCounts& counts,
                             const std::optional<Winner>& best) {
  set("target", subject.architecture);
  set("card", subject.card.empty() ? Member() : Member(subject.card));
  set("best_us", best ? Member(best->time.microseconds) : Member());
  set("spread", best ? Member(best->time.spread) : Member());
  set("trials", counts.trials);
  set("failed", counts.failed);
  return set("intrinsics", best ? best->trial.intrinsics : std::vector<std::string>());
}

Object& Object::set_launch(const std::vector<kir::Plan>& plans) {
  if (plans.empty()) {
    return set("kernels", Member())
        .set("workspace_bytes", Member())
        .set("prepared_bytes", Member());
  }
  int64_t bytes = 0;
  for (const kir::Plan& plan : plans) bytes = std::max(bytes, launch_workspace_bytes(plan));
  const PreparedLayout prepared(map_to_vector(plans, [](const kir::Plan& plan) { return &plan; }));
  return set("kernels", std::ranges::count(plans.back().kernels, false, &kir::Kernel::prepares))
      .set("workspace_bytes", bytes)
      .set("prepared_bytes", prepared.bytes);
}

Object& Object::set_nodes(const Task& task) {
  return task.nodes.empty() ? *this : set("nodes", task.nodes);
}

Object& Object::set_label(const Label& label) {
  return set("name", label.name.empty() ? Member() : Member(label.name)).set("count", label.count);
}

Object& Object::set_pieces(const Workload& workload, const std::vector<Piece>& pieces) {
  if (impl_of(workload).program.sizes.empty()) return *this;
  return set("pieces", map_to_vector(pieces, [&](auto& piece) { return Object(workload, piece); }));
}

std::string Object::line() const {
  const auto text_of = [](const nlohmann::json& value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const auto member_text = [&](const std::pair<std::string, Member>& member) {
    return text_of(member.first) + ":" +
           match(
               member.second, [&](std::monostate) { return text_of(nullptr); },
               [](const std::vector<Object>& list) {
                 return "[" + join(list, ",", &Object::line) + "]";
               },
               [&](const auto& value) { return text_of(value); });
  };
  return "{" + join(members_, ",", member_text) + "}";
}

void print_result(std::string_view text) {
  std::fputs(printable(text).c_str(), stdout);
  if (!text.ends_with('\n')) std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail<Error>("cannot write the results: {}", write_failure(errno));
  }
}

void print_error(std::string_view message) {
  std::fputs(fmt::format("error: {}\n", printable(message)).c_str(), stderr);
}

std::string name_of_target(std::string_view card, std::string_view architecture) {
  return card.empty() ? std::string(architecture) : fmt::format("{} ({})", card, architecture);
}

std::string describe_microseconds(double microseconds) {
  return with_four_digits(microseconds) + " us";
}

std::string name_or_title(const Workload& workload, const Label& label) {
  return impl_of(workload).op.empty() && !label.name.empty() ? label.name : title_of(workload);
}

std::string describe_rate(const Workload& workload, Peaks peaks, double microseconds,
                          const std::vector<int64_t>& sizes) {
  if (microseconds <= 0) return "";
  const Program& program = impl_of(workload).program;
  const Roofline roofline =
      roofline_of(workload, sizes.empty() ? largest_sizes(program) : sizes, peaks);
  if (!has_sum_of_products(program) ||
      roofline.memory_microseconds() > roofline.arithmetic_microseconds()) {
    return with_four_digits(roofline.bytes / microseconds / 1e3) + " GB/s";
  }
  return with_four_digits(roofline.operations / microseconds / 1e6) + " TFLOP/s";
}

std::string describe_time(const Workload& workload, Peaks peaks, double microseconds,
                          const std::vector<int64_t>& sizes) {
  const std::string rate = describe_rate(workload, peaks, microseconds, sizes);
  return describe_microseconds(microseconds) + (rate.empty() ? "" : ", " + rate);
}

std::string describe_served(const Workload& workload, const Piece& piece) {
  return fmt::format("{} in {}", impl_of(workload).program.sizes.at(piece.axis).name(),
                     join(piece.serves, ", ", range_text));
}

std::string describe_piece(const Workload& workload, Peaks peaks, const Piece& piece) {
  return fmt::format("{}: at {}, {}", describe_served(workload, piece),
                     describe_sizes(impl_of(workload).program, piece.sizes),
                     describe_time(workload, peaks, piece.time.microseconds, piece.sizes));
}

}  // namespace tilewright::cli
