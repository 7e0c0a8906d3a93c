// A trace: the steps that turn a workload's program into a scheduled one. docs/scheduling.md gives
// the saved format.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/target.h"
#include "tilewright/intrinsic_name.h"
#include "tilewright/workload.h"

namespace tilewright {

/// The version of the saved format that this build writes, and the newest that it reads.
inline constexpr int kTraceFormat = 1;

/// What an earlier step returned. Results are numbered from 0 through the whole trace.
enum class ResultNumber : int {};

struct Value;
using ValueList = std::vector<Value>;
/// A literal argument of a step.
struct Value {
  std::variant<int64_t, std::string, ResultNumber, IntrinsicName, ValueList> kind;
};

std::string to_string(const Value& value);

struct Step {
  struct Argument {
    std::string name;
    Value value;
  };

  std::string primitive;
  std::vector<Argument> arguments;
  /// How many results it had.
  int results = 0;
};

using Trace = std::vector<Step>;

/// One step a line: `%4, %5 = split(loop: %1, factors: [0, 64])`.
std::string to_string(const Trace& trace);

struct SavedTrace {
  Workload workload;
  /// The architecture, and the name of the card for which it was made, if any.
  Target target;
  Trace steps;
};

std::string to_json(const SavedTrace& saved);
/// Throws InputError.
SavedTrace parse_trace(std::string_view json);

/// A choice that was made while the rules ran.
struct Decision {
  std::string name;
  std::string choice;

  bool operator==(const Decision&) const = default;
};
std::vector<Decision> decisions_of(const Trace& trace);

}  // namespace tilewright
