// The parts of an export: what it has of its own for each kind of target, and its header.
#pragma once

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
  /// What the `runs` call. It follows the header.
  std::string helpers;
  /// For each plan, statements that run it and return a status. They see `arrays`, with the address
  /// of each of its globals, `sizes` and `stream`.
  std::vector<std::string> runs;
  /// The message for a `status` that is no refusal.
  std::string other_error;
};

/// No two of the plans' kernels may have one name.
Dialect cuda_dialect(std::span<const kir::Plan> plans, Refusals& refusals);
Dialect c_dialect(std::span<const kir::Plan> plans);

// ---- header.cc ----

/// The exported functions' heads, and the names of `launch`'s tensors and sizes.
struct Interface {
  explicit Interface(const Export& exported);

  std::vector<std::string> tensors;
  std::vector<std::string> sizes;
  std::string workspace_bytes;
  std::string launch;
  std::string launch_array;
  std::string error;
};

std::string print_header(const Export& exported, const Interface& interface,
                         const Dialect& dialect);

}  // namespace tilewright::exporting
