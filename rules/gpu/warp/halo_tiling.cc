// The tiling for mma.sync of a product whose one factor slides a window over an image. A CTA takes
// a box of pixels, and fetches it once for all taps, with its halo:
//
//   for n, y, x, o, r, s, c:              for n, boxes, tiles of o     on the grid
//     S[n, y, x, o] +=               ->     for stages of c            pipelined
//       X[n, c, y + r, x + s] *               all threads fetch the box with c last, and all of W
//       W[o, c, r, s]                         for warp, r, s, steps of c
//                                               load both fragments    each row has its own address
//                                               the instructions
//                                           the epilogue
//
// So the image may have any layout and any pitch. It refuses an image that is more than a padded
// load, a window of one tap, and channels or pixels of dynamic extent.

#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>
#include <utility>

#include "analysis/contraction.h"
#include "analysis/tile_match.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/group_sums.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright::warp {
namespace {

/// The taps that are unrolled together.
constexpr int64_t kMostUnrolledTaps = 9;
/// The vectors that a fetching thread has in flight, each of which may take 8 loads.
constexpr int64_t kBoxVectorsInFlight = 4;

/// The positions of a product's iterators.
struct SlidingWindow {
  /// The factor that is the image, and its axis that K indexes.
  size_t image = 0;
  size_t channel_axis = 0;
  /// The one or two along which a box lies, in the image's order.
  std::vector<size_t> pixels;
  size_t n = 0;
  size_t k = 0;
};

std::vector<size_t> positions_in(const Block& block, const std::function<bool(size_t)>& wanted) {
  std::vector<size_t> positions(block.iterators.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::erase_if(positions, std::not_fn(wanted));
  return positions;
}

std::optional<SlidingWindow> window_over(const Program& program, const Block& product,
                                         size_t image) {
  const std::array<Expr, 2> factors = *factors_of(product);
  const std::optional<ZeroPaddedLoad> load = as_zero_padded_load(factors.at(image));
  if (!load) return std::nullopt;
  const std::vector<IteratorClass> classes = classify(product, factors);
  const IteratorClass own = image == 0 ? IteratorClass::kFirst : IteratorClass::kSecond;
  const IteratorClass other = image == 0 ? IteratorClass::kSecond : IteratorClass::kFirst;
  const std::vector<size_t> n =
      positions_in(product, [&](size_t i) { return classes[i] == other; });
  if (n.size() != 1) return std::nullopt;

  const std::vector<Index>& indices = load->access.indices;
  SlidingWindow window{.image = image, .n = n[0], .k = best_k(product)};
  window.channel_axis =
      std::ranges::find(indices, Index(product.iterators[window.k].var)) - indices.begin();
  Guard bounds;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Index& extent = program.buffer(load->access.buffer).shape[axis];
    const auto is_in_index = [&](size_t i) {
      return indices[axis].mentions(product.iterators[i].var);
    };
    const std::vector<size_t> pixels =
        positions_in(product, [&](size_t i) { return classes[i] == own && is_in_index(i); });
    if (pixels.size() > 1) return std::nullopt;
    if (!extent.as_constant()) continue;
    bounds.require_within(indices[axis], extent);
    if (!pixels.empty() && axis != 0) window.pixels.push_back(pixels[0]);
  }
  if (window.pixels.size() > 2) window.pixels.erase(window.pixels.begin(), window.pixels.end() - 2);
  const auto is_fixed_at = [&](size_t i) {
    return product.iterators[i].extent.as_constant().has_value();
  };
  const bool is_taken =
      !window.pixels.empty() && window.channel_axis < indices.size() &&
      bounds.implies(load->guard) && dynamic_iterators(product, /*reduces=*/true) == 0 &&
      std::ranges::is_sorted(window.pixels) && std::ranges::all_of(window.pixels, is_fixed_at) &&
      has_windows(factors.at(image)) && !has_windows(factors.at(1 - image));
  return is_taken ? std::optional(window) : std::nullopt;
}

std::optional<SlidingWindow> sliding_window(const Program& program, const Block& product) {
  const std::optional<SlidingWindow> first = window_over(program, product, 0);
  return first ? first : window_over(program, product, 1);
}

/// Of those for the product's types, the one with the longest instruction that K more than half
/// fills; or else the shortest. Null if there is none.
const MmaTraits* group_for_window(const std::vector<MmaTraits>& groups, const Program& program,
                                  const Block& product, const SlidingWindow& window) {
  const std::array<Expr, 2> factors = *factors_of(product);
  const MmaTraits* found = nullptr;
  for (const MmaTraits& group : groups) {
    if (group.type_of(1) != factors.at(window.image).type() ||
        group.type_of(2) != factors.at(1 - window.image).type() ||
        factors[0].type() != factors[1].type() || why_not_computed(group, program, product)) {
      continue;
    }
    found = &group;
    if (group.instruction_k < 2 * product.iterators[window.k].extent.range().max) break;
  }
  return found;
}

/// Makes one axis of a strip of the image that is one box wide. That is N if the results lie along
/// it in memory, since a thread's sums are neighbours along N; and else M.
MatmulForm to_strips(Schedule& schedule, BlockRef product, SlidingWindow window) {
  const size_t x = window.pixels.back();
  const int64_t length = site_of(schedule, product)->iterators[x].extent.range().max;
  std::vector<int64_t> widths{32, 64, 16, 128, 8};
  const auto padded = [&](int64_t width) { return round_up(length, width); };
  std::ranges::stable_sort(widths, {}, [&](int64_t width) { return 8 * padded(width) / length; });
  widths.resize(3);
  std::vector<int64_t> fused{static_cast<int64_t>(x)};
  if (window.pixels.size() > 1) {
    split_with_epilogue(schedule, product, x, schedule.sample_categorical("box_width", widths));
    fused = {static_cast<int64_t>(window.pixels.front()), static_cast<int64_t>(x) + 1};
    fuse_with_epilogue(schedule, product, fused);
    // One iterator has come after x, and one has gone before it.
    for (size_t* position : {&window.n, &window.k}) {
      if (window.pixels.front() < *position && *position < x) --*position;
    }
  }
  const DType type = factors_of(*site_of(schedule, product))->at(0).type();
  const auto image = static_cast<int64_t>(window.image);
  MatmulForm form{.schedule = schedule,
                  .products = {product},
                  .axes = {x, window.n},
                  .k = window.k,
                  .factors = {image, 1 - image},
                  .types = {type, type}};
  const std::optional<BlockSite> consumer = sole_consumer(program_of(schedule), *form.site());
  const TiledBlock writer =
      consumer ? tiled_reader(schedule, handle_of(schedule, (*consumer)->id), form.product())
               : form.product();
  if (stored_along(schedule, writer) == kM) swap_operands(form);
  return form;
}

class HaloTiler {
 public:
  HaloTiler(Schedule& schedule, BlockRef product, const SlidingWindow& window,
            const MmaTraits& group, const TileStructure& structure)
      : schedule_(schedule),
        channel_axis_(window.channel_axis),
        s_{to_strips(schedule, product, window), group, structure},
        image_(std::cmp_equal(s_.factors[kM], window.image) ? kM : kN) {}

