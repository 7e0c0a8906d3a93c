#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// A text taken apart: "128x64" has the pattern "#x#" and the numbers 128 and 64.
struct Numerals {
  std::string pattern;
  std::vector<double> numbers;
};

inline Numerals split_numerals(std::string_view text) {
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
