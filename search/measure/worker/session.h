#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/executable.h"
#include "search/measure/channel.h"
#include "search/measure/protocol.h"
#include "search/measure/worker/case_shelf.h"
#include "search/measure/worker/machine/machine.h"
#include "search/measure/worker/machine/timing.h"
#include "search/measure/worker/output_checker.h"
#include "search/measure/worker/vendor/vendor.h"

namespace tilewright::worker {

/// Tells the measurer whose work comes next, and how long it may take.
using Announce = std::function<void(const protocol::Step&)>;

/// One workload on the device, with its operands and its reference result.
class Session {
 public:
  /// It finds the cases itself if `shelf` has none.
  Session(Machine& machine, const protocol::Setup& setup, Announce announce, CaseShelf& shelf);

  OutputChecker::Cases release_cases() && { return std::move(checker_).release_cases(); }

  /// Says where the time has gone since it was last asked.
  std::string take_spent() { return std::exchange(spent_, {}); }

  /// Throws at the first entry that fails: WrongResult, or Error for a fault.
  Race hold(const protocol::Batch& batch);

 private:
  /// A kernel that has passed the check.
  struct CheckedKernel {
    int owner = 0;
    Launch launch;
    /// Roughly what a launch takes. Zero if the workload needs none.
    double microseconds = 0;
    /// Null for one of ours.
    const VendorCall* call = nullptr;
    /// If set, the launch of that number with its constants prepared, which is what is timed.
    std::function<void(int64_t)> prepared_launch;
  };

  OutputChecker make_checker(const protocol::Setup& setup, CaseShelf& shelf);
  /// Notes in `spent_` what the time since the last call was for.
  void lap(std::string_view purpose);
  CheckedKernel admit(int owner, const protocol::Entry& entry, std::optional<double> to_beat);
  /// Prepares the constants of each copy of the operands.
  void prepare_rotation(CheckedKernel& checked, const std::shared_ptr<const Executable>& runner,
                        const std::shared_ptr<const DeviceTensor>& workspace) const;
  /// Checks a call, and times it alone.
  CheckedKernel admit(const VendorCall& call, std::optional<double> to_beat);
  /// The fastest back to back, and the fastest apart if that is another. Throws NoVendor.
  std::vector<CheckedKernel> admit_fastest(const VendorCalls& calls);
  Replayable capture(const CheckedKernel& checked, double replay_microseconds,
                     bool apart = false) const;
  /// Times each both back to back and apart.
  std::vector<Timing> race(const std::vector<CheckedKernel>& admitted, double budget) const;

  Machine& machine_;
  Workload workload_;
  std::vector<int64_t> sizes_;
  Announce announce_;
  std::vector<Placement> inputs_;
  std::vector<Placement> outputs_;
  /// The steps of all the workload's statements.
  double terms_;
  /// How long its plain kernels should take.
  Seconds reference_time_;
  /// Where the time of the present request has gone.
  std::string spent_;
  std::chrono::steady_clock::time_point lap_began_ = std::chrono::steady_clock::now();
  OutputChecker checker_;
  std::vector<std::string> timed_files_;
  /// Made for the first timing.
  std::optional<Rotation> rotation_;
};

/// Answers requests until one fails, or the channel closes.
void serve(Channel& channel);

}  // namespace tilewright::worker
