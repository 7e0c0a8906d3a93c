#include "codegen/source_printer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace tilewright {
namespace {

constexpr size_t kColumns = 100;
/// A break leaves at least this much on its line.
constexpr size_t kShortestPiece = 20;

/// If the line may be broken at this space: how tightly its two sides bind, from 0.
std::optional<size_t> binding_at(std::string_view text, size_t space) {
  constexpr std::array kLoosestFirst{" ? ", " : ", " || ", " && ", " ^ ", " < ", " + ", " - "};
  const std::string_view before = text.substr(0, space);
  if (before.ends_with(',') || before.ends_with(';') || before.ends_with(" =")) return 0;
  const auto* symbol = std::ranges::find_if(
      kLoosestFirst, [&](const char* each) { return text.substr(space).starts_with(each); });
  if (symbol == kLoosestFirst.end()) return std::nullopt;
  return 1 + (symbol - kLoosestFirst.begin());
}

/// The last of the loosest breaks within `room` characters: those in the fewest brackets first.
std::optional<size_t> best_break(std::string_view text, size_t room) {
  std::optional<size_t> best;
  std::pair<int, size_t> loosest;
  int depth = 0;
  for (size_t at = 0; at <= room; ++at) {
    if (text[at] == '(' || text[at] == '[') ++depth;
    if (text[at] == ')' || text[at] == ']') --depth;
    if (text[at] != ' ' || at < kShortestPiece) continue;
    const std::optional<size_t> binding = binding_at(text, at);
    if (!binding || (best && std::pair{depth, *binding} > loosest)) continue;
    best = at;
    loosest = {depth, *binding};
  }
  return best;
}

void append_wrapped(std::string_view line, std::string& out) {
  const size_t indent = std::min(line.find_first_not_of(' '), line.size());
  std::string_view rest = line.substr(indent);
  size_t margin = indent;
  while (margin + rest.size() > kColumns && margin < kColumns && !rest.starts_with("//")) {
    const std::optional<size_t> end = best_break(rest, kColumns - margin);
    if (!end) break;
    out.append(margin, ' ').append(rest.substr(0, *end)).push_back('\n');
    rest.remove_prefix(*end + 1);
    margin = indent + 4;
  }
  out.append(margin, ' ').append(rest).push_back('\n');
}

}  // namespace

std::string wrap_statements(std::string_view lines) {
  std::string out;
  while (!lines.empty()) {
    const size_t end = std::min(lines.find('\n'), lines.size());
    append_wrapped(lines.substr(0, end), out);
    lines.remove_prefix(std::min(end + 1, lines.size()));
  }
  return out;
}

}  // namespace tilewright