  void run() {
    prepare_copies();
    split_loops(s_);
    move_window_into_stage();
    for (const LoopRef loop : s_.tile_loops) schedule_.bind(loop, Unit::kGrid);
    bind_instructions(s_);
    for (const size_t axis : {kM, kN}) attach_fragment(s_, axis);
    attach_epilogue(s_);
    pipeline_boxes();
  }

 private:
  int64_t element_bytes() const { return byte_size(s_.types[kM]); }
  int64_t vector() const { return kWidestAccessBytes / element_bytes(); }

  /// A stage has all taps of the filter. The box is taken for twice its pixels, which few halos
  /// exceed.
  void choose_channels() {
    const ProblemShape problem = problem_shape(s_);
    const int64_t step = s_.group.instruction_k;
    const int64_t rows = (2 * s_.tile.extent(image_)) + (problem.window * s_.tile.extent(filter_));
    s_.tile.k = sample_fitting(schedule_, "terms", {step, 2 * step, 4 * step}, [&](int64_t k) {
      const int64_t stage = rows * (k + vector()) * element_bytes();
      return k == step || (k < 2 * problem.k && 2 * stage <= s_.target().shared_bytes_per_cta);
    });
  }

  /// Every CTA fetches the filter, so that had better be done in vectors.
  void offer_repacked_filter() {
    const BlockSite product = s_.site();
    const Expr filter = operand_value(s_, s_.products, filter_);
    Block copy = *product;
    copy.value = filter;
    const auto is_dynamic = [&](const Iterator& iterator) {
      return mentions(filter, iterator.var) && !iterator.extent.as_constant();
    };
    if (product->iterators[s_.k].extent.divisor() % vector() != 0 ||
        longest_vector(program_of(schedule_), copy, s_.k) == vector() ||
        std::ranges::any_of(product->iterators, is_dynamic) ||
        schedule_.sample_branch("repack_filter", {"yes", "no"}) != 0) {
      return;
    }
    const OperandCopy packed = copy_operand(s_, s_.products, filter_, Scope::kGlobal);
    const size_t rank = site_of(schedule_, packed.block)->iterators.size();
    permute_iterators(schedule_, packed.block,
                      order_ending_in(rank, {packed.axes[0], packed.axes[1]}));
  }

