#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/math.h"

namespace tilewright {

/// The most bytes that a thread loads or stores at once.
inline constexpr int64_t kWidestAccessBytes = 16;
/// A tensor map counts its address and its strides in units of this many bytes.
inline constexpr int64_t kMapUnitBytes = 16;
inline constexpr size_t kMaxMapRank = 5;
/// A box starts at a multiple of this many bytes in shared memory.
inline constexpr int64_t kBoxAlignment = 128;

/// The bytes after which a swizzle of that width repeats: 8 of its rows.
constexpr int64_t swizzle_period(int64_t swizzle) { return 8 * swizzle; }

// An architecture is a number. A GPU's is its compute capability times ten: 90 for Hopper. These
// are the CPUs'. The first is what any compiler makes of vectors of 16 bytes.
inline constexpr int kPortable = 1;
inline constexpr int kAvx2 = 2;
inline constexpr int kAvx512 = 3;
inline constexpr int kAvx2Vnni = 4;
inline constexpr int kAvx512Vnni = 5;

constexpr bool is_cpu(int arch) { return arch >= kPortable && arch <= kAvx512Vnni; }
/// Such as "sm_90" or "avx2".
std::string arch_name(int arch);

/// The machine that a schedule is made for.
struct Target {
  /// The architecture whose instructions may be used.
  int arch = 0;
  /// The card's name, as its driver gives it, or the CPU's with its number of usable cores. Empty
  /// if only an architecture was named.
  std::string card;
  /// The device's ordinal, if it is in this machine. The CPU's is 0.
  std::optional<int> device;

  // Limits. A CPU's processors are its usable cores, and it has none of the others.
  int64_t processors = 0;
  int64_t shared_bytes_per_cta = 0;
  int64_t shared_bytes_per_processor = 0;
  int64_t threads_per_processor = 0;
  int64_t max_cluster = 1;
  static constexpr int64_t kThreadsPerCta = 1024;
  static constexpr int64_t kRegistersPerProcessor = 65536;
  static constexpr int64_t kRegistersPerThread = 255;
  static constexpr int64_t kMaxGrid = 0x7FFFFFFF;

  // Rates, for the cost model.
  double clock_hz = 0;
  double dram_bytes_per_second = 0;
  /// On a CPU, that of one core.
  int64_t l2_bytes = 0;

  // A CPU's alone.
  int64_t l1_bytes = 0;
  int64_t l3_bytes = 0;
  int64_t vector_bytes = 0;
  int64_t vector_registers = 0;

  bool is_cpu() const { return tilewright::is_cpu(arch); }
  std::string arch_name() const { return tilewright::arch_name(arch); }
  /// The f32 or i32 values in a CPU's vector.
  int64_t lanes() const { return vector_bytes / 4; }
  /// Whether a kernel may start while the one before it ends.
  bool has_dependent_launch() const { return arch >= 90; }
  /// Whether a producer of its own can fill a pipeline. That takes an mbarrier that counts bytes,
  /// and setmaxnreg, which later cards have only in their architecture-specific code.
  bool has_transaction_barriers() const { return arch == 90; }
  /// Whether schedules for the architecture of that name serve here unchanged: its own, and sm_86's
  /// on sm_87 and sm_88, or sm_89's after Hopper. Version 0.1 stored those cards' records so.
  bool takes_schedules_of(std::string_view architecture) const;
  /// The processors that clusters of that many CTAs can fill at once.
  int64_t processors_for(int64_t cluster) const;
  /// Shared memory that the system keeps for each resident CTA.
  int64_t reserved_shared_bytes() const {
    return shared_bytes_per_processor - shared_bytes_per_cta;
  }
};

/// A typical machine of each architecture: the GPUs from the oldest, and then the CPUs.
std::span<const Target> architectures();
/// The one of them with that name.
std::optional<Target> architecture(std::string_view name);
/// Their names, for a message.
std::string architecture_names();

}  // namespace tilewright
