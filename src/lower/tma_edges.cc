#include "lower/tma_edges.h"

#include <algorithm>
#include <ranges>

namespace tilewright::lowering {
namespace {

/// One case of a TMA load: under `guard`, its box has this index and extent along the `loose_axis`.
struct Box {
  Guard guard;
  Index index;
  Index extent;
};

bool is_impossible(const Box& box) {
  return std::ranges::any_of(box.guard.conditions(),
                             [](const Index& condition) { return condition.range().max < 0; });
}

/// The cases of a TMA load. Exactly one holds at run time. There are none if the load needs no
/// change.
class Edge {
 public:
  Edge(const Context& context, const TileOperand& source) {
    if (!source.loose_axis) return;
    const auto [corner, along] =
        separate(source.access.indices[*source.loose_axis], source.is_coordinate());
    along_ = along;
    is_cut_ = source.counts_rows(along);
    const Index& end = source.view->extents[*source.loose_axis];
    if (context.balanced && corner.mentions(context.balanced->first_granule)) {
      add_within_tile(*context.balanced, corner, end);
    } else {
      add_within_tensor(corner, end);
    }
    std::erase_if(boxes_, is_impossible);
  }

  const std::vector<Box>& boxes() const { return boxes_; }
  /// The extent of the instruction's own box.
  int64_t whole() const { return along_.range().count(); }

 private:
  /// The extent of the last box, when boxes are laid end to end along `length`.
  Index last_extent(const Index& length) const {
    return is_cut_ ? (length + whole() - 1) % whole() + 1 : whole();
  }

  void add_within_tensor(const Index& corner, const Index& end) {
    const Index room = end - corner - (is_cut_ ? whole() : 1);
    if (corner.divisor() % whole() != 0 || room.range().min >= 0) return;
    boxes_.push_back({Guard().require(room), corner + along_, whole()});
    boxes_.push_back({Guard().require_less(room, 0),
                      (ceil_div(end, whole()) - 1) * whole() + along_, last_extent(end)});
  }

  /// A balanced tile ends at the launch's width, and the last tile ends with the tensor. A box that
  /// lies wholly beyond that end loads as little as it can: one row.
  void add_within_tile(const BalancedTiles& tiles, const Index& corner, const Index& end) {
    const Index offset = corner - tiles.origin();
    if (offset.mentions(tiles.first_granule) || offset.constant() != 0 ||
        offset.divisor() % whole() != 0) {
      return;
    }
    const auto add = [&](const Guard& tile, const Index& origin, const Index& width) {
      const Index left = width - offset;
      const Index index = origin + offset + along_;
      boxes_.push_back({Guard(tile).require_less(whole(), left), index, whole()});
      boxes_.push_back({Guard(tile).require_within(left - 1, whole()), index, last_extent(width)});
      boxes_.push_back({Guard(tile).require_less(left, 1), origin + along_, is_cut_ ? 1 : whole()});
    };
    const Index after = end - tiles.origin() - tiles.width();
    add(Guard().require(after), tiles.origin(), tiles.width());
    add(Guard().require_less(after, 0), end - tiles.last_width, tiles.last_width);
  }

  Index along_;
  bool is_cut_ = false;
  std::vector<Box> boxes_;
};

}  // namespace

// A box that is wholly outside the tensor is still loaded. If it were a CTA's share of a multicast
// and were skipped, the other CTAs could run a whole round of the stages ahead of that CTA.
Nodes keep_within_tensor(const Context& context, const Node& copy) {
  const Edge edge(context, copy.as<Issue>()->operands.back());
  if (edge.boxes().empty()) return {copy};
  Nodes branches;
  for (const Box& box : std::views::reverse(edge.boxes())) {
    Node own = copy;
    TileOperand& source = own.as<Issue>()->operands.back();
    source.access.indices[*source.loose_axis] = box.index;
    source.cut = {*source.loose_axis, box.extent};
    append(branches, when(box.guard, {std::move(own)}));
  }
  return branches;
}

kir::Expr bytes_within_tensor(Context& context, const Issue& copy, const Substitution& fixed) {
  const Buffer& result = *copy.intrinsic->meaning.buffers.front();
  int64_t bytes = byte_size(result.type);
  for (const Index& extent : result.shape) bytes *= *extent.as_constant();
  const Edge edge(context, copy.operands.back());
  const auto is_whole = [&](const Box& box) { return box.extent == edge.whole(); };
  if (std::ranges::all_of(edge.boxes(), is_whole)) return bytes;

  kir::Expr chosen;
  for (Box box : std::views::reverse(edge.boxes())) {
    box.guard = box.guard.substituted(fixed);
    if (is_impossible(box)) continue;
    const kir::Expr own =
        kir::resize(DType::kI32, context.symbols.value(box.extent * (bytes / edge.whole())));
    chosen = chosen ? kir::select(context.symbols.condition(box.guard), own, chosen) : own;
  }
  return chosen;
}

}  // namespace tilewright::lowering
