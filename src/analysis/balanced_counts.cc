#include "analysis/balanced_counts.h"

#include <algorithm>
#include <ranges>

#include "ir/intrinsic.h"

namespace tilewright {

BalancedCounts::BalancedCounts(const Program& program, const Balance& balance,
                               const std::function<int64_t(const Index&)>& value_of)
    : program_(&program), balance_(&balance) {
  const BalancedLaunch launch(balance, value_of);
  const int64_t granules = *launch.granules().as_int();
  width_ = granules * balance.granule();
  count_ = static_cast<double>(*launch.count(granules).as_int());
}

int64_t BalancedCounts::mma_width() const { return std::max(width_, balance_->least_mma_width()); }

const Loop* BalancedCounts::narrowed_loop(const BlockSite& block) const {
  const auto found = balance_->followers.find(block->id);
  if (found == balance_->followers.end()) return nullptr;
  const Follower& follower = found->second;
  const bool stores = program_->buffer(block->target.buffer).scope == Scope::kGlobal;
  if (!stores && !follower.narrowed) return nullptr;
  for (const LoopPtr& loop : std::views::reverse(block.loops)) {
    if (follower.offset.mentions(loop->var)) return loop.get();
  }
  return nullptr;
}

double BalancedCounts::share_of(const BlockSite& block) const {
  const bool is_mma = block.tile && block.tile->intrinsic && block.tile->intrinsic->narrowed;
  return static_cast<double>(is_mma ? mma_width() : width_) / static_cast<double>(balance_->width);
}

}  // namespace tilewright
