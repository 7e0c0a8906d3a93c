// A small box of results for each thread, and one kernel for all blocks that have those results:
//
//   for tiles                  on the grid
//     for repeats              unrolled
//       for threads
//         reductions and other values that are read again, in registers
//         the stores, in vectors
//
// It takes any block: elementwise ones, windows such as pooling and depthwise convolution, and
// reductions across memory. rules/gpu/thread_tile.h schedules what happens within a thread.

#include <algorithm>
#include <numeric>
#include <ranges>
#include <span>

#include "analysis/dataflow.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/register_tile.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/rules.h"
#include "rules/gpu/staged_operands.h"
#include "rules/gpu/thread_tile.h"

namespace tilewright {
namespace {

/// The longest side of a box along which threads gain by reuse, and how many such sides it has.
constexpr int64_t kLongestSide = 8;
constexpr size_t kMostSides = 2;
/// The results that keep an SM busy, even in wide vectors.
constexpr int64_t kBusyResults = 4096;
/// Those that give it a warp for each scheduler.
constexpr int64_t kFewResults = 128;
/// Those that one CTA takes in one step.
constexpr int64_t kSlightResults = 512;
constexpr int64_t kFarMore = 1000;
/// A warp's widest access spans so many cache lines.
constexpr int64_t kLinesOfWidest = 4;

class Binder : RegisterTile {
 public:
  using RegisterTile::RegisterTile;

  void run() {
    if (const int64_t lanes = flat_lanes(); lanes > 1) {
      bind_flat(lanes);
      return;
    }
    if (!sides.empty()) choose_sides();
    int64_t boxes = 1;
    for (size_t i = 0; i < sides.size(); ++i) boxes *= ceil_div(length_of(i), sides[i]);
    bind_boxes(choose_cta(boxes));
  }

 private:
  int64_t widest_lanes() const {
    int64_t widest = 1;
    for (const FusedBlock& own : fusion) {
      widest = std::max(widest, widest_vector(program(), *own.site, own.row(sides.size() - 1)));
    }
    return widest;
  }

  void choose_sides() {
    const int64_t divisor = anchor.row(sides.size() - 1).extent.divisor();
    const int64_t widest = std::gcd(widest_lanes(), divisor);
    std::vector<int64_t> lanes;
    // Narrower vectors make more threads, which matters only to a reduction that has few.
    const int64_t scarce = kBusyResults * target().processors;
    const int64_t results_in_all = results_of(*anchor.site);
    int64_t narrowest = reduces_ && results_in_all < scarce ? 1 : (widest + 1) / 2;
    // Overlapping windows gain more from a box's other sides.
    if (reduces_ && !gainful_rows(kMostSides).empty()) narrowest = 1;
    // Once every SM has some warps, each of their loads should fill a cache line.
    if (results_in_all >= kFewResults * target().processors)
      narrowest = std::max(narrowest, widest / kLinesOfWidest);
    for (int64_t n = widest; n >= narrowest; n /= 2) lanes.push_back(n);
    // An odd side has no wide access, but its windows still overlap.
    for (int64_t n = 3; reduces_ && widest < 4 && n <= kLongestSide; n += 2) {
      if (divisor % n == 0) lanes.push_back(n);
    }
    if (is_slight_) {
      sides.back() = widest;
      return;
    }
    int64_t results = sides.back() = sample_if_several(schedule, "vector", lanes);

    for (const size_t row : gainful_rows(kMostSides)) {
      choose_side(row, {2, 1, 4, 7, kLongestSide}, kMostResultsInThread / results);
      results *= sides[row];
    }
  }

  /// How many boxes a thread takes, one after another, and the threads of a CTA.
  std::vector<int64_t> choose_cta(int64_t boxes) {
    std::vector<int64_t> teams{256, 128, 64, kWarpThreads};
    std::erase_if(teams, [&](int64_t n) { return n > kWarpThreads && n >= 2 * boxes; });
    if (is_slight_) return {1, teams.front()};
    const int64_t threads = sample_if_several(schedule, "threads", teams);
    const bool repeats = !reduces_ && boxes > threads * target().processors;
    return {repeats ? schedule.sample_categorical("repeats", {1, 2, 4}) : 1, threads};
  }

  /// Returns the merged loops. Each of `nests` ends in the two that `choose_cta` describes.
  std::vector<LoopRef> bind_cta(const std::vector<std::vector<LoopRef>>& nests) {
    std::vector<LoopRef> loops = merge_into_grid(schedule, nests, 2);
    if (extent_of(schedule, loops.end()[-2]) > 1) schedule.unroll(loops.end()[-2]);
    schedule.bind(loops.back(), Unit::kThread);
    return loops;
  }

