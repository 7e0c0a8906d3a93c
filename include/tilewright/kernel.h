#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilewright/argument.h"
#include "tilewright/database.h"
#include "tilewright/detail.h"
#include "tilewright/extension.h"
#include "tilewright/workload.h"

namespace tilewright {

class Schedule;

/// Where a kernel's schedule came from. A card is a model of GPU or of processor.
enum class Origin : std::uint8_t {
  kTuned,      ///< The best that was measured on this kind of card.
  kOtherCard,  ///< The best that was measured on another card of the same architecture.
  kDefault,    ///< The cost model's pick, which nobody has measured.
  kGiven,      ///< The caller's own.
};

struct LaunchOptions {
  /// A value for each ranged size, in declared order. If empty, they are read off the shapes of
  /// the DLPack tensors.
  std::vector<std::int64_t> sizes;
  /// `Kernel::workspace_bytes()` of device memory, with any contents, for this launch alone.
  void* workspace = nullptr;
  /// A CUstream or a cudaStream_t. A kernel for the CPU has no use for it.
  void* stream = nullptr;
  /// The memory that `Kernel::prepare` has filled, if the workload has constants.
  const void* prepared = nullptr;
};

/// A compiled workload. A tuned range holds a few schedules, of which each launch picks one by its
/// sizes. Immutable and cheap to copy; any number of threads may launch it at once.
class Kernel {
 public:
  Origin origin() const;
  /// The finished schedule that serves these values of the ranged sizes. Its `to_json()` is all
  /// that is needed to build it again. With none, that for the largest, which is right at any.
  const Schedule& schedule(const std::vector<std::int64_t>& sizes = {}) const;
  /// Its CUDA C++, or its C.
  const std::string& source(const std::vector<std::int64_t>& sizes = {}) const;
  /// Enough for any sizes.
  std::size_t workspace_bytes() const;

  /// What `prepare` needs. One prepared form serves all sizes.
  std::size_t prepared_bytes() const;

  /// Reads the `constant` tensors, given in declared order, into `prepared_bytes()` of device
  /// memory at a multiple of 256 bytes, in the form that this kernel wants. On a GPU it queues that
  /// work on the stream. Once it is done, they may be freed. Throws InputError as a launch does.
  void prepare(std::span<const Argument> constants, void* memory, void* stream = nullptr) const;
  void prepare(std::initializer_list<Argument> constants, void* memory,
               void* stream = nullptr) const {
    prepare(std::span(constants.begin(), constants.size()), memory, stream);
  }

  /// On a GPU, queues the kernels on the stream, in the calling thread's current context, and does
  /// not wait. On the CPU, runs them. It allocates nothing.
  ///
  /// `tensors` are the inputs as declared but for the constants, then the outputs. An output may be
  /// the very memory of an input that is read only at the element being written. Throws InputError,
  /// having launched nothing, for any other overlap, a wrong count, a size outside its range, an
  /// address that is not aligned as the kernel needs, or a DLPack tensor that is not as declared.
  void operator()(std::span<const Argument> tensors, const LaunchOptions& options = {}) const;
  void operator()(std::initializer_list<Argument> tensors,
                  const LaunchOptions& options = {}) const {
    (*this)(std::span(tensors.begin(), tensors.size()), options);
  }

  struct Impl;

 private:
  friend struct detail::Internals;
  explicit Kernel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

struct LoadOptions {
  /// "auto", "cuda", "cuda:N", "cpu", or an architecture such as "sm_90".
  std::string target = "auto";
};

/// Builds this card's best schedule; else the best of its architecture that is valid here; else the
/// default one. A tuned range serves any workload inside it. It measures nothing, and compiles
/// nothing that `tune` has left compiled. Throws ScheduleError if the workload has no valid
/// schedule.
Kernel load(const Workload& workload, const Database& database, const LoadOptions& options = {});

/// Runs the postprocessors on a hand-written or replayed schedule, and compiles it. Needs no GPU.
/// Throws ScheduleError.
Kernel build(Schedule schedule);

struct SampleOptions {
  std::uint64_t seed = 0;
  /// As in LoadOptions.
  std::string target = "auto";
  /// As in TuneOptions.
  std::vector<std::string> intrinsics;
  Extensions extensions;
};

/// Builds a random valid schedule, for testing a rule. Needs no GPU. Throws ScheduleError, with the
/// count for each reason, if it finds none.
Kernel sample(const Workload& workload, const SampleOptions& options = {});

struct CheckOptions {
  /// Runs on the host, thread by thread, which also finds races and deadlocks, but gives no time.
  bool simulate = false;
  /// A value for each ranged size. If empty, each schedule is checked at its largest sizes and at
  /// a few below them, and the time is that at the maxima.
  std::vector<std::int64_t> sizes;
};

struct CheckResult {
  /// What went wrong. Nothing, if the kernel is right.
  std::optional<std::string> failure;
  /// Set for a kernel that was right on a device.
  std::optional<double> microseconds;
};

/// Compares a kernel with the unscheduled program, on inputs of our own and in a process of its
/// own. Throws InputError unless it is simulated or a device here has its architecture.
CheckResult check(const Kernel& kernel, const CheckOptions& options = {});

/// Whether this machine has a CUDA driver and a GPU.
bool has_gpu();

}  // namespace tilewright