  /// The image is cached after the padding, so that its border holds all the zeros.
  void prepare_copies() {
    s_.read_scope = Scope::kShared;
    s_.write_scope = sample_if_several(schedule_, "writes", s_.group.write_scopes);
    offer_repacked_filter();
    s_.fetches[filter_] = copy_operand(s_, s_.products, filter_, Scope::kShared);
    choose_warp_tile(s_);
    choose_channels();
    add_epilogue(s_);
    pad_to_tiles(s_, {s_.tile.extent(kM), s_.tile.extent(kN)}, s_.tile.k);
    // Each factor is one load.
    box_ = schedule_.cache_read(s_.products[0], s_.factors[image_], Scope::kShared);
    s_.fetches[image_] = copy_operand(s_, s_.products, image_, Scope::kRegister);
    s_.fragments[image_] = s_.fetches[image_].block;
    add_fragment(s_, filter_);
  }

  void move_window_into_stage() {
    const LoopRef channels = s_.stage_loops.back();
    s_.stage_loops.pop_back();
    const std::vector<LoopRef> window = std::exchange(s_.stage_loops, {channels});
    s_.inner_loops.insert(s_.inner_loops.begin() + 2, window.begin(), window.end());
    schedule_.reorder(chain({s_.stage_loops, s_.inner_loops}));
    int64_t taps = 1;
    for (const LoopRef loop : std::views::reverse(window)) {
      taps *= extent_of(schedule_, loop);
      if (taps <= kMostUnrolledTaps) schedule_.unroll(loop);
    }
  }

  void attach_box(const OperandCopy& copy) {
    schedule_.compute_at(copy.block, s_.mainloop);
    const size_t rank = site_of(schedule_, copy.block)->iterators.size();
    const std::vector<int64_t> order = order_ending_in(rank, {copy.axes[0], copy.axes[1]});
    if (!std::ranges::is_sorted(order)) schedule_.transform_layout(copy.block, kResult, order, 0);
    // Rows that are an odd number of vectors apart lie in different banks.
    if (s_.tile.k > vector()) schedule_.storage_align(copy.block, kResult, vector());
  }