  /// For a lone elementwise block whose rows are odd: the vector that its elements make as one
  /// list, if that is wider than a row's. Else 1.
  int64_t flat_lanes() const {
    if (fusion.size() > 1 || reduces_ || sides.size() < 2 || !gainful_rows(kMostSides).empty() ||
        dynamic_iterators(*anchor.site, /*reduces=*/false) != 0 ||
        !program().buffer(anchor.site->target.buffer).strides.empty()) {
      return 1;
    }
    const int64_t lanes = std::gcd(widest_lanes(), results_of(*anchor.site));
    return length_of(sides.size() - 1) % lanes == 0 ? 1 : lanes;
  }

  void bind_flat(int64_t lanes) {
    const BlockRef block = handle_of(schedule, anchor.site->id);
    std::vector<int64_t> factors = choose_cta(results_of(*anchor.site) / lanes);
    factors.push_back(lanes);
    const std::vector<LoopRef> loops = fuse_and_split(schedule, schedule.get_loops(block), factors);
    bind_cta({{loops.begin(), loops.end() - 1}});
    vectorize_aligned(schedule, block, loops.back());
  }

  std::vector<int64_t> box_of(const KernelBlock& own) const {
    std::vector<int64_t> box(site_of(schedule, own.block)->iterators.size(), 1);
    for (size_t row = 0; row < sides.size(); ++row) box[own.rows[row]] = sides[row];
    return box;
  }

  void bind_boxes(const std::vector<int64_t>& cta) {
    const KernelBlocks kernel = keep_in_registers(schedule, fusion);
    const StagedOperands staged(schedule, kernel.inner, sides.empty() ? 1 : sides.back());
    std::vector<ThreadTile> tiles;
    std::vector<std::vector<LoopRef>> nests;
    std::vector<std::vector<LoopRef>> within;
    for (const KernelBlock& store : kernel.stores) {
      tiles.emplace_back(schedule, store.block, box_of(store));
      const auto [boxes, in_box] = split_into_boxes(store);
      within.push_back(in_box);
      nests.push_back(split_into_ctas(boxes, cta, staged.slab()));
    }
    const std::vector<LoopRef> loops = bind_cta(nests);
    const LoopRef threads = loops.back();
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i].arrange(threads, within[i]);
    for (std::span<const KernelBlock> left = kernel.inner; !left.empty();) {
      const size_t count = last_twins(left);
      compute_together(left.last(count), threads);
      left = left.first(left.size() - count);
    }
    staged.attach(loops.end()[-3], cta.back());
  }

  /// With a slab, a CTA's boxes all lie in one, and neighbouring CTAs take the others.
  std::vector<LoopRef> split_into_ctas(std::vector<LoopRef> boxes, const std::vector<int64_t>& cta,
                                       int64_t slab) const {
    if (slab == 0) return fuse_and_split(schedule, boxes, cta);
    const std::vector<LoopRef> lanes = schedule.split(boxes.back(), {kRest, slab / sides.back()});
    boxes.back() = lanes[1];
    schedule.reorder(chain({{lanes[0]}, boxes}));
    std::vector<LoopRef> loops = fuse_and_split(schedule, boxes, cta);
    loops.insert(loops.end() - 2, lanes[0]);
    schedule.reorder(loops);
    return loops;
  }

  /// How many of the last blocks are twins, of which none needs another.
  size_t last_twins(std::span<const KernelBlock> blocks) const {
    size_t count = 1;
    for (; count < blocks.size(); ++count) {
      const BlockSite next = site_of(schedule, blocks[blocks.size() - count - 1].block);
      const auto is_twin = [&](const KernelBlock& own) {
        return are_twins(program(), *next, *site_of(schedule, own.block));
      };
      const auto needs_it = [&](const KernelBlock& own) {
        return reads(*site_of(schedule, own.block), next->target.buffer);
      };
      if (std::ranges::none_of(blocks.last(count), is_twin) ||
          std::ranges::any_of(blocks.last(count), needs_it))
        break;
    }
    return count;
  }

  /// Twins step through their terms together, so that each term is loaded once.
  void compute_together(std::span<const KernelBlock> twins, LoopRef threads) {
    ThreadTile last(schedule, twins.back().block, box_of(twins.back()));
    std::vector<std::vector<LoopRef>> rounds{last.compute_at(threads)};
    for (const KernelBlock& own : twins | std::views::reverse | std::views::drop(1)) {
      rounds.push_back(ThreadTile(last, own.block).compute_at(threads));
    }
    merge_nests(schedule, rounds);
  }

  /// Whether it takes no longer than a launch, beside a block that does far more. Its choices would
  /// only multiply that block's candidates.
  bool is_slight() const {
    const int64_t results = results_of(*anchor.site);
    return !reduces_ && results <= kSlightResults * target().processors &&
           std::ranges::any_of(blocks_of(program()), [&](const BlockSite& other) {
             return results_of(*other) / kFarMore >= ceil_div(results, terms_of(*other));
           });
  }

  bool reduces_ = has_reduction(fusion);
  bool is_slight_ = is_slight();
};

}  // namespace

void auto_bind(Schedule& schedule, BlockRef block) { Binder(schedule, block).run(); }

}  // namespace tilewright
