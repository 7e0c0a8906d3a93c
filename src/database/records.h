// What a database holds. It knows workloads, targets and traces only as text, so that a workload
// need not be a loop program, nor a target a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "index/index.h"
#include "support/timing.h"

namespace tilewright {

/// A workload on one kind of card. Every record belongs to one.
struct Subject {
  /// The workload's identity: a versioned text, free of names.
  std::string canonical;
  /// The workload as it was first written. No part of the key.
  std::string workload;
  std::string architecture;
  std::string card;
};

std::string_view to_string(Status status);
std::optional<Status> parse_status(std::string_view name);

/// A trial's place in one file.
enum class TrialId : std::int64_t {};
/// A random number by which a record is known again in every file that it is copied to.
enum class Stamp : std::uint64_t {};

/// One candidate that was run.
struct Trial {
  /// Given by the store.
  TrialId id{};
  Status status{};
  /// Set if, and only if, it was right.
  std::optional<Timing> time;
  /// What went wrong.
  std::string message;
  /// The dynamic sizes that its trace serves ("1..4096,1..8"), and those at which it ran
  /// ("4096,8"). Both are empty if all sizes are fixed.
  std::string size_range;
  std::string sizes;
  std::uint64_t source_hash = 0;
  /// The families of the intrinsics that it uses.
  std::vector<std::string> intrinsics;
  /// Each decision's name and choice.
  std::vector<std::pair<std::string, std::string>> decisions;
  /// As saved JSON.
  std::string trace;
  /// Given by the store, as is every record's date: 2026-01-31T23:59:59.000Z.
  Stamp stamp{};
  std::string finished;
};

/// The best trial of a subject among those for one range of sizes, timed at the end of that range.
struct Winner {
  Subject subject;
  Trial trial;
  /// From the race that it won, or else the trial's own.
  Timing time;
  bool raced = false;
};

/// One of the kernels that share a subject's range of sizes.
struct Piece {
  /// Its trace, as it was found at one size.
  Trial trial;
  /// The ranged size by which a piece is picked, and the values that this one serves, in order.
  size_t axis = 0;
  std::vector<Interval> serves;
  /// It is built for that size's range up to this value, and then has this source.
  std::int64_t reach = 0;
  std::uint64_t source_hash = 0;
  /// The largest sizes that it serves, and its time there.
  std::vector<std::int64_t> sizes;
  Timing time;
  /// When the range was shared out.
  std::string finished;
};

/// A time to compare ours with. Only the latest of each kind and sizes is kept.
struct Baseline {
  enum class Kind : std::uint8_t { kDefaultSchedule, kVendor };
  struct Rival {
    std::uint64_t source_hash = 0;
    double microseconds = 0;
  };

  Kind kind{};
  std::string sizes;
  /// Such as the library and its version.
  std::string name;
  Timing time;
  /// If it was timed in a race: our kernel in that race.
  std::optional<Rival> rival;
  std::string finished;
};
std::string_view to_string(Baseline::Kind kind);
std::optional<Baseline::Kind> parse_baseline_kind(std::string_view name);

/// The most that a card can do for one workload.
struct Peaks {
  double operations_per_second = 0;
  double bytes_per_second = 0;
};

/// Why some candidates were dropped.
struct Rejection {
  /// The first of the reasons that differ only in their numbers.
  std::string reason;
  std::int64_t count = 0;
};

/// What a search leaves besides its trials.
struct SearchSummary {
  double seconds = 0;
  /// The candidates that its model looked at.
  std::int64_t ranked = 0;
  std::string ending;
  Peaks peaks;
  std::vector<Rejection> rejections;
  Stamp stamp{};
  std::string finished;
};

/// How the latest file that was tuned knows a workload, on any card.
struct Label {
  /// Of its file or its nodes. It may be empty.
  std::string name;
  /// How often it is called.
  std::int64_t count = 1;
};

/// All of a subject's records that may leave their file.
struct RecordSet {
  Subject subject;
  std::vector<Trial> trials;
  /// These two have trials from that list.
  std::vector<Winner> winners;
  std::vector<Piece> pieces;
  std::vector<Baseline> baselines;
  std::vector<SearchSummary> searches;
  std::optional<Label> label;
};

/// What the seal of stored machine code says, from the worst to the best.
enum class Provenance : std::uint8_t {
  /// It fails its checksum, or has none.
  kDamaged,
  kForeign,
  /// This user's own tuning stored it.
  kOwn,
};

/// A winner's machine code. It is never exported, imported or merged: nothing could vouch for it.
struct StoredBinary {
  /// All that decides it: the compiler, its flags and the source.
  std::string recipe;
  std::string image;
  /// Empty unless the target has such a form.
  std::string ptx;
  /// As its trial's or its piece's.
  std::uint64_t source_hash = 0;
  /// Given by the store.
  Provenance provenance{};
};

/// How a workload's kernel fared against a framework's own code for it. Like machine code, it holds
/// for one installation, and never leaves its file.
struct Verdict {
  /// In microseconds. Ours is missing if there was no kernel, and theirs if there was no race.
  std::optional<double> ours;
  std::optional<double> theirs;
  /// The kernels that it is about, as `Store::serving_stamps` gave them.
  std::string stamps;
};

struct TrialCounts {
  std::int64_t trials = 0;
  std::int64_t failed = 0;
};

}  // namespace tilewright
