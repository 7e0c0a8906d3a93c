// A and B on their way from global memory through shared memory to registers.

#include <algorithm>
#include <numeric>

#include "analysis/cases.h"
#include "analysis/contraction.h"
#include "analysis/loop_modes.h"
#include "analysis/strides.h"
#include "analysis/tile_match.h"
#include "intrinsics/intrinsics.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warp {
namespace {

/// One more unit of 16 bytes in each row spreads a column over all banks.
constexpr int64_t kBankUnitBytes = 16;
constexpr int64_t kWidestSwizzleBytes = 128;
constexpr int64_t kLeastCpAsyncBytes = 4;

CopyTile stage_tile(const State& s, size_t axis, bool is_k_major) {
  return copy_tile(s.fetches[axis].axes, {s.tile.extent(axis), s.tile.k}, is_k_major ? 1 : 0);
}

int64_t longest_fetch(const State& s, size_t axis) {
  return longest_access(s.schedule, s.fetches[axis].block,
                        stage_tile(s, axis, s.fetches[axis].is_k_major));
}

/// Whether fragments can be double-buffered, to load the next step's while this one computes. The
/// steps must be all that a warp does in a stage, and alternate between the two copies. A thread's
/// own instructions are so many that the compiler hides the loads among them by itself.
bool can_load_ahead(const State& s) {
  return !s.group.is_per_thread() && s.steps_fill_stage && (!s.group_sum || s.group_loop) &&
         s.tile.k / s.group.instruction_k % 2 == 0 &&
         registers_of(s.group, s.tile, 2) <= Target::kRegistersPerThread;
}

/// For a fetch of a decoded operand, whose rows are aligned and have no order but their own.
void spread_plain_fetch(const State& s, BlockRef fetch, bool is_asynchronous) {
  Schedule& schedule = s.schedule;
  const std::vector<LoopRef> loops = own_loops(schedule, fetch);
  const CopyTile tile{loops.size() - 2, loops.size() - 1, extent_of(schedule, loops.end()[-2]),
                      extent_of(schedule, loops.back())};
  const DType type = site_of(schedule, fetch)->value.type();
  const int64_t length = longest_access(schedule, fetch, tile);
  const LoopRef vector = spread_over_threads(schedule, loops, tile, {s.tile.threads(), length});
  const IntrinsicName copy{"cp_async", {type}, {length}};
  if (is_asynchronous && length * byte_size(type) >= kLeastCpAsyncBytes &&
      find_intrinsic(copy)->runs_on(s.target())) {
    assume_aligned_loads(schedule, fetch, length * byte_size(type));
    schedule.annotate(schedule.blockize(vector), copy);
  } else {
    vectorize_aligned(schedule, fetch, vector);
  }
}

}  // namespace

std::optional<IntrinsicName> cp_async_for(const State& s, size_t axis, int64_t length) {
  const OperandCopy& fetch = s.fetches[axis];
  // Where the shared tile lies the other way, or in narrow panels, a vector is not contiguous.
  if (fetch.is_k_major != s.group.is_k_major(axis)) {
    length = 1;
  } else if (s.group.is_per_thread() && fetch.is_k_major) {
    length = std::min(length, s.group.instruction_k);
  }
  // One length must serve all cases of the fetch.
  const BlockSite block = site_of(s.schedule, fetch.block);
  for (const auto& [guard, value] : cases_of(block->value)) {
    Block own = *block;
    own.value = value;
    own.guard.require_all(guard);
    length = std::min(
        length, longest_vector(program_of(s.schedule), own, fetch.axes[fetch.is_k_major ? 1 : 0]));
  }
  // It copies bytes or writes zeros, and computes nothing.
  if (length * byte_size(s.types[axis]) < kLeastCpAsyncBytes ||
      as_zero_padded_loads(block->value).empty()) {
    return std::nullopt;
  }
  IntrinsicName name{"cp_async", {s.types[axis]}, {length}};
  if (!find_intrinsic(name)->runs_on(s.target())) return std::nullopt;
  return name;
}

