// Writing an inline PTX statement that has many register operands.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// Numbers the operands of one `asm` statement. Its outputs must be added before its inputs.
class Assembly {
 public:
  /// Adds a C++ expression under a constraint such as "r" or "+f", and returns its slot: "%3".
  std::string operand(std::string_view constraint, std::string_view value);
  /// Adds `count` elements of an array, from `first` on, and returns their slots in braces.
  std::string vector(std::string_view constraint, std::string_view array, int64_t count,
                     int64_t first = 0);
  /// The statement, as lines of a function's body.
  std::string statement(std::string_view instruction, bool accesses_memory = false) const;

 private:
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
};

// Narrow elements reach an instruction packed in 32-bit words. A tile that only such copies touch
// stays packed, and they cost nothing.

/// Lines that define the array `name`, with the first `words` words at the pointer `name_tile`.
std::string words_from_tile(std::string_view name, int64_t words);
/// A line that copies the array `name` to the pointer `name_tile`.
std::string words_to_tile(std::string_view name);

std::string device_function(std::string_view name, std::string_view parameters,
                            std::string_view body);

}  // namespace tilewright
