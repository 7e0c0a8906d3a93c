// Markup as a type of its own, so that text cannot get into a page unescaped.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace tilewright::cli {

class Html {
 public:
  Html() = default;

  /// Fills the `{}` of a literal pattern with markup and numbers as they are, and with text
  /// escaped, for an element's content or a quoted attribute.
  template <size_t kLength, typename... Args>
  explicit Html(const char (&pattern)[kLength],  // NOLINT(modernize-avoid-c-arrays)
                const Args&... args) {
    if constexpr (sizeof...(args) == 0) {
      markup_ = pattern;
    } else {
      markup_ = fmt::format(fmt::runtime(pattern), embedded(args)...);
    }
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  static std::string embedded(std::string_view text) {
    constexpr std::string_view kSpecial = "&<>\"'";
    std::string escaped;
    escaped.reserve(text.size());
    for (const char c : text) {
      if (kSpecial.find(c) == std::string_view::npos) {
        escaped += c;
      } else {
        escaped += fmt::format("&#{};", static_cast<int>(c));
      }
    }
    return escaped;
  }
  static std::string_view embedded(const Html& html) { return html.markup_; }
  template <typename Number>
    requires(std::is_arithmetic_v<Number> && !std::is_same_v<Number, char>)
  static Number embedded(Number number) {
    return number;
  }

  std::string markup_;
};

}  // namespace tilewright::cli