/// Plain loads wait in registers, so they gain nothing from more than two stages. cp.async gains
/// nothing from one.
int64_t choose_stages(const State& s) {
  const SharedBytes used = shared_bytes_of(s, s.mainloop);
  const bool is_asynchronous = (!s.decoded && cp_async_for(s, kM, longest_fetch(s, kM))) ||
                               cp_async_for(s, kN, longest_fetch(s, kN));
  const int64_t most =
      std::min({int64_t{is_asynchronous ? 4 : 2}, extent_of(s.schedule, s.mainloop),
                (s.target().shared_bytes_per_cta - used.other) / used.per_stage});
  const int64_t least = is_asynchronous && most > 1 ? 2 : 1;
  return sample_fitting(s.schedule, "depth", {3, 4, 2, 1},
                        [&](int64_t n) { return least <= n && n <= most; });
}

bool is_stored_k_major(const Program& program, const Block& product, size_t factor) {
  // The longest iterator that steps through memory one element at a time decides.
  const Iterator* longest = nullptr;
  for_each_load(factors_of(product)->at(factor), [&](const Access& load, const Guard&) {
    const std::optional<size_t> axis = contiguous_axis(program.buffer(load.buffer));
    if (!axis) return;
    for (const Term& term : load.indices[*axis].terms()) {
      const auto iterator = std::ranges::find(product.iterators, term.var(), &Iterator::var);
      if (term.scale != 1 || term.lower != 1 || iterator == product.iterators.end()) continue;
      if (longest == nullptr || iterator->extent.range().max > longest->extent.range().max) {
        longest = &*iterator;
      }
    }
  });
  return longest == nullptr || longest->reduces;
}

void add_fragment(State& s, size_t axis) {
  s.fragments[axis] = copy_operand(s, s.products, axis, Scope::kRegister).block;
}

void keep_fragment(State& s, size_t axis, LoopRef loop) {
  Schedule& schedule = s.schedule;
  const auto [mn, k] = s.fetches[axis].axes;
  schedule.compute_at(s.fragments[axis], loop);
  const std::vector<LoopRef> loops = move_inward(schedule, s.fragments[axis], {mn, k});
  const std::vector<LoopRef> rows =
      schedule.split(loops[mn], {s.tile.warps[axis], kRest, s.group.instruction[axis]});
  schedule.reorder({schedule.split(loops[k], {kRest, s.group.instruction_k})[0], rows[2]});
  schedule.bind(rows[0], Unit::kWarp);
  schedule.annotate(schedule.blockize(rows[2]), *s.group.load(axis));
}

void attach_fragment(State& s, size_t axis) {
  Schedule& schedule = s.schedule;
  const auto [mn, k] = s.fetches[axis].axes;
  schedule.compute_at(s.fragments[axis], s.fragment_loops[axis]);
  const std::vector<LoopRef> loops = move_inward(schedule, s.fragments[axis], {mn, k});
  if (s.group.is_per_thread()) {
    schedule.vectorize(schedule.fuse({loops[mn], loops[k]}));
  } else if (const std::optional<IntrinsicName>& load = s.group.load(axis)) {
    const std::vector<LoopRef> parts =
        schedule.split(loops[mn], {kRest, s.group.instruction[axis]});
    schedule.annotate(schedule.blockize(parts[1]), *load);
  }
}

void attach_fetch(const State& s, size_t axis, LoopRef loop, bool swizzles) {
  Schedule& schedule = s.schedule;
  const BlockRef fetch = s.fetches[axis].block;
  schedule.compute_at(fetch, loop);
  const CopyTile rows = stage_tile(s, axis, s.group.is_k_major(axis));
  const int64_t element = byte_size(s.types[axis]);
  const int64_t swizzle = std::gcd(rows.row_length * element, kWidestSwizzleBytes);
  if (s.group.is_per_thread() && s.group.is_k_major(axis)) {
    // In panels of one instruction's K, all that a thread loads for one step is contiguous.
    lay_out_rows(schedule, fetch, rows.across, rows.along, s.group.instruction_k);
  } else if (swizzles && swizzle > kBankUnitBytes) {
    const int64_t panel = swizzle / element;
    lay_out_rows(schedule, fetch, rows.across, rows.along, panel < rows.row_length ? panel : 0);
    schedule.swizzle(fetch, kResult, swizzle);
  } else {
    lay_out_rows(schedule, fetch, rows.across, rows.along);
    schedule.storage_align(fetch, kResult, kBankUnitBytes / element);
  }
}

