#pragma once

#include "runtime/device_memory.h"
#include "runtime/executable.h"

namespace tilewright {

/// While it lives, the CPU kernels that this thread launches use at most so many threads, whatever
/// OpenMP allows. 0 sets no limit.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int before_;
};

/// A plan whose shared object is loaded into this process.
class CpuRunner final : public Executable {
 public:
  /// Throws InputError if this CPU lacks the instructions of the binary's architecture.
  CpuRunner(kir::Plan plan, const Binary& binary);

  /// Returns when the outputs are written. The stream is ignored.
  void launch(const Arguments& arguments) const override;
  void copy(void* to, const void* from, int64_t bytes, CUstream_st* stream) const override;
  void wait_for(CUstream_st* /*stream*/) const override {}

 private:
  using Entry = void(void* const* arrays, const int64_t* sizes);

  Owned<void> library_;
  Entry* entry_ = nullptr;
  /// Null if no kernel prepares.
  Entry* preparation_ = nullptr;
  /// Those of the kernel's OpenMP runtime. Null if it has no parallel loop.
  int (*get_max_threads_)() = nullptr;
  void (*set_num_threads_)(int) = nullptr;
};

}  // namespace tilewright