  /// A thread moves a vector of K. Its neighbours take the next ones, unless the operand lies
  /// across K; they then take the next rows, so that each of a vector's loads is coalesced.
  void spread_box(size_t axis, bool is_asynchronous) {
    const OperandCopy& copy = s_.fetches[axis];
    const int64_t longest =
        longest_vector(program_of(schedule_), *site_of(schedule_, copy.block), copy.axes[1]);
    const std::vector<LoopRef> loops = own_loops(schedule_, copy.block);
    std::vector<LoopRef> rows =
        map_to_vector(order_ending_in(loops.size(), {copy.axes[0], copy.axes[1]}),
                      [&](int64_t position) { return loops[position]; });
    const std::vector<LoopRef> k = schedule_.split(rows.back(), {kRest, vector()});
    rows.pop_back();
    rows.insert(longest > 1 ? rows.end() : rows.begin(), k[0]);
    put_in_order(schedule_, {rows, {k[1]}});
    const LoopRef all = schedule_.fuse(rows);
    const int64_t threads = s_.tile.threads();
    const int64_t rounds = ceil_div(extent_of(schedule_, all), threads);
    const std::vector<LoopRef> parts = schedule_.split(
        all, {kRest, ceil_div(rounds, ceil_div(rounds, kBoxVectorsInFlight)), threads});
    schedule_.reorder({parts[2], parts[0], parts[1]});
    schedule_.bind(parts[2], Unit::kThread);
    schedule_.unroll(parts[1]);
    const std::optional<IntrinsicName> async =
        is_asynchronous ? cp_async_for(s_, axis, vector()) : std::nullopt;
    if (async && async->sizes[0] == vector()) {
      assume_aligned_loads(schedule_, copy.block, kWidestAccessBytes);
      schedule_.annotate(schedule_.blockize(k[1]), *async);
    } else {
      vectorize_aligned(schedule_, copy.block, k[1]);
    }
  }

  void pipeline_boxes() {
    const size_t rank = site_of(schedule_, box_)->iterators.size();
    s_.fetches[image_] = {box_, {channel_axis_ + 1 == rank ? rank - 2 : rank - 1, channel_axis_}};
    for (const OperandCopy& copy : s_.fetches) attach_box(copy);
    const int64_t stages = choose_stages(s_);
    for (const size_t axis : {kM, kN}) spread_box(axis, stages > 1);
    schedule_.pipeline(s_.mainloop, {box_, s_.fetches[filter_].block}, stages);
  }

  Schedule& schedule_;
  size_t channel_axis_;
  /// Until the fragments are attached, its fetch of the image is the fragment itself.
  State s_;
  /// Which of M and N each operand has.
  size_t image_;
  size_t filter_ = 1 - image_;
  /// The copy of the image.
  BlockRef box_{};
};

}  // namespace

Tiling halo_tiling(std::vector<MmaTraits> variants, const TileStructure& structure) {
  const auto groups = std::make_shared<const std::vector<MmaTraits>>(std::move(variants));
  const auto why_not = [groups](const Program& program,
                                const Block& product) -> std::optional<std::string> {
    if (auto reason = why_no_contraction(product)) return reason;
    const std::optional<SlidingWindow> window = sliding_window(program, product);
    if (!window) return "it slides no window over an image";
    if (group_sum_of(program, product)) return "its sums are those of a group";
    if (group_for_window(*groups, program, product, *window) == nullptr)
      return lacks_types_of(product);
    return std::nullopt;
  };
  const auto apply = [groups, structure](Schedule& schedule, BlockRef block) {
    const BlockSite product = site_of(schedule, block);
    const SlidingWindow window = *sliding_window(program_of(schedule), *product);
    const MmaTraits* group = group_for_window(*groups, program_of(schedule), *product, window);
    HaloTiler(schedule, block, window, *group, structure).run();
  };
  return {"mma", "mma_halo", why_not, apply};
}

}  // namespace tilewright::warp
