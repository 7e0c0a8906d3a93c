// CUDA source to machine code, by NVRTC. Needs no GPU, and is safe to call from many threads.
#pragma once

#include <string>

#include "support/math.h"

namespace tilewright {

struct Binary {
  /// What the driver loads: a cubin, or PTX for a card that is newer than `arch`.
  std::string image;
  std::string ptx;
  /// The most that a thread of any of its kernels starts with.
  int64_t registers = 0;
};

/// Compiles for Target::arch. Throws ScheduleError if a kernel spills, uses local memory or has its
/// wgmma serialised, and Bug, with the compiler's log, if the source does not compile.
Binary compile_cuda(const std::string& source, int arch);

}  // namespace tilewright
