#include "analysis/balancing.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "analysis/padding.h"
#include "ir/intrinsic.h"
#include "ir/kernel_index.h"

namespace tilewright {
namespace {

constexpr int64_t kMostMmaWidths = 8;

/// Follower::narrowed for a block: the loop over the rows of a TMA box, if such boxes lie end to
/// end along the axis; or the loop over the columns of an MMA that spans the tile.
std::optional<Var> narrowed_loop(const BlockSite& block, const Index& offset, int64_t width) {
  if (!block.tile || !block.tile->intrinsic) return std::nullopt;
  const Intrinsic& intrinsic = *block.tile->intrinsic;
  const std::vector<LoopPtr> loops(
      std::ranges::find(block.loops, id_of(block.tile->body[0]), &Loop::id), block.loops.end());
  const auto [corner, along] = separate(offset, is_index_of(loops));
  const auto position =
      static_cast<size_t>(std::ranges::find(loops, along.as_var(), &Loop::var) - loops.begin());
  if (position == loops.size()) return std::nullopt;

  bool narrows = false;
  if (const auto* map = std::get_if<Mapped>(&intrinsic.operands.back())) {
    narrows = !map->im2col && position == 0 && loops.size() > 1 &&
              corner.divisor() % along.range().count() == 0;
  } else if (intrinsic.narrowed) {
    const BlockPtr meaning = blocks_of(intrinsic.meaning).at(0).node;
    narrows = position == iterator_at(*meaning, meaning->target.indices.back()) &&
              along.range().count() == width;
  }
  return narrows ? along.as_var() : std::nullopt;
}

class BalanceFinder {
 public:
  BalanceFinder(const Program& program, const LoopSite& loop)
      : program_(program), blocks_(blocks_under(program, loop->id)), balance_{loop.node} {}

  Balance find() && {
    if (balance_.distribution().stream) refuse("streamed tiles cannot be balanced");
    find_axis();
    for (const BlockSite& block : blocks_) add_follower(block);
    for (const BlockSite& block : blocks_) {
      if (is_global(block->target.buffer)) add_result(block);
      add_accesses(*block);
    }
    return std::move(balance_);
  }

 private:
  const Loop& tiles() const { return *balance_.tiles; }
  bool is_global(BufferId id) const { return program_.buffer(id).scope == Scope::kGlobal; }

  /// Finds the axis and the tile's width from the first iterator that depends on the loop.
  void find_axis() {
    for (const BlockSite& block : blocks_) {
      for (const Iterator& iterator : block->iterators) {
        if (!iterator.binding.mentions(tiles().var)) continue;
        take_axis(block, iterator);
        return;
      }
    }
    refuse("no block moves with loop {}", tiles().var.name());
  }

  void take_axis(const BlockSite& block, const Iterator& iterator) {
    balance_.place = tiles().var;
    for (const LoopPtr& loop : block.loops) {
      const auto* other = std::get_if<Distributed>(&loop->mode);
      if (other != nullptr && loop->id != tiles().id) {
        if (other->granule != 0) refuse("a kernel has at most one balanced loop");
        balance_.others.push_back(loop->extent);
      }
      if (unit_of(*loop) == Unit::kCluster && iterator.binding.mentions(loop->var)) {
        balance_.ranks *= loop->var.range().count();
        balance_.place = balance_.place * loop->var.range().count() + loop->var;
      }
    }
    const std::vector<Term>& terms = iterator.binding.terms();
    const auto term = std::ranges::find(terms, tiles().var, &Term::var);
    if (term == terms.end() || term->scale < balance_.ranks) {
      refuse("loop {} does not step through the tiles of one axis", tiles().var.name());
    }
    balance_.width = term->scale / balance_.ranks;
    if (balance_.width % balance_.granule() != 0) {
      refuse("the tiles of loop {} are {} wide, which is no multiple of {}", tiles().var.name(),
             balance_.width, balance_.granule());
    }
  }

  std::function<bool(const Var&)> moves_tile() const {
    return [this](const Var& var) { return balance_.place.mentions(var); };
  }

  void add_follower(const BlockSite& block) {
    for (const LoopPtr& loop : block.loops) {
      if (loop->guard.mentions(moves_tile())) {
        refuse("loop {} skips iterations in some tiles; pad the block instead", loop->var.name());
      }
    }
    for (size_t position = 0; position < block->iterators.size(); ++position) {
      const Iterator& iterator = block->iterators[position];
      if (!iterator.binding.mentions(moves_tile())) continue;
      Follower follower{position, iterator.binding - balance_.place * balance_.width};
      const Guard within = Guard().require_within(follower.offset, balance_.width);
      if (iterator.reduces || balance_.followers.contains(block->id) ||
          follower.offset.mentions(moves_tile()) ||
          !(within.empty() || run_condition(block).implies(within))) {
        refuse("block {} does not move with loop {} by one spatial iterator, in tiles of {}",
               block->name, tiles().var.name(), balance_.width);
      }
      if (iterator.extent != tiles().extent * (balance_.ranks * balance_.width)) {
        refuse("block {} must be padded to whole tiles of loop {}", block->name,
               tiles().var.name());
      }
      follower.narrowed = narrowed_loop(block, follower.offset, balance_.width);
      balance_.followers.emplace(block->id, std::move(follower));
    }
  }

