#include "cli/output.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "frontend/workload.h"
#include "ir/dtype.h"
#include "search/program_facts.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

/// Four significant digits, and never an exponent.
std::string with_four_digits(double value) {
  int decimals = 3;
  for (double bound = 10; value >= bound && decimals > 0; bound *= 10) --decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace

Object::Object(const Workload& workload) {
  set("workload", workload.text());
  if (!workload.impl().op.empty()) set("op", workload.impl().op);
  for (const PresetKey& key : workload.impl().keys) {
    set(key.name, match(key.value, [](const auto& value) { return Member(value); }));
  }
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

std::string Object::line() const {
  using Json = nlohmann::ordered_json;
  Json object = Json::object();
  for (const auto& [name, member] : members_) {
    object[name] = match(
        member, [](std::monostate) { return Json(); },
        [](const auto& value) { return Json(value); });
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void print_result(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (!text.ends_with('\n')) std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail<Error>("cannot write the results: {}", std::generic_category().message(errno));
  }
}

void print_error(std::string_view message) {
  std::fputs(fmt::format("error: {}\n", message).c_str(), stderr);
}

std::string title_of(const Workload& workload) {
  if (!workload.impl().op.empty()) return workload.text();
  const Program& program = workload.impl().program;
  const auto tensors = [&](BufferRole role) {
    return join(program.with_role(role), ", ", [&](BufferId id) {
      const Buffer& buffer = program.buffer(id);
      return fmt::format(
          "{}: {}[{}]", buffer.name, to_string(buffer.type),
          join(buffer.shape, ", ", [](const Index& size) { return to_string(size); }));
    });
  };
  return fmt::format("{} -> {}", tensors(BufferRole::kInput), tensors(BufferRole::kOutput));
}

std::string name_of_target(std::string_view card, std::string_view architecture) {
  return card.empty() ? std::string(architecture) : fmt::format("{} ({})", card, architecture);
}

std::string describe_time(const Workload& workload, double microseconds) {
  std::string time = with_four_digits(microseconds) + " us";
  const Program& program = workload.impl().program;
  if (microseconds <= 0 || !has_sum_of_products(program)) return time;
  const double operations = count_operations(program, largest_sizes(program));
  return fmt::format("{}, {} TFLOP/s", time, with_four_digits(operations / microseconds / 1e6));
}

}  // namespace tilewright::cli
