#include "frontend/program_text.h"

#include <algorithm>
#include <set>

#include "frontend/canonical.h"
#include "frontend/preset.h"
#include "frontend/syntax.h"
#include "frontend/text_file.h"
#include "frontend/translate.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// Rewrites one size's statement. Every line keeps its number.
void override_size(std::string& text, std::string_view name, const Size& size) {
  std::vector<std::string_view> declared;
  for (const syntax::Statement& statement : syntax::parse_statements(text)) {
    const auto* old = std::get_if<syntax::SizeStatement>(&statement);
    if (old == nullptr) continue;
    if (declared.emplace_back(old->name.text) != name) continue;
    const size_t start = old->name.at.offset + name.size();
    const size_t length = old->end - start;
    const std::string line_ends(std::ranges::count(text.substr(start, length), '\n'), '\n');
    text.replace(start, length, " " + size_definition(size) + line_ends);
    return;
  }
  fail<InputError>("the program has no size named '{}'; it has {}", name,
                   declared.empty() ? "none" : join(declared, ", "));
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

Workload parse_program(std::string text, std::span<const std::string> overrides) {
  Workload::Impl impl;
  try {
    std::set<std::string> overridden;
    for (const std::string& word : overrides) {
      const auto [name, value] = split_key(word);
      if (!overridden.insert(name).second) fail<InputError>("{} is given twice", name);
      override_size(text, name, parse_size(name, value));
    }
    impl.program = translate(text);
  } catch (const syntax::SourceError& error) {
    fail<InputError>("line {}, column {}: {}{}", error.at().line, error.at().column, error.what(),
                     excerpt(text, error.at()));
  }
  impl.source = text;
  impl.text = std::move(text);
  impl.canonical = canonical_text(impl.program);
  return make_workload(std::move(impl));
}

}  // namespace tilewright
