#include "frontend/program_text.h"

#include <algorithm>

#include "frontend/canonical.h"
#include "frontend/preset.h"
#include "frontend/syntax.h"
#include "frontend/text_file.h"
#include "frontend/translate.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// Rewrites the statements of the sizes that `sizes` name. Every line keeps its number.
std::string overridden(std::string_view text, NamedSizes sizes) {
  for (const auto& [name, size] : sizes) check_size(name, size);
  std::string result;
  size_t copied = 0;
  std::vector<std::string_view> declared;
  for (const syntax::Statement& statement : syntax::parse_statements(text)) {
    const auto* old = std::get_if<syntax::SizeStatement>(&statement);
    if (old == nullptr) continue;
    const auto size = sizes.find(declared.emplace_back(old->name.text));
    if (size == sizes.end()) continue;
    const size_t start = old->name.at.offset + old->name.text.size();
    result.append(text, copied, start - copied).append(" " + size_definition(size->second));
    result.append(std::ranges::count(text.substr(start, old->end - start), '\n'), '\n');
    copied = old->end;
    sizes.erase(size);
  }
  if (!sizes.empty()) {
    fail<InputError>("the program has no size named '{}'; it has {}", sizes.begin()->first,
                     declared.empty() ? "none" : join(declared, ", "));
  }
  return result.append(text, copied);
}

/// The faulty line with a mark under the place, unless it would not fit a terminal.
std::string excerpt(std::string_view text, syntax::Position at) {
  constexpr size_t kMaxWidth = 160;
  std::string line(split(text, '\n').at(at.line - 1));
  if (line.empty() || line.size() > kMaxWidth) return "";
  std::ranges::replace(line, '\t', ' ');
  return fmt::format("\n    {}\n    {:>{}}", line, '^', at.column);
}

}  // namespace

bool is_program(std::string_view text) {
  const std::vector<std::string> words = words_of(text);
  if (words.empty() || is_preset(words[0])) return false;
  const auto has_bracket = [](const std::string& word) { return word.ends_with(']'); };
  return syntax::starts_statement(words[0]) || std::ranges::any_of(words, has_bracket);
}

Workload parse_program(std::string text, const NamedSizes& sizes, int64_t first_line) {
  Workload::Impl impl;
  try {
    if (!sizes.empty()) text = overridden(text, sizes);
    impl.program = translate(text);
  } catch (const syntax::SourceError& error) {
    fail<InputError>("line {}, column {}: {}{}", first_line - 1 + error.at().line,
                     error.at().column, error.what(), excerpt(text, error.at()));
  }
  impl.source = text;
  impl.text = std::move(text);
  impl.canonical = canonical_text(impl.program);
  return make_workload(std::move(impl));
}

}  // namespace tilewright
