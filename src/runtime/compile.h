// CUDA source to machine code, by NVRTC. Needs no GPU, and is safe to call from many threads.
#pragma once

#include <optional>
#include <string>

#include "support/math.h"

namespace tilewright {

struct Binary {
  /// The cubin, for a card of the architecture `arch`.
  std::string image;
  /// What the driver of a later card loads instead.
  std::string ptx;
  /// The most that a thread of any of its kernels starts with.
  int64_t registers = 0;
  /// As Target::arch.
  int arch = 0;
  /// Says so if a kernel spills, uses local memory or has its wgmma serialised.
  std::optional<std::string> slowness;
};

/// Compiles for Target::arch. Throws Bug, with the compiler's log, if the source does not compile.
Binary compile_cuda(const std::string& source, int arch);

/// Whether code for `arch` runs on a card whose compute capability, times ten, is `capability`.
bool runs_on(int arch, int capability);

}  // namespace tilewright
