#include "intrinsics/assembly.h"

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string operand_list(const std::vector<std::string>& operands) {
  constexpr size_t kPerLine = 6;
  std::string text = "\n      :";
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i != 0) text += i % kPerLine == 0 ? ",\n       " : ",";
    text += " " + operands[i];
  }
  return text;
}

}  // namespace

std::string Assembly::operand(std::string_view constraint, std::string_view value) {
  const bool is_output = constraint.starts_with('=') || constraint.starts_with('+');
  ensure(!is_output || inputs_.empty(), "a statement's outputs come before its inputs");
  (is_output ? outputs_ : inputs_).push_back(fmt::format("\"{}\"({})", constraint, value));
  return fmt::format("%{}", outputs_.size() + inputs_.size() - 1);
}

std::string Assembly::vector(std::string_view constraint, std::string_view array, int64_t count,
                             int64_t first) {
  constexpr int64_t kPerLine = 16;
  std::string slots;
  for (int64_t i = 0; i < count; ++i) {
    if (i != 0) slots += i % kPerLine == 0 ? ",\"\n      \"" : ", ";
    slots += operand(constraint, fmt::format("{}[{}]", array, first + i));
  }
  return fmt::format("{{{}}}", slots);
}

std::string Assembly::statement(std::string_view instruction, bool accesses_memory) const {
  // The operands start a line of their own.
  const size_t end = instruction.find(' ') + 1;
  return fmt::format("  asm volatile(\n      \"{}\"\n      \"{};\"{}{}{});\n",
                     instruction.substr(0, end), instruction.substr(end), operand_list(outputs_),
                     operand_list(inputs_), accesses_memory ? " : \"memory\"" : "");
}

std::string words_from_tile(std::string_view name, int64_t words) {
  return fmt::format("  unsigned {0}[{1}];\n  memcpy({0}, {0}_tile, sizeof({0}));\n", name, words);
}

std::string words_to_tile(std::string_view name) {
  return fmt::format("  memcpy({0}_tile, {0}, sizeof({0}));\n", name);
}

std::string device_function(std::string_view name, std::string_view parameters,
                            std::string_view body) {
  constexpr size_t kLineWidth = 100;
  std::string text = fmt::format("__device__ __forceinline__ void {}(", name);
  size_t line_start = 0;
  while (!parameters.empty()) {
    const size_t comma = parameters.find(", ");
    const std::string_view next =
        parameters.substr(0, comma == std::string_view::npos ? comma : comma + 2);
    if (text.size() - line_start + next.size() + 3 > kLineWidth) {
      if (text.ends_with(' ')) text.pop_back();
      line_start = text.size() + 1;
      text += "\n    ";
    }
    text += next;
    parameters.remove_prefix(next.size());
  }
  return fmt::format("{}) {{\n{}}}\n", text, body);
}

}  // namespace tilewright
