// Multi-level tiling of sums of products, as rules that can be set up (docs/extending.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The intrinsics with which a warp, or a thread, computes a sum of products in its registers. A
/// part that is left out becomes ordinary code, which opaque fragments such as WMMA's do not allow.
struct IntrinsicGroup {
  /// Its branch of the design space.
  std::string name;
  std::optional<IntrinsicName> init;
  std::optional<IntrinsicName> load_a;
  std::optional<IntrinsicName> load_b;
  std::optional<IntrinsicName> compute;
  std::optional<IntrinsicName> store;
  /// Whether the loads read A as [k, m], and B as [n, k]. An operand that is stored the other way
  /// is transposed while it is fetched.
  bool trans_a = false;
  bool trans_b = false;
};

/// WMMA for f16 to f32, f16 to f16 (where the workload allows `f16_sums`), bf16 to f32, or 8-bit
/// integers to i32. It stores its sums to shared or to global memory.
IntrinsicGroup wmma_group(Scope store_scope, DType in_dtype, DType out_dtype, bool trans_b,
                          bool trans_a = false);

/// Whether tiles pass through a cache, and where it stands.
struct Reuse {
  enum class Need : std::uint8_t { kMust, kMay, kNo };

  Need need = Need::kNo;
  /// The levels of the structure, counted from 1, in which the cache may stand.
  std::vector<std::int64_t> levels;
  Scope scope = Scope::kShared;
};

struct TilingSettings {
  /// A letter for each level of tiles, outermost first: S is spatial, and R reduces.
  std::string structure = "SSSRRSRS";
  /// What the leading S levels are bound to: the grid, once or more, and then warps.
  std::vector<Unit> binds{Unit::kGrid, Unit::kGrid, Unit::kWarp};
  /// The most instructions that the last S level has along one side.
  std::int64_t max_innermost_factor = 4;
  /// The elements that a thread may fetch at once. Each is cut to what the operand allows.
  std::vector<std::int64_t> vector_lengths{16};
  /// Operands are cached in one of the leading R levels, in shared memory or in registers.
  Reuse reads{Reuse::Need::kMust, {4}};
  /// Results are staged in the last grid level or in the warps' level, in shared memory. With the
  /// global scope the sums are stored as they are, and their consumer becomes another kernel.
  Reuse writes{Reuse::Need::kMay, {3}};
};

/// A rule that tiles a sum of products for each of `groups` that matches it, as one branch of the
/// space each. If none does, or a step fails, it leaves the schedule untouched.
///
/// Throws InputError for malformed settings, and for a group that lacks a part, names an unknown
/// intrinsic, or cannot work with the settings.
Rule intrinsic_tiling(const std::vector<IntrinsicGroup>& groups,
                      const TilingSettings& settings = {});

/// The same without an intrinsic: each thread multiplies and adds in a tile of registers.
Rule plain_tiling(const TilingSettings& settings = {});

}  // namespace tilewright