  const Iterator* moving_iterator(const Block& block) const {
    const auto found = balance_.followers.find(block.id);
    return found == balance_.followers.end() ? nullptr : &block.iterators[found->second.position];
  }

  void add_result(const BlockSite& block) {
    const Iterator* iterator = moving_iterator(*block);
    if (iterator == nullptr) {
      refuse("block {} writes global memory, but does not move with loop {}", block->name,
             tiles().var.name());
    }
    const Index extent = used_extent(program_, *block, *iterator).value_or(iterator->extent);
    if (!results_.empty() && extent != balance_.extent) {
      refuse("the results of loop {} end at both {} and {}", tiles().var.name(),
             to_string(balance_.extent), to_string(extent));
    }
    balance_.extent = extent;
    results_.insert(block->target.buffer);
  }

  /// Local elements beyond the launch's width hold arbitrary values, so no block may read another
  /// position of the axis than the one that it writes.
  void add_accesses(const Block& block) {
    for (const Access& load : loads_of(block)) {
      if (results_.contains(load.buffer)) {
        refuse("block {} reads {} back from global memory, where a narrowed tile has only a part",
               block.name, program_.buffer(load.buffer).name);
      }
      add_access(block, load);
    }
    add_access(block, block.target);
  }

  void add_access(const Block& block, const Access& access) {
    if (is_global(access.buffer)) return;
    const Iterator* iterator = moving_iterator(block);
    std::vector<size_t> axes;
    bool is_plain = true;
    for (size_t axis = 0; iterator != nullptr && axis < access.indices.size(); ++axis) {
      if (!access.indices[axis].mentions(iterator->var)) continue;
      axes.push_back(axis);
      is_plain = is_plain && access.indices[axis] == iterator->var;
    }
    if (!is_plain || moving_axes_.try_emplace(access.buffer, axes).first->second != axes) {
      refuse("block {} takes {} from another place along loop {} than its own", block.name,
             program_.buffer(access.buffer).name, tiles().var.name());
    }
  }

  const Program& program_;
  std::vector<BlockSite> blocks_;
  Balance balance_;
  std::set<BufferId> results_;
  /// For each local buffer: the axes that move with the tile, as found in its first access.
  std::map<BufferId, std::vector<size_t>> moving_axes_;
};

kir::Expr rounded_up_quotient(const kir::Expr& dividend, const kir::Expr& divisor) {
  return (dividend + (divisor - 1)) / divisor;
}

/// A type that holds all that a launch computes.
DType type_for(const Balance& balance) {
  int64_t tiles = balance.tiles->var.range().count();
  for (const Index& extent : balance.others) tiles = checked_mul(tiles, extent.range().max);
  return kir::integer_type({0, checked_mul(checked_add(tiles, balance.distribution().workers),
                                           2 * balance.ranks * balance.width)});
}

}  // namespace

int64_t Balance::most_tiles() const {
  int64_t fewest = 1;
  for (const Index& other : others)
    fewest = checked_mul(fewest, std::max<int64_t>(other.range().min, 1));
  // Narrowing only fills the last wave, so it adds at most `workers - 1` tiles.
  const int64_t last = extent.range().max;
  return std::min(ceil_div(last, ranks * width) + (distribution().workers - 1) / fewest,
                  ceil_div(last, ranks * granule()));
}

int64_t Balance::most_granules() const {
  return std::clamp<int64_t>(ceil_div(extent.range().max, granule()), 1, width / granule());
}

int64_t Balance::least_mma_width() const {
  return std::max<int64_t>(width / granule() - kMostMmaWidths + 1, 1) * granule();
}

Balance balance_of(const Program& program, const LoopSite& loop) {
  return BalanceFinder(program, loop).find();
}

BalancedLaunch::BalancedLaunch(const Balance& balance,
                               const std::function<kir::Expr(const Index&)>& value_of)
    : balance_(&balance) {
  const DType type = type_for(balance);
  const auto at_least_one = [&](const Index& extent) {
    const kir::Expr value = kir::resize(type, value_of(extent));
    return extent.range().min > 0 ? value : value + 1 - kir::min(value, 1);
  };
  extent_ = kir::resize(type, value_of(balance.extent));
  length_ = at_least_one(balance.extent);
  others_ = 1;
  for (const Index& extent : balance.others) others_ = others_ * at_least_one(extent);
}

kir::Expr BalancedLaunch::granules() const {
  const int64_t workers = balance_->distribution().workers;
  const kir::Expr whole = rounded_up_quotient(length_, balance_->ranks * balance_->width);
  const kir::Expr waves = rounded_up_quotient(whole * others_, workers);
  const kir::Expr room = waves * workers / others_;
  return (length_ - 1) / (room * (balance_->ranks * balance_->granule())) + 1;
}

kir::Expr BalancedLaunch::count(const kir::Expr& granules) const {
  return rounded_up_quotient(extent_, granules * (balance_->ranks * balance_->granule()));
}

kir::Expr BalancedLaunch::last_width(const kir::Expr& granules) const {
  return (length_ - 1) % (granules * balance_->granule()) + 1;
}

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
