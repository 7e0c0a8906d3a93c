// Checking and timing candidates on a device.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/target.h"
#include "search/measure/candidate.h"
#include "support/deadline.h"
#include "support/timing.h"

namespace tilewright {

struct Measurement {
  Status status{};
  /// What went wrong, if anything did.
  std::string message;
  /// Set only for a candidate that is right.
  std::optional<Timing> timing;
};

/// A race places by the geometric mean of the times back to back and apart.
inline double both_ways(const Timing& time) {
  return std::sqrt(time.microseconds * time.apart_or_not());
}

struct Race {
  /// One for each candidate.
  std::vector<Measurement> ours;
  /// The vendor's library and its version, and its fastest call; or else why there is none.
  std::string vendor;
  std::optional<Timing> vendor_timing;
  std::string no_vendor_because;
  /// For the log: the worker's milliseconds on each part of its work.
  std::string spent;
};

/// What a race throws when the deadline passes. A candidate that had failed by then has its status
/// and its message, and the others have no message.
struct RaceInterrupted : Interrupted {
  std::vector<Measurement> ours;
};

/// A workload with a value for each ranged size: what a measurer is prepared for.
struct Problem {
  Workload workload;
  std::vector<int64_t> sizes;
};

/// Measures the candidates of one workload at a time. Not safe to share between threads. Any call
/// may throw Interrupted, which costs the next call nothing but time.
class Measurer {
 public:
  virtual ~Measurer() = default;

  /// Turns to a workload, with a value for each dynamic size. It may return before the operands and
  /// the reference result are ready, so that the caller can compile meanwhile.
  virtual void prepare(const Workload& workload, std::span<const int64_t> sizes) = 0;

  /// Checks a compiled candidate, then times it; briefly, once it is clearly slower than `to_beat`
  /// microseconds. A candidate's failure is a status, and costs the next call nothing but time.
  virtual Measurement measure(const Candidate& candidate, std::optional<double> to_beat) = 0;

  /// The same for one that has passed before, which is blamed for a fault or a hang only if that
  /// repeats.
  virtual Measurement measure_again(const Candidate& candidate, std::optional<double> to_beat) {
    return measure(candidate, to_beat);
  }

  /// Checks compiled candidates, then times them in turn, so that their times can be compared. They
  /// are blamed as by `measure_again`.
  virtual Race race(std::span<const Candidate* const> candidates, bool with_vendor) = 0;

  /// The same in the fewest rounds.
  virtual Race race_briefly(std::span<const Candidate* const> candidates) {
    return race(candidates, false);
  }

  /// Only checks a compiled candidate. The time that it gives is that of one launch, and rough.
  virtual Measurement check(const Candidate& candidate) { return measure(candidate, std::nullopt); }

  /// Builds a workload's reference kernels ahead of `prepare`. Any thread may call this one.
  virtual void build_reference(const Workload& /*workload*/) {}

  /// Names the next calls of `prepare`, whose check cases are then found in the background, before
  /// those that were named earlier.
  virtual void expect(std::span<const Problem> /*problems*/) {}

  /// Gets ready, in the background, for so many threads to compile under a deadline.
  virtual void warm_up_compilers(int /*threads*/) {}

  /// Names, for each input, an .npy file to time on, or nothing for our own values. At other sizes
  /// than an array's, its elements are cut short or repeated. It must come before `prepare`.
  void time_on(std::vector<std::string> files) { timed_files_ = std::move(files); }
  const std::vector<std::string>& timed_files() const { return timed_files_; }

 private:
  std::vector<std::string> timed_files_;
};

/// Measures on `target.device`, in a worker process that is replaced when it faults or hangs.
std::unique_ptr<Measurer> make_measurer(const Target& target);

/// The vendor's name where no library does a workload's work, and a copy of its bytes stands in.
inline constexpr const char* kCopyAsVendor = "device copy";

}  // namespace tilewright
