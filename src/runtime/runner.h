#pragma once

#include <vector>

#include "ir/plan.h"
#include "runtime/arguments.h"
#include "runtime/gpu.h"

namespace tilewright {

/// A plan whose kernels are loaded on a device.
class Runner {
 public:
  /// `binary` is the plan's source, compiled. Throws InputError if the card cannot run it.
  Runner(const Context& context, kir::Plan plan, const Binary& binary);

  const kir::Plan& plan() const { return plan_; }
  int64_t workspace_bytes() const { return offsets_.back(); }

  /// Queues the kernels, or throws as `check_arguments` does before queuing any. It allocates no
  /// device memory, can be captured in a graph, and may be called from many threads at once.
  void launch(const Arguments& arguments) const;

 private:
  void* address_of(const kir::Memory& memory, const Arguments& arguments) const;
  void launch(const kir::Kernel& kernel, const Function& function,
              const Arguments& arguments) const;

  Context context_;
  kir::Plan plan_;
  std::vector<int64_t> offsets_;
  Module module_;
  std::vector<Function> functions_;
};

}  // namespace tilewright
