// The three passes for balanced tiles, whose width each launch chooses (analysis/balancing.h).

#include <algorithm>

#include "analysis/padding.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool uses_tensor_map(const BlockSite& block) {
  return block.tile && block.tile->tensorized &&
         std::ranges::any_of(block.tile->intrinsic->operands, [](const OperandKind& kind) {
           return std::holds_alternative<Mapped>(kind);
         });
}

class Balancer {
 public:
  explicit Balancer(Context& context)
      : context_(context),
        program_(context.program),
        balance_(*context.resources.balance),
        tiles_{.granule = balance_.granule(), .least_mma_width = balance_.least_mma_width()} {}

  void run() {
    const Index count = derive_sizes();
    Loop loop = *balance_.tiles;
    loop.var = Var::below(loop.var.name(), count);
    loop.extent = count;
    std::get<Distributed>(loop.mode).granule = 0;
    place_tiles(Substitution(balance_.tiles->var, loop.var)(balance_.place));
    update(program_, std::move(loop));

    for (const auto& [id, follower] : balance_.followers) {
      update(program_, moved(locate<Block>(program_, id), follower));
      if (follower.narrowed) tiles_.narrowed.push_back(*follower.narrowed);
    }
    context_.resources = resources_of(program_, context_.nest);
    for (const auto& [id, follower] : balance_.followers) {
      check_region(*locate<Block>(program_, id), follower);
    }
    context_.balanced = std::move(tiles_);
  }

 private:
  Index derive(std::string name, Interval range, const kir::Expr& value) {
    if (const std::optional<int64_t> known = value.as_int()) return *known;
    const Var size(std::move(name), range);
    context_.entry.push_back(context_.symbols.derive(size, value));
    return size;
  }

  /// Derives the launch's tile width from the sizes, and returns the count of tiles.
  Index derive_sizes() {
    const BalancedLaunch launch(balance_,
                                [&](const Index& index) { return context_.symbols.value(index); });
    tiles_.granules = derive("granules", {1, balance_.most_granules()}, launch.granules());
    const kir::Expr granules = context_.symbols.value(tiles_.granules);
    tiles_.last_width = derive("last_width", {1, balance_.width}, launch.last_width(granules));
    return derive("tiles", {0, balance_.most_tiles()}, launch.count(granules));
  }

  void place_tiles(const Index& place) {
    const int64_t reach = balance_.extent.range().max + balance_.ranks * balance_.width;
    tiles_.first_granule = Var("first_granule", {0, reach / tiles_.granule});
    const kir::Variable variable = context_.symbols.variable(tiles_.first_granule);
    tiles_.placement = {
        kir::Let{variable, kir::resize(variable->type, context_.symbols.value(place)) *
                               context_.symbols.value(tiles_.granules)}};
  }

  Block moved(const BlockSite& site, const Follower& follower) const {
    const int64_t extent = tiles_.origin().range().max + balance_.width;
    Block block = with_larger_extents(program_, *site, {{follower.position, extent}});
    Iterator& iterator = block.iterators[follower.position];
    iterator.binding = tiles_.origin() + follower.offset;
    // With a single tile, only the iterator's old extent kept the block inside it.
    block.guard.require_less(iterator.var, tiles_.origin() + balance_.width);
    // A TMA copy cannot be guarded by element. Its loads may read past the launch's width, and
    // clip_tma_stores clips its stores.
    Guard is_own;
    if (!uses_tensor_map(site)) is_own.require_less(iterator.var, tiles_.origin() + tiles_.width());

    const auto is_global = [&](const Access& access) {
      return program_.buffer(access.buffer).scope == Scope::kGlobal;
    };
    if (is_global(block.target)) {
      block.guard.require_less(iterator.var, balance_.extent).require_all(is_own);
      return block;
    }
    // Loads stop at the width too: an input may alias an output, which the next tile writes.
    block.value = replace_loads(block.value, [&](const Expr& load) {
      if (!is_global(*load.as<Access>()) || !mentions(load, iterator.var)) return load;
      return Expr::where(is_own, load, Expr::constant(Scalar::of(load.type(), 0)));
    });
    return block;
  }

  /// The last tiles run on past the padded axis, so a local buffer must not be cut to that.
  void check_region(const Block& block, const Follower& follower) const {
    const Allocation* allocation = context_.allocation(block.target.buffer);
    const std::vector<Index>& indices = block.target.indices;
    for (size_t axis = 0; allocation != nullptr && axis < indices.size(); ++axis) {
      if (indices[axis] == block.iterators[follower.position].var &&
          !allocation->region[axis].min.mentions(tiles_.first_granule)) {
        refuse("{} does not move with its balanced tile",
               program_.buffer(block.target.buffer).name);
      }
    }
  }

  Context& context_;
  Program& program_;
  Balance balance_;
  BalancedTiles tiles_;
};

/// The loop over the columns of a node's instruction, if those follow the tile's width.
std::optional<Var> columns_of(const BalancedTiles& tiles, const Node& node) {
  const auto* issue = node.as<Issue>();
  if (issue == nullptr || !issue->intrinsic->narrowed) return std::nullopt;
  for (const TileOperand& operand : issue->operands) {
    const auto loop = std::ranges::find_if(tiles.narrowed, operand.is_coordinate());
    if (loop != tiles.narrowed.end()) return *loop;
  }
  return std::nullopt;
}

/// Whether the instructions that serve `width` columns serve `more` too.
bool serves_both(const BalancedTiles& tiles, const Node& loop, int64_t width, int64_t more) {
  return !any_node(loop, [&](const Node& node) {
    if (!columns_of(tiles, node)) return false;
    const Intrinsic& whole = *node.as<Issue>()->intrinsic;
    return whole.narrowed(width) != whole.narrowed(more);
  });
}

