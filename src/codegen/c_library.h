// The types and functions that printed C uses.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace tilewright {

/// Collects the definitions that one source file needs, each once and after those that it uses.
class CLibrary {
 public:
  CLibrary();

  /// Whether the library has a type or a function of that name.
  static bool has(std::string_view name);

  /// Adds the definitions of all that the text mentions.
  void require_for(std::string_view text);
  /// Adds a definition from elsewhere, unless that name has one.
  void define(std::string_view name, std::string_view definition);
  const std::string& text() const { return text_; }

 private:
  std::set<std::string, std::less<>> defined_;
  std::string text_;
};

}  // namespace tilewright
