// A CPU's core transposes a square of 32-bit words in its vector registers.

#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"
#include "ir/dtype.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kTransposedWordBytes = 4;

/// Takes runs of `span` lanes from two vectors in turn: their even runs, or their odd ones.
std::string interleaving(int64_t lanes, int64_t span, bool takes_odd) {
  std::vector<int64_t> picks;
  picks.reserve(lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    picks.push_back((lane & ~span) + ((lane & span) != 0 ? lanes : 0) + (takes_odd ? span : 0));
  }
  return join(picks, ", ");
}

/// Each stage exchanges one bit of the row's number with that bit of the lane's.
std::string transpose_definition(const std::string& name, int64_t lanes) {
  std::string stages;
  for (int64_t span = 1; span < lanes; span *= 2) {
    stages +=
        fmt::format(R"(#pragma GCC unroll {0}
  for (int n = 0; n < {0}; ++n) {{
    if (n & {1}) continue;
    i32x{0} a = rows[n], b = rows[n + {1}];
    rows[n] = __builtin_shufflevector(a, b, {2});
    rows[n + {1}] = __builtin_shufflevector(a, b, {3});
  }}
)",
                    lanes, span, interleaving(lanes, span, false), interleaving(lanes, span, true));
  }
  return fmt::format(
      R"(#if !defined(__clang__) && __GNUC__ < 12
#define __builtin_shufflevector(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){{__VA_ARGS__}})
#endif
static inline void {0}(void* to, long to_pitch, const void* from, long from_pitch) {{
  i32x{1} rows[{1}];
#pragma GCC unroll {1}
  for (int n = 0; n < {1}; ++n) rows[n] = *(const i32x{1}*)((const char*)from + n * from_pitch);
{2}#pragma GCC unroll {1}
  for (int n = 0; n < {1}; ++n) *(i32x{1}*)((char*)to + n * to_pitch) = rows[n];
}}
)",
      name, lanes, stages);
}

/// The tile's words must be neighbours along `axis`, in rows that are evenly spaced.
void require_rows_of_words(const kir::TileLayout& layout, size_t axis, int64_t word) {
  Index dense = Index(layout.coordinates[axis]) * word +
                Index(layout.coordinates[1 - axis]) * distance_along(layout, 1 - axis, 1);
  if (word > 1) dense += layout.coordinates[2];
  if (layout.offset != dense) refuse("transpose needs contiguous rows, at one pitch");
}

}  // namespace

Intrinsic make_transpose(const IntrinsicName& name) {
  if (name.types.size() != 1 || byte_size(name.types[0]) > kTransposedWordBytes ||
      name.sizes.size() != 1 || (name.sizes[0] != 4 && name.sizes[0] != 8 && name.sizes[0] != 16)) {
    refuse("there is no {}: transpose takes a type of up to 32 bits, and 4, 8 or 16 lanes",
           to_string(name));
  }
  const int64_t bytes = byte_size(name.types[0]);
  const int64_t lanes = name.sizes[0];
  const int64_t word = kTransposedWordBytes / bytes;
  std::vector<int64_t> extents{lanes, lanes};
  if (word > 1) extents.push_back(word);
  const std::string function = fmt::format("transpose_{}", lanes);
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], extents),
      .operands = {Addressed{Scope::kShared}, Addressed{Scope::kGlobal}},
      .archs = {kPortable, kAvx512Vnni},
      .matrix_cycles = 3.0 * static_cast<double>(lanes),
      .check =
          [=](std::span<const TilePlacement> operands) {
            require_rows_of_words(operands[0].layout, 1, word);
            require_rows_of_words(operands[1].layout, 0, word);
          },
      .emit =
          [=](const kir::Call& call) {
            const auto& to = std::get<kir::MemoryTile>(call.operands[0]);
            const auto& from = std::get<kir::MemoryTile>(call.operands[1]);
            const auto pitch = [&](const kir::MemoryTile& tile, size_t axis) {
              return kir::Expr(distance_along(tile.layout, axis, 1) * bytes);
            };
            return Emission{function,
                            transpose_definition(function, lanes),
                            {to.first, pitch(to, 0), from.first, pitch(from, 1)}};
          },
  };
}

}  // namespace tilewright