Nodes narrowed_to(const BalancedTiles& tiles, Nodes nodes, int64_t width) {
  rewrite_nodes(nodes, [&](Node node) -> Nodes {
    const std::optional<Var> all = columns_of(tiles, node);
    if (!all) return {std::move(node)};
    Issue& issue = *node.as<Issue>();
    issue.intrinsic = issue.intrinsic->narrowed(width);
    const Var first = Var::below(all->name(), issue.intrinsic->meaning.buffers[0]->shape.back());
    for (TileOperand& operand : issue.operands)
      std::ranges::replace(operand.coordinates, *all, first);
    Nodes narrow{std::move(node)};
    substitute(narrow, {*all, first});
    return narrow;
  });
  return nodes;
}

/// A copy of the whole pipelined loop for each width of its MMAs. With a branch inside the loop,
/// ptxas would wait for each group of MMAs before it starts the next.
Nodes versions_of(const BalancedTiles& tiles, const Node& loop) {
  const Interval widths = tiles.width().range();
  Nodes versions;
  int64_t least = widths.min;
  const int64_t last = std::max(widths.max, tiles.least_mma_width);
  for (int64_t width = std::max(least, tiles.least_mma_width); width <= last;
       width += tiles.granule) {
    if (width < last && serves_both(tiles, loop, width, width + tiles.granule)) continue;
    const Guard is_chosen = Guard().require(tiles.width() - least).require(width - tiles.width());
    append(versions, when(is_chosen, narrowed_to(tiles, {loop}, width)));
    least = width + tiles.granule;
  }
  return versions;
}

/// A branch for a box within the width and one for a box across it.
Nodes clip_store(const BalancedTiles& tiles, const Node& store) {
  const TileOperand& result = store.as<Issue>()->operands.front();
  const std::vector<Index>& indices = result.access.indices;
  const auto index = std::ranges::find_if(
      indices, [&](const Index& each) { return each.mentions(tiles.first_granule); });
  ensure(index != indices.end(), "every result moves with its tile");
  const auto [offset, along] = separate(*index - tiles.origin(), result.is_coordinate());
  const int64_t box = along.range().count();
  const bool is_ever_across = tiles.granule % box != 0;
  if (offset.mentions(tiles.first_granule) || offset.divisor() % box != 0 ||
      (is_ever_across && !result.counts_rows(along))) {
    refuse("a tensor map can end a balanced tile's store only between boxes, or their rows");
  }

  Nodes branches = when(Guard().require(tiles.width() - offset - box), {store});
  if (is_ever_across) {
    Node last = store;
    last.as<Issue>()->operands.front().cut = {static_cast<size_t>(index - indices.begin()),
                                              (tiles.width() - 1) % box + 1};
    append(
        branches,
        when(Guard().require_less(offset, tiles.width()).require_less(tiles.width(), offset + box),
             {std::move(last)}));
  }
  return branches;
}

}  // namespace

// Takes the loop IR of a nest with a balanced loop, and makes that an ordinary distributed loop.
// Its tiles keep their full-width loops and buffers, but start only the launch's width apart, so
// they overlap. Guards keep each tile's plain accesses of global memory within that width. Refuses
// a local buffer whose region does not move with the tile.
//
//   for i0 < (M + 63) / 64  distributed(workers 4, band 1, balanced by 8)
//     A_shared[64 * i0 + i, ...] = A[64 * i0 + i, ...]
//  becomes
//   i32 granules = (M - 1) / (((M + 63) / 64 + 3) / 4 * 4 * 8) + 1;
//   for i0 < tiles  distributed(workers 4, band 1)
//     i32 first_granule = i0 * granules;
//     A_shared[8 * first_granule + i, ...] = A[8 * first_granule + i, ...]
void balance_tiles(Context& context) {
  if (context.resources.balance) Balancer(context).run();
}

// An MMA's width is part of its instruction, and a balanced tile's is known only at the launch. So
// this pass takes each pipelined loop, and leaves one version of it for each width. It refuses
// nothing.
//
//   for k0 < 4  pipeline(...)             if 8 * granules < 9
//     wgmma<f16, 64>(Sum[0], ...)   =>      for k0 < 4  pipeline(...)
//                                             wgmma<f16, 8>(Sum[0], ...)
//                                         if 15 < 8 * granules and 8 * granules < 17
//                                           ...
void narrow_mmas(Context& context) {
  if (!context.balanced) return;
  for (Role& role : context.roles) {
    replace_nodes(role.body, has_mode<Pipelined>,
                  [&](const Node& loop) { return versions_of(*context.balanced, loop); });
  }
}

// TMA clips a store at the end of its tensor, but not at the end of a balanced tile. So this pass
// takes each TMA store, and sends the box that crosses the tile's end through a second tensor map,
// whose box is shorter. Refuses a tile that would end inside a row of a box.
//
//   tma_store<f16, 64, 64>(C[8 * first_granule + i, j], ...)
//  becomes
//   if 63 < 8 * granules
//     tma_store<f16, 64, 64>(C[8 * first_granule + i, j], ...)
//   if 8 * granules < 64
//     tma_store<f16, 64, 64>(C[8 * first_granule + i, j] with axis 0 cut to 8 * granules, ...)
void clip_tma_stores(Context& context) {
  if (!context.balanced) return;
  const auto is_tma_store = [](const Node& node) {
    return node.as<Issue>() != nullptr && node.as<Issue>()->operands.front().view;
  };
  for (Role& role : context.roles) {
    replace_nodes(role.body, is_tma_store,
                  [&](const Node& store) { return clip_store(*context.balanced, store); });
  }
}

}  // namespace tilewright::lowering
