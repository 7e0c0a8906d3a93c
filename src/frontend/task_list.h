// What reading users' files gives: workloads with their counts, and an account of all the rest.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tilewright/workload.h"

namespace tilewright {

/// A distinct workload, and how often its source named it.
struct Task {
  /// The workload's own. It takes a fiftieth of the memory, and a long log has many.
  std::string text;
  int64_t count = 1;
  /// Where it was first read, such as "gemm.tw M=16" or "list.txt:7". Empty if not from a file.
  std::string source;
  /// The nodes of a model that it computes, over all its calls.
  std::vector<std::string> nodes;

  Workload workload() const { return parse(text); }
};

/// What is to be said of one or more places in a file.
struct Remark {
  std::string file;
  /// Such as "line 7".
  std::string first_place;
  int64_t places = 0;
  std::string text;
};

/// Such as "a.log: line 7 and 2 more: TEXT".
std::string to_string(const Remark& remark);

/// Merges repeats, and keeps the order of first appearance. Throws InputError beyond its limit.
class TaskList {
 public:
  /// Of distinct workloads, and likewise of distinct remarks.
  static constexpr size_t kMaxEntries = 100'000;

  const std::vector<Task>& tasks() const { return tasks_; }
  /// The calls that no workload expresses. A command that meets one exits with 1.
  const std::vector<Remark>& left_out() const { return left_out_.all; }
  /// What was passed over, or read in one of two possible ways.
  const std::vector<Remark>& notes() const { return notes_.all; }

  /// Names the file of the workloads and the remarks that follow.
  void begin_file(std::string name);
  void add(const Workload& workload, int64_t count = 1, std::span<const std::string> nodes = {});
  /// `detail` follows the file's name in the task's `source`.
  void add_program(const Workload& program, std::string_view detail, int64_t count = 1);
  /// The words are a preset's name, then its keys. A repeat is not parsed again.
  void add_preset(std::span<const std::string> words, int64_t count = 1);
  void leave_out(int64_t line, const std::string& why);
  void note(int64_t line, const std::string& text, int64_t lines = 1);
  /// For a file that has no lines.
  void note_at(const std::string& place, const std::string& text);

 private:
  using Positions = std::unordered_map<std::string, size_t>;

  struct Remarks {
    std::vector<Remark> all;
    /// By text, for the current file.
    Positions positions;

    void add(const Remark& remark);
  };

  size_t position_of(const Workload& workload, std::string_view detail = "");

  std::vector<Task> tasks_;
  /// By canonical line or text, and by the words as a file spelled them.
  Positions by_text_;
  Positions by_spelling_;
  std::string file_;
  Remarks left_out_;
  Remarks notes_;
};

}  // namespace tilewright
