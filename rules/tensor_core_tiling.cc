// Multi-level tiling for tensor cores whose operands are in shared memory:
//
//   for tiles of rows and columns   dealt to persistent clusters
//     for rank                      on the cluster
//       for slots of terms          pipelined: a producer fills both operands
//         for warpgroup, terms, repeats: the instruction
//       the epilogue

#include <algorithm>
#include <array>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/resources.h"
#include "rules/epilogue.h"
#include "rules/rule_list.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kDeepestRing = 12;

/// The position of the longest iterator of a class, which the instruction gets.
std::optional<size_t> longest_of(const Block& block, IteratorClass wanted) {
  const std::vector<IteratorClass> classes = classify(block, *factors_of(block));
  std::optional<size_t> longest;
  const auto length = [&](size_t i) { return block.iterators[i].extent.range().max; };
  for (size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] == wanted && (!longest || length(i) >= length(*longest))) longest = i;
  }
  return longest;
}

/// One factor, on its way to the instruction.
struct Factor {
  /// The block that copies it to shared memory.
  BlockRef fill{};
  /// The position of its spatial iterator in the product, and in the fill; and of the terms' there.
  size_t in_product = 0;
  size_t in_fill = 0;
  size_t terms_in_fill = 0;
  bool is_transposed = false;
  /// The spatial extent of its tile, and the CTAs of a cluster that lie along it.
  int64_t extent = 0;
  int64_t ranks = 1;
  std::optional<LoopRef> rank;

  TileShape shape(int64_t terms) const {
    if (is_transposed) return {terms_in_fill, in_fill, terms, extent};
    return {in_fill, terms_in_fill, extent, terms};
  }
};

class Tiler {
 public:
  Tiler(Schedule& schedule, BlockRef product, const IntrinsicGroup& group)
      : schedule_(schedule),
        target_(schedule.state().target),
        product_(product),
        original_(*site_of(schedule, product)),
        group_(group),
        terms_(*longest_of(original_, IteratorClass::kReduced)),
        rows_(cache_factor(0, IteratorClass::kFirst)),
        columns_(cache_factor(1, IteratorClass::kSecond)) {}

  void run() {
    if (schedule_.sample_branch("rows", {"first", "second"}) == 1) std::swap(rows_, columns_);
    tile_ = choose_tile(schedule_, group_,
                        {length_of(rows_.in_product), length_of(columns_.in_product),
                         length_of(terms_), columns_.is_transposed});
    rows_.extent = tile_.rows();
    columns_.extent = tile_.width;
    choose_cluster();

    Epilogue epilogue(schedule_, product_, rows_.in_product, columns_.in_product, tile_);
    pad();
    tile_loops();
    attach_fill(rows_, columns_.rank);
    attach_fill(columns_, rows_.rank);
    const int64_t budget = shared_budget(target_, tile_.resident);
    epilogue.attach(per_cta_, budget - 2 * slot_bytes());
    pipeline(budget);
    distribute();
    if (schedule_.sample_branch("launch", {"dependent", "plain"}) == 0) {
      schedule_.dependent_launch();
    }
  }

 private:
  int64_t length_of(size_t iterator) const {
    return original_.iterators[iterator].extent.range().max;
  }

  Factor cache_factor(int64_t which, IteratorClass spatial) {
    const Expr value = factors_of(original_)->at(which);
    const auto in_fill = [&](size_t position) -> size_t {
      return std::count_if(original_.iterators.begin(),
                           original_.iterators.begin() + static_cast<ptrdiff_t>(position),
                           [&](const Iterator& iterator) { return mentions(value, iterator.var); });
    };
    Factor factor{schedule_.reindex(product_, which, Scope::kShared),
                  *longest_of(original_, spatial)};
    factor.in_fill = in_fill(factor.in_product);
    factor.terms_in_fill = in_fill(terms_);
    const BlockSite fill = site_of(schedule_, factor.fill);
    const std::vector<Access> loads = loads_of(*fill);
    factor.is_transposed =
        !loads.empty() &&
        is_contiguous_along(program_of(schedule_), loads[0], fill->iterators[factor.in_fill].var,
                            fill->iterators[factor.terms_in_fill].var);
    return factor;
  }

  bool is_mapped(const Factor& factor) const {
    return can_map(program_of(schedule_), *site_of(schedule_, factor.fill),
                   factor.shape(tile_.terms));
  }

