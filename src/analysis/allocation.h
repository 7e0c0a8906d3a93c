// Where the shared and register buffers of a kernel are declared, and how large they are.
#pragma once

#include <optional>
#include <vector>

#include "analysis/region.h"

namespace tilewright {

struct Allocation {
  BufferId buffer{};
  /// The loops around all its accesses. Each iteration of the last has a buffer of its own.
  std::vector<LoopPtr> loops;
  /// What one such iteration touches.
  Region region;
  /// If a pipeline fills the buffer: that pipeline, which is the mode of the last of `loops`.
  const Pipelined* pipeline = nullptr;
  /// If set, it takes no shared memory of its own, but that of this buffer, which is dead by then.
  std::optional<BufferId> host;
};

int64_t volume_of(const Region& region);

/// The allocations of a top-level nest, in the order of their first writes. Throws ScheduleError if
/// another nest uses one of them, or if a global temporary is private to a loop.
std::vector<Allocation> allocations_of(const Program& program, size_t nest);

/// Whether a buffer of that scope takes shared memory.
constexpr bool is_shared_memory(Scope scope) {
  return scope == Scope::kShared || scope == Scope::kCluster;
}

/// Whether a buffer is registers with a second copy, which is loaded while the first is used.
inline bool loads_ahead(const Buffer& buffer) {
  return buffer.scope == Scope::kRegister && buffer.layout.copies > 1;
}

/// How a shared buffer lies in memory: `instances` x `stages` copies, back to back.
struct SharedFootprint {
  /// One for each warpgroup, warp or thread to which it is private.
  int64_t instances = 1;
  /// The stages of the buffer's pipeline, or else the copies that `multi_buffer` gave it.
  int64_t stages = 1;
  /// Rounded up, so that each copy starts on a whole swizzle pattern.
  int64_t copy_bytes = 0;
  int64_t alignment = 0;

  /// Whether it lies in its allocation's host.
  bool is_hosted = false;

  int64_t extent_bytes() const { return instances * stages * copy_bytes; }
  /// What it adds to its kernel's shared memory.
  int64_t bytes() const { return is_hosted ? 0 : extent_bytes(); }
};
SharedFootprint footprint_of(const Buffer& buffer, const Allocation& allocation);

/// The offset within one copy, before the swizzle, of the element at `local` in `region`.
Index layout_offset(const Layout& layout, const Region& region, const std::vector<Index>& local);

}  // namespace tilewright
