#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/math.h"

namespace tilewright {

/// The most bytes that a thread loads or stores at once.
inline constexpr int64_t kWidestAccessBytes = 16;
/// A tensor map counts its address and its strides in units of this many bytes.
inline constexpr int64_t kMapUnitBytes = 16;
inline constexpr size_t kMaxMapRank = 5;

/// The bytes after which a swizzle of that width repeats: 8 of its rows.
constexpr int64_t swizzle_period(int64_t swizzle) { return 8 * swizzle; }

/// The machine that a schedule is made for.
struct Target {
  /// The compute capability whose instructions may be used, times ten: 90 for Hopper.
  int arch = 0;
  /// The card's name, as its driver gives it. Empty if only an architecture was named.
  std::string card;
  /// The device's ordinal, if the card is in this machine.
  std::optional<int> device;

  // Limits.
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
  int64_t l2_bytes = 0;

  /// Such as "sm_90".
  std::string arch_name() const;
  /// Whether a kernel may start while the one before it ends.
  bool has_dependent_launch() const { return arch >= 90; }
  /// Whether an mbarrier can count bytes, as the ring of a separate producer needs.
  bool has_transaction_barriers() const { return arch >= 90; }
  /// Shared memory that the system keeps for each resident CTA.
  int64_t reserved_shared_bytes() const {
    return shared_bytes_per_processor - shared_bytes_per_cta;
  }
};

/// A typical card of the architecture `name`: sm_75, sm_80, sm_86, sm_89 or sm_90.
std::optional<Target> architecture(std::string_view name);

}  // namespace tilewright