  /// CTAs along one factor need the same tile of the other, so each loads half of it for both.
  void choose_cluster() {
    std::vector<std::string> names;
    std::vector<Factor*> along;
    const auto offer = [&](std::string name, Factor& factor, const Factor& shared) {
      const bool is_even = shared.shape(tile_.terms).rows % 16 == 0;
      if (length_of(factor.in_product) <= factor.extent || !is_even || !is_mapped(shared)) return;
      names.push_back(std::move(name));
      along.push_back(&factor);
    };
    if (target_.max_cluster > 1) {
      offer("2x1", rows_, columns_);
      offer("1x2", columns_, rows_);
    }
    names.emplace_back("1x1");
    const size_t chosen = schedule_.sample_branch("cluster", names);
    if (chosen < along.size()) along[chosen]->ranks = 2;
  }

  /// All CTAs of a cluster run the same steps, even one that has no real row.
  void pad() {
    std::vector<int64_t> multiples(original_.iterators.size(), 1);
    for (const Factor* factor : {&rows_, &columns_}) {
      multiples[factor->in_product] = factor->ranks * factor->extent;
    }
    multiples[terms_] = tile_.terms;
    schedule_.pad(product_, multiples);
  }

  /// Splits off the tiles and the ranks, and returns the loops that `factors` make of the rest.
  std::vector<LoopRef> split_factor(Factor& factor, LoopRef loop, std::vector<int64_t> factors) {
    const auto inner = std::ssize(factors);
    if (factor.ranks > 1) factors.insert(factors.begin(), factor.ranks);
    factors.insert(factors.begin(), kRest);
    const std::vector<LoopRef> parts = schedule_.split(loop, factors);
    tiles_.push_back(parts[0]);
    if (factor.ranks > 1) factor.rank = parts[1];
    return {parts.end() - inner, parts.end()};
  }

  void tile_loops() {
    const std::vector<LoopRef> loops = schedule_.get_loops(product_);
    std::vector<LoopRef> slots;
    for (size_t i = 0; i < loops.size(); ++i) {
      if (i == rows_.in_product || i == columns_.in_product || i == terms_) continue;
      (original_.iterators[i].reduces ? slots : tiles_).push_back(loops[i]);
    }
    const std::vector<LoopRef> i = split_factor(rows_, loops[rows_.in_product],
                                                {tile_.warpgroups, tile_.repeats, tile_.unit_rows});
    const std::vector<LoopRef> j =
        split_factor(columns_, loops[columns_.in_product], {tile_.width});
    const std::vector<LoopRef> k =
        schedule_.split(loops[terms_], {kRest, tile_.terms / tile_.unit_terms, tile_.unit_terms});
    slots.push_back(k[0]);

    std::vector<LoopRef> order = tiles_;
    for (const std::optional<LoopRef>& rank : {rows_.rank, columns_.rank}) {
      if (rank) schedule_.bind(order.emplace_back(*rank), Unit::kCluster);
    }
    per_cta_ = order.back();
    order.insert(order.end(), slots.begin(), slots.end());
    order.insert(order.end(), {i[0], k[1], i[1], i[2], j[0], k[2]});
    schedule_.reorder(order);

    // Only the outermost of fused loops may be dynamic. Otherwise the ring takes the innermost.
    const auto is_fixed = [](const Iterator& it) { return !it.reduces || it.extent.as_constant(); };
    const bool fuses = slots.size() > 1 && std::ranges::all_of(original_.iterators, is_fixed);
    per_slot_ = fuses ? schedule_.fuse(slots) : slots.back();
    schedule_.bind(i[0], Unit::kWarpgroup);
    schedule_.unroll(k[1]);
    schedule_.annotate(schedule_.blockize(i[2]), group_.compute(tile_.width));
  }

  void attach_fill(const Factor& factor, std::optional<LoopRef> sharers) {
    const bool mapped = is_mapped(factor);
    schedule_.compute_at(factor.fill, per_slot_);
    Transfer transfer(schedule_, factor.fill, factor.shape(tile_.terms));
    if (mapped) {
      transfer.by_tensor_map(sharers);
    } else {
      transfer.by_threads(kWarpgroupThreads);
    }
  }

