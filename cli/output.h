// Results, for people and as JSON. They go to standard output, and all else to standard error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "database/store.h"
#include "frontend/task_list.h"
#include "frontend/workload.h"
#include "ir/plan.h"

namespace tilewright::cli {

/// One line of `--json`. Its members keep the order in which they were first set.
class Object {
 public:
  /// Monostate is null.
  using Member = std::variant<std::monostate, bool, std::int64_t, double, std::string,
                              std::vector<std::string>, std::vector<Object>>;

  Object() = default;
  /// Starts with the workload's text, and for a preset its name and keys.
  explicit Object(const Workload& workload);
  /// For within another: the sizes that a piece serves, its time at the largest, and its
  /// intrinsics.
  Object(const Workload& workload, const Piece& piece);

  Object& set(std::string name, Member value);
  template <typename T>
  Object& set(std::string name, const std::optional<T>& value) {
    return set(std::move(name), value ? Member(*value) : Member());
  }
  /// Adds the target, its trials, and the time and intrinsics of `best`.
  Object& set_standing(const Subject& subject, const TrialCounts& counts,
                       const std::optional<Winner>& best);
  /// Adds how many kernels the last plan launches, and the memory that is enough for them all.
  Object& set_launch(const std::vector<kir::Plan>& plans);
  /// Adds `nodes`, if the task comes from a model.
  Object& set_nodes(const Task& task);
  /// Adds `name` and `count`.
  Object& set_label(const Label& label);
  /// Adds `pieces`, if the workload has ranges.
  Object& set_pieces(const Workload& workload, const std::vector<Piece>& pieces);

  std::string line() const;

 private:
  std::vector<std::pair<std::string, Member>> members_;
};

/// Both show control characters as text, since files and their names may hold any. The first ends
/// the text's line, and writes at once. It throws Error if standard output fails.
void print_result(std::string_view text);
void print_error(std::string_view message);

/// Four significant digits, and never an exponent.
std::string with_four_digits(double value);
/// Such as "1 trial" or "2 trials".
std::string counted(std::int64_t count, std::string_view noun);
/// Such as "181.3 us".
std::string describe_microseconds(double microseconds);

/// Such as "NVIDIA H100 (sm_90)".
std::string name_of_target(std::string_view card, std::string_view architecture);
/// A program's name, if it has one; else the workload's title.
std::string name_or_title(const Workload& workload, const Label& label);
/// Such as "758.0 TFLOP/s"; or "2790 GB/s", for a workload that has no sum of products, or that
/// memory bounds at those peaks. Empty if it took no time.
std::string describe_rate(const Workload& workload, Peaks peaks, double microseconds,
                          const std::vector<std::int64_t>& sizes);
/// Such as "181.3 us, 758.0 TFLOP/s". With no `sizes`, the time is that at the largest.
std::string describe_time(const Workload& workload, Peaks peaks, double microseconds,
                          const std::vector<std::int64_t>& sizes = {});
/// Such as "M in 1..64, 129..192".
std::string describe_served(const Workload& workload, const Piece& piece);
/// That, and its time.
std::string describe_piece(const Workload& workload, Peaks peaks, const Piece& piece);

}  // namespace tilewright::cli
