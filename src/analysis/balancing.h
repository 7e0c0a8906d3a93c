// Balanced tiles, against wave quantization. With tiles of a fixed width, most sizes of a range
// leave SMs idle in the last wave. So each launch counts the waves that full-width tiles would
// need, and narrows its tiles to the least width that needs no more waves.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "ir/kernel_expr.h"
#include "ir/tree.h"

namespace tilewright {

/// A block that depends on the balanced loop. Its iterator at `position` is bound to
/// `width * place + offset`.
struct Follower {
  size_t position = 0;
  Index offset;
  /// The loop of the block's instruction along the axis, if the instruction can end with the tile.
  std::optional<Var> narrowed;
};

struct Balance {
  LoopPtr tiles;
  /// A tile's place along the axis. It counts the CTAs of a cluster too, if `ranks` lie along it.
  Index place;
  int64_t ranks = 1;
  /// The full width of a tile, and the extent of the axis before it was padded.
  int64_t width = 0;
  Index extent;
  /// The extents of the other distributed loops.
  std::vector<Index> others;
  /// By block. A block that is not listed does the same in every tile.
  std::map<NodeId, Follower> followers;

  const Distributed& distribution() const { return std::get<Distributed>(tiles->mode); }
  int64_t granule() const { return distribution().granule; }
  /// The most iterations that any sizes give the loop, and the most granules that they give a tile.
  int64_t most_tiles() const;
  int64_t most_granules() const;
  /// Each width of an MMA takes a tenth of a second to compile, so only the widest few get code.
  /// Narrower tiles still run an MMA of this width.
  int64_t least_mma_width() const;
};

/// Throws ScheduleError unless the loop's tiles may start anywhere, and end early.
Balance balance_of(const Program& program, const LoopSite& loop);

/// One launch's tiles. In plain arithmetic, which the host can evaluate, and which folds where the
/// sizes are known.
class BalancedLaunch {
 public:
  /// `value_of` takes an index of the sizes. The balance must outlive the launch.
  BalancedLaunch(const Balance& balance, const std::function<kir::Expr(const Index&)>& value_of);

  /// The granules in a tile's width; one at the least.
  kir::Expr granules() const;
  /// The loop's iterations, with tiles of so many `granules`.
  kir::Expr count(const kir::Expr& granules) const;
  /// How much of the last tile that has a part of the axis lies within it; one at the least.
  kir::Expr last_width(const kir::Expr& granules) const;

 private:
  const Balance* balance_;
  kir::Expr extent_;
  /// The axis's extent, and the product of the other loops' extents. Both are at least 1.
  kir::Expr length_;
  kir::Expr others_;
};

/// What a launch's width makes of a balanced kernel's tiles, and of each block's work in one.
class BalancedCounts {
 public:
  /// `value_of` takes an index of the sizes. The program and the balance must outlive it.
  BalancedCounts(const Program& program, const Balance& balance,
                 const std::function<int64_t(const Index&)>& value_of);

  bool is_balanced(const Loop& loop) const { return loop.id == balance_->tiles->id; }
  /// The iterations of that loop.
  double count() const { return count_; }
  /// That of the MMAs which the launch runs. It names the loop's version.
  int64_t mma_width() const;

  /// The block's innermost loop along the axis, if its work shrinks with the width; else null.
  const Loop* narrowed_loop(const BlockSite& block) const;
  /// What is left of such a block's work.
  double share_of(const BlockSite& block) const;

 private:
  const Program* program_;
  const Balance* balance_;
  int64_t width_ = 0;
  double count_ = 0;
};

}  // namespace tilewright
