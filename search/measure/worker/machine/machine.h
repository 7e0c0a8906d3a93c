#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/device.h"
#include "schedule/computation.h"
#include "search/measure/worker/machine/arrays.h"
#include "search/measure/worker/machine/timing.h"

namespace tilewright::worker {

/// Puts one call of a workload in the device's queue, given its inputs and then its outputs.
using Launch = std::function<void(std::span<void* const> tensors)>;

/// Launches to be timed.
struct Series {
  /// Makes the launch of that number.
  std::function<void(int64_t)> launch;
  /// Roughly what each takes.
  double microseconds = 0;
  /// They take so many copies of the operands in turn.
  int64_t copies = 1;
  /// Whether an unrelated kernel runs before each, as in a model. Its time is taken off.
  bool apart = false;
};

/// The device that a worker measures on, with all that outlasts a workload.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual const Device& device() const = 0;
  virtual Arrays& arrays() = 0;

  /// How many bytes of operands timed launches go through before they return to the first.
  virtual int64_t rotated_bytes() const = 0;
  /// Whether a launch can hide its start behind the one before, so that `apart` matters.
  virtual bool overlaps_launches() const = 0;
  /// With a replay of about `microseconds`.
  virtual Replayable replayable(Series series, double microseconds) const = 0;
};

/// `name` is a `device_name`.
std::unique_ptr<Machine> open_machine(std::string_view name);

/// Copies of a workload's tensors, with inputs that repeat `patterns`. Timed launches take them in
/// turn.
class Rotation {
 public:
  Rotation(Machine& machine, const Patterns& patterns, const std::vector<Placement>& inputs,
           const std::vector<Placement>& outputs);

  int64_t copies() const { return std::ssize(pointers_); }
  /// The inputs, then the outputs, for the launch of this number.
  std::span<void* const> tensors(int64_t launch) const { return pointers_[launch % copies()]; }

 private:
  std::vector<DeviceMemory> memory_;
  std::vector<std::vector<void*>> pointers_;
};

}  // namespace tilewright::worker
