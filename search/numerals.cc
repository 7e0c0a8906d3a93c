#include "search/numerals.h"

namespace tilewright {

Numerals split_numerals(std::string_view text) {
  Numerals parts;
  bool in_number = false;
  for (const char c : text) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !in_number) {
      parts.pattern += '#';
      parts.numbers.push_back(0);
    }
    if (digit) {
      parts.numbers.back() = (parts.numbers.back() * 10) + (c - '0');
    } else {
      parts.pattern += c;
    }
    in_number = digit;
  }
  return parts;
}

}  // namespace tilewright
