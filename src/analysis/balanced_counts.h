// What a launch's width makes of a balanced kernel's tiles, and of each block's work in one.
#pragma once

#include <cstdint>
#include <functional>

#include "analysis/balancing.h"

namespace tilewright {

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
