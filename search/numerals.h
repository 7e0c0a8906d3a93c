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

Numerals split_numerals(std::string_view text);

}  // namespace tilewright
