#include "ir/target.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

/// Four cores of a server.
Target typical_cpu(int arch, int64_t vector_bytes, int64_t vector_registers) {
  return {.arch = arch,
          .processors = 4,
          .clock_hz = 3e9,
          .dram_bytes_per_second = 40e9,
          .l2_bytes = kMiB,
          .l1_bytes = 32 * kKiB,
          .l3_bytes = 32 * kMiB,
          .vector_bytes = vector_bytes,
          .vector_registers = vector_registers};
}

}  // namespace

std::string arch_name(int arch) {
  static constexpr std::array kCpuNames{"portable", "avx2", "avx512", "avx2_vnni", "avx512_vnni"};
  return is_cpu(arch) ? kCpuNames.at(arch - kPortable) : fmt::format("sm_{}", arch);
}

int64_t Target::processors_for(int64_t cluster) const {
  // A cluster lies within one group of processors. These groups give the counts that the driver
  // reports for an H100's 132, of which the last 8 serve only pairs. Other cards are scaled to it.
  constexpr std::array kGroups{18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2};
  int64_t all = 0;
  int64_t filled = 0;
  for (const int64_t group : kGroups) {
    all += group;
    filled += group / cluster * cluster;
  }
  const int64_t reached = processors * filled / all;
  return std::max<int64_t>(reached / cluster, 1) * cluster;
}

bool Target::takes_schedules_of(std::string_view architecture) const {
  return architecture == arch_name() || (architecture == "sm_86" && (arch == 87 || arch == 88)) ||
         (architecture == "sm_89" && arch > 90);
}

std::span<const Target> architectures() {
  // The limits are NVIDIA's for the compute capability, but that only Hopper's kernels use
  // clusters. The counts and rates are those of the card that is named. Until CUDA 13, sm_110 was
  // called sm_101.
  static const std::array<Target, 18> kTypical{{
      {75, {}, {}, 40, 64 * kKiB, 64 * kKiB, 1024, 1, 1.59e9, 0.32e12, 4 * kMiB},       // T4
      {80, {}, {}, 108, 163 * kKiB, 164 * kKiB, 2048, 1, 1.41e9, 2.04e12, 40 * kMiB},   // A100
      {86, {}, {}, 72, 99 * kKiB, 100 * kKiB, 1536, 1, 1.70e9, 0.60e12, 6 * kMiB},      // A10
      {87, {}, {}, 16, 163 * kKiB, 164 * kKiB, 1536, 1, 1.30e9, 0.20e12, 4 * kMiB},     // Orin
      {88, {}, {}, 16, 99 * kKiB, 100 * kKiB, 1536, 1, 1.30e9, 0.20e12, 4 * kMiB},      // Orin
      {89, {}, {}, 142, 99 * kKiB, 100 * kKiB, 1536, 1, 2.52e9, 0.86e12, 96 * kMiB},    // L40S
      {90, {}, {}, 132, 227 * kKiB, 228 * kKiB, 2048, 8, 1.98e9, 3.35e12, 50 * kMiB},   // H100
      {100, {}, {}, 148, 227 * kKiB, 228 * kKiB, 2048, 1, 1.96e9, 7.7e12, 126 * kMiB},  // B200
      {101, {}, {}, 20, 227 * kKiB, 228 * kKiB, 1536, 1, 1.57e9, 0.27e12, 32 * kMiB},   // Thor
      {103, {}, {}, 148, 227 * kKiB, 228 * kKiB, 2048, 1, 1.96e9, 7.7e12, 126 * kMiB},  // B200
      {110, {}, {}, 20, 227 * kKiB, 228 * kKiB, 1536, 1, 1.57e9, 0.27e12, 32 * kMiB},   // Thor
      {120, {}, {}, 170, 99 * kKiB, 100 * kKiB, 1536, 1, 2.41e9, 1.79e12, 96 * kMiB},   // 5090
      {121, {}, {}, 48, 99 * kKiB, 100 * kKiB, 1536, 1, 2.42e9, 0.27e12, 24 * kMiB},    // GB10
      typical_cpu(kPortable, 16, 16),
      typical_cpu(kAvx2, 32, 16),
      typical_cpu(kAvx2Vnni, 32, 16),
      typical_cpu(kAvx512, 64, 32),
      typical_cpu(kAvx512Vnni, 64, 32),
  }};
  return kTypical;
}

std::optional<Target> architecture(std::string_view name) {
  for (const Target& target : architectures()) {
    if (target.arch_name() == name) return target;
  }
  return std::nullopt;
}

std::string architecture_names() { return join(architectures(), ", ", &Target::arch_name); }

}  // namespace tilewright