void spread_fetch(const State& s, size_t axis, bool is_asynchronous) {
  Schedule& schedule = s.schedule;
  const OperandCopy& fetch = s.fetches[axis];
  const int64_t longest = longest_fetch(s, axis);
  std::vector<int64_t> options;
  for (const int64_t wanted : s.structure.settings().vector_lengths) {
    const int64_t length = std::min(wanted, longest);
    if (std::ranges::count(options, length) == 0) options.push_back(length);
  }
  int64_t length = schedule.sample_categorical(axis == kM ? "fetch_a" : "fetch_b", options);
  const std::optional<IntrinsicName> copy =
      is_asynchronous ? cp_async_for(s, axis, length) : std::nullopt;
  if (copy) length = copy->sizes[0];
  const CopyTile tile = stage_tile(s, axis, fetch.is_k_major);
  ThreadCopy how{s.tile.threads(), length};
  // cp.async holds no registers, and unrolled rounds share their addresses.
  const int64_t rounds = ceil_div(tile.rows * tile.row_length / length, how.threads);
  if (copy && rounds < 2 * how.in_flight) how.in_flight = rounds;
  const LoopRef vector = spread_over_threads(
      schedule, move_inward(schedule, fetch.block, {tile.across, tile.along}), tile, how);
  if (copy) {
    assume_aligned_loads(schedule, fetch.block, length * byte_size(s.types[axis]));
    schedule.annotate(schedule.blockize(vector), *copy);
  } else {
    vectorize_aligned(schedule, fetch.block, vector);
  }
}

void attach_decoded(State& s) {
  const std::vector<LoopRef> loops = s.schedule.get_loops(s.products[0]);
  const LoopRef per_warp = *std::ranges::find_if(
      loops, [&](LoopRef loop) { return unit_of(*loop_site(s.schedule, loop)) == Unit::kWarp; });
  attach_decoding(s.schedule, *s.decoded, s.fragment_loops[kM], per_warp);
  for (const BlockRef fetch : s.decoded->fetches) s.schedule.compute_at(fetch, s.mainloop);
}

void pipeline_fetches(State& s) {
  Schedule& schedule = s.schedule;
  // ldmatrix takes an address for each row, and so can follow a swizzle. WMMA's loads cannot.
  const bool swizzles = s.group.has_open_fragments() &&
                        schedule.sample_branch("shared_rows", {"padded", "swizzled"}) == 1;
  const std::vector<size_t> axes = s.decoded ? std::vector{kN} : std::vector{kM, kN};
  for (const size_t axis : axes) attach_fetch(s, axis, s.mainloop, swizzles);
  const int64_t stages = choose_stages(s);
  std::vector<BlockRef> fills = s.decoded ? s.decoded->fetches : std::vector<BlockRef>();
  for (const BlockRef fetch : fills) spread_plain_fetch(s, fetch, stages > 1);
  for (const size_t axis : axes) {
    spread_fetch(s, axis, stages > 1);
    fills.push_back(s.fetches[axis].block);
  }
  schedule.pipeline(s.mainloop, fills, stages);
  if (stages > 1 && !s.decoded && can_load_ahead(s) &&
      schedule.sample_branch("fragments", {"in_step", "ahead"}) == 1) {
    for (const BlockRef fragment : s.fragments) schedule.multi_buffer(fragment, kResult, 2);
  }
}

}  // namespace tilewright::warp
