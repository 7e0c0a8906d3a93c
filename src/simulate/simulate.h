#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "ir/tensor.h"
#include "tilewright/error.h"

namespace tilewright {

enum class Fault : std::uint8_t {
  kOutOfBounds,
  kMisaligned,
  kRace,
  kDeadlock,
  /// An unwritten value reached a global store, an address or a branch; or an output is unwritten.
  kPoison,
  /// Address arithmetic left its type, or divided a negative number.
  kOverflow,
  /// A rule of the hardware's own was broken, as when a CTA exits before its partner's arrival.
  kProtocol,
};

/// The first fault that a simulation met. The message names the kernel, thread and memory.
class SimulationError : public Error {
 public:
  SimulationError(Fault fault, const std::string& message) : Error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

/// Runs a plan's kernels thread by thread on the host, and returns its outputs.
std::vector<Tensor> simulate(const kir::Plan& plan, std::span<const Tensor> inputs,
                             std::span<const int64_t> sizes = {});

}  // namespace tilewright
