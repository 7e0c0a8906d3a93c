#pragma once

#include <memory>
#include <vector>

#include "ir/plan.h"
#include "ir/target.h"
#include "runtime/arguments.h"
#include "runtime/compile.h"

namespace tilewright {

/// A plan whose kernels are loaded on a device.
class Executable {
 public:
  explicit Executable(kir::Plan plan);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  const kir::Plan& plan() const { return plan_; }
  int64_t workspace_bytes() const { return offsets_.back(); }

  /// Queues the kernels on a GPU, or runs them on the CPU; or throws as `check_arguments` does,
  /// before any of them. It allocates no device memory, can be captured in a graph, and may be
  /// called from many threads at once.
  virtual void launch(const Arguments& arguments) const = 0;
  /// Queues a copy between two places on the device, or makes it.
  virtual void copy(void* to, const void* from, int64_t bytes, CUstream_st* stream) const = 0;
  /// Returns once the launches that this thread has queued on the stream have ended.
  virtual void wait_for(CUstream_st* stream) const = 0;

 protected:
  /// That of the array at this position among the plan's globals.
  void* address_of(size_t global, const Arguments& arguments) const;

 private:
  kir::Plan plan_;
  std::vector<int64_t> offsets_;
  int64_t first_prepared_offset_;
};

/// `binary` is the plan's source, compiled, and `device` is in this machine. Throws InputError if
/// it cannot run that architecture.
std::unique_ptr<Executable> load_executable(const Target& device, kir::Plan plan,
                                            const Binary& binary);

}  // namespace tilewright
