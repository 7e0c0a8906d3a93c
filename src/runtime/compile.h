// Source to machine code: CUDA by NVRTC, and C by the system's compiler. Needs no device, and is
// safe to call from many threads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/math.h"

namespace tilewright {

struct Binary {
  /// The cubin, for a card of the architecture `arch`; or the shared object, for a CPU. From an
  /// NVRTC that is older than the architecture it is the PTX, which the driver compiles.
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

/// The C compiler cannot be started or builds nothing, or NVRTC is not found, which is no fault of
/// one kernel's.
class NoCompiler : public InputError {
 public:
  using InputError::InputError;
};

/// Compiles for Target::arch. Throws NoCompiler; or Bug, with the compiler's log, if the source
/// does not compile.
Binary compile_cuda(const std::string& source, int arch);

/// Compiles for a CPU's Target::arch, with the compiler that CC names, or else `cc`. Throws
/// NoCompiler; or Error, with the compiler's log, if that fails.
Binary compile_c(const std::string& source, int arch);
/// The flags that C for that architecture needs, but for `-fopenmp`.
std::vector<std::string> c_flags(int arch);

/// Whichever of the two the architecture takes.
Binary compile_source(const std::string& source, int arch);

/// Text that differs wherever the compiler for that architecture, or its flags, do. It starts no
/// process.
std::string compiler_of(int arch);
/// Its part for a CPU.
std::string c_compiler_of(int arch);

/// What asks NVRTC or nvcc for a GPU's architecture: "-arch=sm_90a".
std::string architecture_flag(int arch);

/// Whether code for `arch` runs on a card whose compute capability, times ten, is `capability`.
bool runs_on(int arch, int capability);
/// Whether that card loads Binary::image, and not Binary::ptx.
bool takes_cubin(int arch, int capability);

}  // namespace tilewright
