// The parts of an export: what it has of its own for each kind of target, and its header.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "export/export.h"
#include "ir/plan.h"

namespace tilewright::exporting {

// ---- c_text.cc: the little C that a launcher is made of. It is also C++. ----

/// One of a plan's expressions, in 64 bits, in terms of the array `sizes`.
std::string host_code(const kir::Plan& plan, const kir::Expr& expr);

/// Line comments that hold the text, and that no text can end or continue.
std::string comment(std::string_view text);

/// The reasons for which a launch is refused. Their statuses count down from -1.
class Refusals {
 public:
  /// The status for a message, which may be any text.
  int status(const std::string& message);
  /// A line of a function's body that returns that status if the condition holds.
  std::string refuse_if(std::string_view condition, const std::string& message);
  /// The body of a function of `status` that returns the message of each.
  std::string cases() const;

 private:
  std::vector<std::string> messages_;
};

// ---- c_dialect.cc and cuda_dialect.cc ----

struct Dialect {
  /// Of the source, with its dot.
  std::string extension;
  /// The program that builds the source, and its flags.
  std::string compiler;
  std::vector<std::string> flags;
  /// Sentences for the header: what else a build needs, and what a launch does.
  std::string building;
  std::string launching;
  /// The start of the source: the kernels, which no other file sees.
  std::string kernels;
  /// What the statements below call. It follows the header.
  std::string helpers;
  /// For each plan, statements that run the kernels which prepare, and those that run the others.
  /// They see `arrays`, with the address of each of its globals, `sizes` and `stream`, and return
  /// only a failure's status.
  std::vector<std::string> preparations;
  std::vector<std::string> runs;
  /// Likewise for a copy: the format of a statement, given where to, where from, and the bytes.
  std::string copy;
  /// The message for a `status` that is no refusal.
  std::string other_error;
};

/// No two of the plans' kernels may have one name.
Dialect cuda_dialect(std::span<const kir::Plan> plans, Refusals& refusals);
Dialect c_dialect(std::span<const kir::Plan> plans);

// ---- header.cc ----

/// A pointer that an exported function takes.
struct Pointer {
  std::string parameter;
  /// Its position among the plans' globals. The prepared memory has none.
  std::optional<size_t> global;
  bool is_written = false;
};

/// The bytes that must divide it, whichever plan runs.
int64_t alignment_in_all(const Export& exported, const Pointer& pointer);
bool may_be_in_place(const Export& exported, const Pointer& input, const Pointer& output);

/// The exported functions' heads, and their pointers and sizes.
struct Interface {
  explicit Interface(const Export& exported);

  /// The position in `tensors` of a global that is no constant, or of the prepared memory.
  size_t position_of(std::optional<size_t> global) const;

  /// Those of `launch`: the inputs but for the constants, the prepared memory, and the outputs.
  std::vector<Pointer> tensors;
  /// Those of `prepare`: the constants, then the prepared memory. Empty if there are no constants,
  /// and then neither it nor `prepared_bytes` is exported.
  std::vector<Pointer> constants;
  std::vector<std::string> sizes;
  std::string workspace_bytes;
  std::string prepared_bytes;
  std::string prepare;
  std::string launch;
  std::string launch_array;
  std::string error;
};

std::string print_header(const Export& exported, const Interface& interface,
                         const Dialect& dialect);

}  // namespace tilewright::exporting
