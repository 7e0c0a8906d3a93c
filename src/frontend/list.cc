// Lists of workloads, read and written (docs/files.md):
//
//   COUNT  WORKLOAD
//      12  matmul m=8 n=16 k=32
//       1  program {
//            input X: f32[8]
//            output Y: f32[i: 8] = 2 * X[i]
//          }

#include <algorithm>
#include <charconv>

#include "frontend/preset.h"
#include "frontend/program_text.h"
#include "frontend/shape_lists.h"
#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "frontend/workload_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Words = std::span<const std::string>;

bool is_list_header(Words words) {
  return words.size() == 2 && lower_case(words[0]) == "count" && lower_case(words[1]) == "workload";
}

bool starts_with_count(Words words) {
  return words.size() > 1 && words[0].find_first_of("0123456789") == 0;
}

/// Whether the words are meant to open a program, rightly or not.
bool names_program(Words words) {
  const std::string first = lower_case(words[0]);
  return first == "program" || first == "program{";
}

bool opens_program(Words words) { return names_program(words) && words.back().ends_with('{'); }

/// The lines up to the one that closes the program. Any error is about the latest line.
std::string text_of_program(TextLines& lines) {
  const int64_t opened = lines.number();
  std::string text;
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(line->substr(0, line->find('#'))) == "}") return text;
    text.append(*line) += '\n';
    if (text.size() > syntax::kMaxTextBytes) return text;  // The parser reports it.
    if (line->find_first_of("{}") < line->find('#')) break;
  }
  fail<InputError>("the program that starts on line {} must end with a line that holds only }}",
                   opened);
}

/// Adds a preset; but of a program, gives the count and leaves its text to be read.
std::optional<int64_t> read_entry(Words words, int64_t line, TaskList& list) {
  int64_t count = 1;
  if (starts_with_count(words)) {
    count = parse_count(words[0]);
    words = words.subspan(1);
  }
  if (count == 0) list.note(line, "a workload with a count of 0 is skipped");
  if (opens_program(words)) return count;
  if (names_program(words) || syntax::starts_statement(words[0])) {
    fail<InputError>("in a list, a program stands between a line 'program {{' and a line '}}'");
  }
  if (count > 0) list.add_preset(words, count);
  return std::nullopt;
}

}  // namespace

int64_t parse_count(std::string_view text) {
  int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || stop != text.end() || count < 0) {
    fail<InputError>("count must be a whole number from 0 to 2^63 - 1, not '{}'", text);
  }
  return count;
}

bool is_list_line(std::string_view line) {
  const std::vector<std::string> all = words_of(line);
  if (all.empty()) return false;
  const Words words = Words(all).subspan(starts_with_count(all) ? 1 : 0);
  const bool has_keys = words.size() > 1 && words[1].find('=') != std::string::npos;
  return (has_keys && is_preset(words[0])) || opens_program(words) || is_list_header(all);
}

void read_list(TextLines& lines, TaskList& list) {
  while (const auto line = at_latest_line(lines, [&] { return lines.next(); })) {
    if (is_blank_or_comment(*line)) continue;
    const std::vector<std::string> words = words_of(*line);
    if (words.empty() || is_list_header(words)) continue;
    const std::optional<int64_t> count =
        at_latest_line(lines, [&] { return read_entry(words, lines.number(), list); });
    if (!count) continue;
    const int64_t first_line = lines.number() + 1;
    std::string text = at_latest_line(lines, [&] { return text_of_program(lines); });
    const Workload program = parse_program(std::move(text), {}, first_line);
    const std::string detail = fmt::format(":{}", first_line - 1);
    if (*count > 0) at_latest_line(lines, [&] { list.add_program(program, detail, *count); });
  }
}

std::string list_entry(const Workload& workload, std::string_view lead) {
  if (!impl_of(workload).op.empty()) return fmt::format("{}{}", lead, workload.text());
  std::vector<std::string_view> lines = split(workload.text(), '\n');
  std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty(); });
  size_t indent = std::string_view::npos;
  for (const std::string_view line : lines)
    indent = std::min(indent, line.find_first_not_of(" \t"));
  const std::string margin(lead.size(), ' ');
  std::string entry = fmt::format("{}program {{\n", lead);
  for (const std::string_view line : lines)
    entry += fmt::format("{}  {}\n", margin, line.substr(indent));
  return entry + margin + "}";
}

}  // namespace tilewright
