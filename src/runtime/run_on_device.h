// Running a plan in this process, on the GPU of an ordinal or, if the plan is for one, on the CPU.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/plan.h"
#include "ir/tensor.h"
#include "runtime/compile.h"
#include "runtime/device_tensor.h"
#include "runtime/executable.h"

namespace tilewright {

/// A plan with the device's memory for its tensors. It keeps no other copy of them.
class GuardedRun {
 public:
  /// Throws InputError if the sizes do not suit the plan.
  GuardedRun(const kir::Plan& plan, const Binary& binary, std::span<const int64_t> sizes,
             int ordinal);

  /// For the caller to write before `run`.
  const std::vector<DeviceTensor>& inputs() const { return inputs_; }
  const std::vector<DeviceTensor>& outputs() const { return outputs_; }

  /// Gives the part of each output that was written. Throws Error if a kernel faults, leaves an
  /// element unwritten, or writes beside an output or the workspace.
  std::vector<Placement> run() const;

 private:
  std::vector<int64_t> sizes_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Executable> kernels_;
  std::vector<DeviceTensor> inputs_;
  std::vector<DeviceTensor> outputs_;
};

/// What `simulate` does, by a GuardedRun on host tensors. Throws as that does, and InputError if
/// the inputs do not suit the plan.
std::vector<Tensor> run_on_device(const kir::Plan& plan, const Binary& binary,
                                  std::span<const Tensor> inputs,
                                  std::span<const int64_t> sizes = {}, int ordinal = 0);

}  // namespace tilewright
