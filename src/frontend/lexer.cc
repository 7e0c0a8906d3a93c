#include "frontend/lexer.h"

#include <array>

namespace tilewright::syntax {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token next() {
    skip_blanks();
    const Position start = at_;
    const Token::Kind kind = scan();
    return {{since(start), start}, kind};
  }

 private:
  char peek(size_t ahead = 0) const {
    return at_.offset + ahead < text_.size() ? text_[at_.offset + ahead] : '\0';
  }
  bool at_end() const { return at_.offset == text_.size(); }
  std::string_view since(Position start) const {
    return text_.substr(start.offset, at_.offset - start.offset);
  }

  void advance(size_t count = 1) {
    for (; count > 0; --count) {
      const bool ends_line = peek() == '\n';
      at_ = {at_.line + (ends_line ? 1 : 0), ends_line ? 1 : at_.column + 1, at_.offset + 1};
    }
  }

  template <typename Predicate>
  void advance_while(Predicate holds) {
    while (!at_end() && holds(peek())) advance();
  }

  void skip_blanks() {
    for (;;) {
      advance_while([](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
      if (peek() != '#') return;
      advance_while([](char c) { return c != '\n'; });
    }
  }

  Token::Kind scan() {
    if (at_end()) return Token::Kind::kEnd;
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return scan_number();
    if (!is_letter(peek())) return scan_symbol();
    advance_while(is_alphanumeric);
    return Token::Kind::kName;
  }

  Token::Kind scan_number() {
    const Position start = at_;
    advance_while(is_digit);
    const size_t integer_end = at_.offset;
    if (peek() == '.' && peek(1) != '.') {
      advance();
      advance_while(is_digit);
    }
    const size_t sign = peek(1) == '+' || peek(1) == '-' ? 1 : 0;
    if ((peek() == 'e' || peek() == 'E') && is_digit(peek(1 + sign))) {
      advance(1 + sign);
      advance_while(is_digit);
    }
    if (is_letter(peek())) {
      advance_while(is_alphanumeric);
      fail_at(start, "'{}' is not a decimal number", since(start));
    }
    return at_.offset == integer_end ? Token::Kind::kInteger : Token::Kind::kReal;
  }

  Token::Kind scan_symbol() {
    static constexpr std::array<std::string_view, 5> kPairs{"..", "<=", ">=", "==", "!="};
    const Position start = at_;
    for (const std::string_view pair : kPairs) {
      if (text_.substr(start.offset, 2) != pair) continue;
      advance(2);
      return Token::Kind::kSymbol;
    }
    const bool is_known = std::string_view("+-*/%<>=:,()[]").find(peek()) != std::string_view::npos;
    advance();
    if (is_known) return Token::Kind::kSymbol;
    advance_while(continues_character);
    fail_at(start, "unexpected character '{}'", since(start));
  }

  std::string_view text_;
  Position at_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  if (text.size() > kMaxTextBytes) fail_at({}, "a program has at most {} bytes", kMaxTextBytes);
  Lexer lexer(text);
  std::vector<Token> tokens{lexer.next()};
  while (tokens.back().kind != Token::Kind::kEnd) tokens.push_back(lexer.next());
  return tokens;
}

}  // namespace tilewright::syntax
