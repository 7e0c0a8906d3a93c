// The expression language as it is written (docs/language.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/coding.h"
#include "ir/dtype.h"

namespace tilewright::syntax {

/// Limits that keep every later stage within its stack and its time, and its arithmetic within 64
/// bits. docs/language.md lists them.
inline constexpr size_t kMaxTextBytes = size_t{1} << 20;
inline constexpr size_t kMaxStatements = 1024;
/// The statements that compute a tensor: `let` and `output`.
inline constexpr size_t kMaxResults = 256;
/// The numbers, names and operations in all of a program's expressions.
inline constexpr size_t kMaxNodes = size_t{1} << 14;
inline constexpr int kMaxDepth = 128;
/// The terms of an index or an extent, with its sizes written out.
inline constexpr int64_t kMaxIndexWeight = 64;
/// The axes of a tensor, and likewise the iterators of a reduction.
inline constexpr size_t kMaxRank = 8;
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;
inline constexpr int64_t kMaxIterations = int64_t{1} << 56;

struct Position {
  int line = 1;
  int column = 1;
  size_t offset = 0;
};

/// A fault at some place in a program's text.
class SourceError : public InputError {
 public:
  SourceError(Position at, const std::string& reason) : InputError(reason), at_(at) {}
  Position at() const { return at_; }

 private:
  Position at_;
};

template <typename... Args>
[[noreturn]] void fail_at(Position at, fmt::format_string<Args...> format, Args&&... args) {
  throw SourceError(at, fmt::format(format, std::forward<Args>(args)...));
}

/// A piece of the text, which must outlive it.
struct Word {
  std::string_view text;
  Position at;
};

/// An index, an extent or a value: they share one grammar.
struct Node {
  enum class Kind : std::uint8_t { kInteger, kReal, kName, kElement, kCall, kUnary, kBinary };

  Kind kind{};
  /// The number, the name or the operator.
  Word word;
  std::vector<Node> operands;
  bool parenthesized = false;
  int depth = 1;
};

/// `name: extent`. An input's axes have no names.
struct Axis {
  Word name;
  Node extent;
};

/// `size name = low` or `size name in low..high`.
struct SizeStatement {
  Word name;
  Node low;
  std::optional<Node> high;
  /// The offset just past the statement.
  size_t end = 0;
};

struct Reduction {
  Word name;
  std::vector<Axis> axes;
};

/// `input`, `constant`, `let` or `output`.
struct TensorStatement {
  Word keyword;
  Word name;
  DType type{};
  std::vector<Axis> axes;
  std::optional<std::vector<Node>> strides;
  std::optional<Reduction> reduction;
  std::optional<Node> value;
  /// If set, it takes the place of `type`.
  std::optional<Coding> coding;
};

struct AllowStatement {
  std::vector<Word> names;
};

using Statement = std::variant<SizeStatement, TensorStatement, AllowStatement>;

bool starts_statement(std::string_view word);
/// Throws SourceError.
std::vector<Statement> parse_statements(std::string_view text);

}  // namespace tilewright::syntax