  int64_t slot_bytes() const {
    return (rows_.extent + columns_.extent) * tile_.terms * byte_size(group_.a) +
           kBarrierBytesPerSlot;
  }

  /// The ring gets what the epilogue has left of shared memory, or a little less.
  void pipeline(int64_t budget) {
    const Program& program = program_of(schedule_);
    int64_t slot = kBarrierBytesPerSlot;
    for (const Allocation& allocation :
         allocations_of(program, site_of(schedule_, product_).nest)) {
      const Buffer& buffer = program.buffer(allocation.buffer);
      if (buffer.scope != Scope::kShared) continue;
      const int64_t bytes = footprint_of(buffer, allocation).bytes();
      if (allocation.loops.back()->id == schedule_.state().node(per_slot_)) {
        slot += bytes;
      } else {
        budget -= bytes;
      }
    }
    const int64_t deepest = std::min(budget / slot, kDeepestRing);
    std::vector<int64_t> depths{deepest, deepest - 1, deepest / 2};
    depths.erase(std::ranges::unique(depths).begin(), depths.end());
    const int64_t depth =
        sample_fitting(schedule_, "depth", depths, [](int64_t n) { return n > 1; });
    const int64_t lag = schedule_.sample_categorical("lag", {1, 0});
    schedule_.pipeline(per_slot_, {rows_.fill, columns_.fill}, depth, lag, Unit::kWarpgroup);
  }

  void distribute() {
    int64_t tiles = 1;
    for (const LoopRef loop : tiles_) tiles = checked_mul(tiles, extent_of(schedule_, loop));
    const int64_t all = target_.processors * tile_.resident / (rows_.ranks * columns_.ranks);
    // The fewest workers that need no more waves leave the others' power and cache to them.
    const int64_t fewest = ceil_div(tiles, ceil_div(tiles, all));
    const bool differ = tiles > all && fewest < all;
    const bool is_sparing = differ && schedule_.sample_branch("workers", {"all", "fewest"}) == 1;

    const int64_t rows = extent_of(schedule_, tiles_.end()[-2]);
    const int64_t band = sample_fitting(schedule_, "band", {8, 16, 4, 2, 1}, [&](int64_t n) {
      return n == 1 || (tiles > all && n < 2 * rows);
    });
    schedule_.distribute(tiles_, is_sparing ? fewest : all, band);
  }

  Schedule& schedule_;
  const Target& target_;
  BlockRef product_;
  /// The product as it was before any step.
  Block original_;
  const IntrinsicGroup& group_;
  size_t terms_;
  /// The factors that give the instruction its rows, and its columns.
  Factor rows_;
  Factor columns_;
  TileChoice tile_;

  std::vector<LoopRef> tiles_;
  LoopRef per_cta_{};
  LoopRef per_slot_{};
};

}  // namespace

std::optional<std::string> why_not_tiled(const Block& block, const IntrinsicGroup& group) {
  const auto factors = factors_of(block);
  if (!factors) return "it is no sum of products";
  if ((*factors)[0].type() != group.a || (*factors)[1].type() != group.b) {
    return fmt::format("{} for {} does not multiply {} by {}", group.family, to_string(group.a),
                       to_string((*factors)[0].type()), to_string((*factors)[1].type()));
  }
  if (!group.transposes) return "the rule tiles only 16-bit factors";
  for (const auto needed :
       {IteratorClass::kFirst, IteratorClass::kSecond, IteratorClass::kReduced}) {
    if (!longest_of(block, needed)) return "its iterators give no rows, columns and terms";
  }
  const auto is_empty = [](const Iterator& iterator) { return iterator.extent == 0; };
  if (std::ranges::any_of(block.iterators, is_empty)) return "it is empty";
  return std::nullopt;
}

Rule tensor_core_tiling(std::vector<IntrinsicGroup> groups) {
  return [groups = std::move(groups)](Schedule& schedule, BlockRef block) {
    std::vector<const IntrinsicGroup*> matching;
    std::vector<std::string> names;
    for (const IntrinsicGroup& group : groups) {
      if (why_not_tiled(*site_of(schedule, block), group)) continue;
      matching.push_back(&group);
      names.push_back(group.family);
    }
    if (matching.empty()) return;
    Tiler(schedule, block, *matching[schedule.sample_branch("group", names)]).run();
  };
}

}  // namespace tilewright
