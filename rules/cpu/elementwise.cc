// A few vectors of results at a time, and one loop for all blocks that have those results:
//
//   for boxes                  the outer loops in parallel
//     a producer that is not inlined, in scratch
//     reductions and other values that are read again, in registers
//     the stores
//
// It takes any block: elementwise ones, windows such as pooling and depthwise convolution, and
// reductions across memory.

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/register_tile.h"
#include "rules/common/vector_access.h"
#include "rules/cpu/rules.h"

namespace tilewright {
namespace {

/// A window's last axis is unrolled up to this length.
constexpr int64_t kLongestUnrolledWindow = 7;
/// A producer joins its reader's loop only if that repeats its work at most so often.
constexpr double kMostRepeatsInLoop = 4;

double iterations_of(const BlockSite& block) {
  double iterations = 1;
  for (const LoopPtr& loop : block.loops) {
    iterations *= static_cast<double>(loop->extent.range().max);
  }
  return iterations;
}

/// An operand is worth a transposed copy if each element is read at least so often.
constexpr double kFewestReadsToRepack = 8;

/// The one axis of a global load that follows the lanes, if that is not contiguous.
std::optional<size_t> gathered_axis(const Program& program, const Access& load,
                                    const Iterator& lane) {
  if (program.buffer(load.buffer).scope != Scope::kGlobal ||
      runs_along_memory(program, load, lane) || axes_following(load, lane.var) != 1) {
    return std::nullopt;
  }
  const auto axis = std::ranges::find(load.indices, Index(lane.var));
  if (axis == load.indices.end()) return std::nullopt;
  return axis - load.indices.begin();
}

/// Offers to transpose each small operand that would be gathered lane by lane again and again, as a
/// depthwise filter would. The copy is a new block, which this rule takes in its turn.
void offer_repacked_operands(Schedule& schedule, const FusedBlock& block) {
  if (block.rows.empty()) return;
  const BlockRef reader = handle_of(schedule, block.site->id);
  const std::vector<Access> loads = loads_of(*block.site);
  for (int64_t operand = 0; operand < std::ssize(loads); ++operand) {
    const Program& program = program_of(schedule);
    const Buffer buffer = program.buffer(loads[operand].buffer);
    const auto axis = gathered_axis(program, loads[operand], block.row(block.rows.size() - 1));
    double elements = 1;
    for (const Index& extent : buffer.shape) elements *= static_cast<double>(extent.range().max);
    if (!axis || buffer.role != BufferRole::kInput ||
        std::ranges::count(loads, loads[operand].buffer, &Access::buffer) != 1 ||
        kFewestReadsToRepack * elements > iterations_of(block.site) ||
        schedule.sample_branch("repack_" + buffer.name, {"yes", "no"}) == 1) {
      continue;
    }
    permute_iterators(schedule, schedule.cache_read(reader, operand, Scope::kGlobal),
                      order_ending_in(buffer.shape.size(), {*axis}));
  }
}

class BoxVectorizer : RegisterTile {
 public:
  using RegisterTile::RegisterTile;

  void run() {
    double points = 0;
    for (const FusedBlock& own : fusion) points += iterations_of(own.site);
    if (is_flat()) {
      run_flat(points);
      return;
    }
    if (!sides.empty()) choose_sides();
    const KernelBlocks kernel = keep_in_registers(schedule, fusion);
    std::vector<std::vector<LoopRef>> nests;
    std::vector<std::vector<LoopRef>> within;
    for (const KernelBlock& store : kernel.stores) {
      std::tie(nests.emplace_back(), within.emplace_back()) = split_into_boxes(store);
    }
    per_box_ = offer_in_parallel(schedule, merge_nests(schedule, nests), points);
    for (size_t i = 0; i < within.size(); ++i) arrange(kernel.stores[i], within[i]);
    for (const KernelBlock& own : std::views::reverse(kernel.inner)) {
      schedule.compute_at(own.block, per_box_);
      arrange(own, own_loops(schedule, own.block));
    }
    offer_producers();
  }

 private:
  /// Whether it is a lone block with odd rows whose operands all lie as its result does, so that
  /// its elements are better taken as one list.
  bool is_flat() const {
    const Block& block = *anchor.site;
    const Buffer& result = program().buffer(block.target.buffer);
    const auto lies_alike = [&](const Access& access) {
      const Buffer& buffer = program().buffer(access.buffer);
      return access.indices == block.target.indices && buffer.shape == result.shape &&
             buffer.strides.empty();
    };
    return fusion.size() == 1 && !block.combine && sides.size() > 1 &&
           length_of(sides.size() - 1) % target().lanes() != 0 &&
           dynamic_iterators(block, /*reduces=*/false) == 0 && lies_alike(block.target) &&
           std::ranges::all_of(loads_of(block), lies_alike);
  }

  void run_flat(double points) {
    const std::vector<LoopRef> loops = fuse_and_split(
        schedule, schedule.get_loops(handle_of(schedule, anchor.site->id)), {4 * target().lanes()});
    offer_in_parallel(schedule, {loops[0]}, points);
    schedule.vectorize(loops[1]);
  }

  void choose_sides() {
    const bool reduces = has_reduction(fusion);
    // Half the registers are left for operands.
    const int64_t room = std::max<int64_t>(target().vector_registers / 2 / std::ssize(fusion), 1) *
                         (reduces ? 2 : 1);
    const int64_t length = std::max<int64_t>(length_of(sides.size() - 1), 1);
    std::vector<int64_t> options{4, 2, 1};
    if (reduces) options.insert(options.begin(), 8);
    std::erase_if(options, [&](int64_t n) {
      return n > 1 && (n > room || n / 2 * target().lanes() >= length);
    });
    const int64_t vectors = sample_if_several(schedule, "vectors", options);
    sides.back() = std::min(vectors * target().lanes(), length);

    for (const size_t row : gainful_rows(1)) {
      choose_side(row, {2, 4, 7, 8, 16, 1}, target().vector_registers / 2 / vectors);
    }
  }

  /// `loops` are those of a block within its box, one for each iterator.
  void arrange(const KernelBlock& own, const std::vector<LoopRef>& loops) {
    const BlockSite site = site_of(schedule, own.block);
    std::vector<LoopRef> terms;
    std::vector<LoopRef> results;
    std::vector<LoopRef> lanes;
    for (size_t i = 0; i < loops.size(); ++i) {
      const bool is_vector = !own.rows.empty() && i == own.rows.back();
      (is_vector ? lanes : site->iterators[i].reduces ? terms : results).push_back(loops[i]);
    }
    std::ranges::stable_partition(terms,
                                  [&](LoopRef loop) { return extent_of(schedule, loop) == 1; });
    put_in_order(schedule, {terms, results, lanes});
    if (!terms.empty() && extent_of(schedule, terms.back()) <= kLongestUnrolledWindow) {
      results.push_back(terms.back());
    }
    unroll_all(schedule, results);
    if (!lanes.empty() && is_fixed(schedule, lanes[0])) schedule.vectorize(lanes[0]);
  }

  /// Decides where each operand that is not inlined is computed: here, or in a nest of its own.
  void offer_producers() {
    std::set<BufferId> operands;
    for (const BlockSite& block : blocks_under(program(), state_of(schedule).node(per_box_))) {
      for (const Access& load : loads_of(*block)) operands.insert(load.buffer);
    }
    for (const BufferId buffer : operands) {
      const std::vector<BlockSite> writers = writers_of(program(), buffer);
      if (writers.size() != 1 || !can_join(writers[0])) continue;
      const std::string decision = "compute_" + program().buffer(buffer).name;
      if (schedule.sample_branch(decision, {"own_nest", "in_box"}) == 0) continue;
      const BlockRef block = handle_of(schedule, writers[0]->id);
      schedule.set_scope(block, kResult, Scope::kShared);
      schedule.compute_at(block, per_box_);
      const LoopsByKind loops = loops_by_kind(schedule, block);
      if (loops.spatial.empty()) continue;
      put_in_order(schedule, {{loops.spatial.begin(), loops.spatial.end() - 1},
                              loops.reducing,
                              {loops.spatial.back()}});
      vectorize_in_steps(schedule, block, loops.spatial.back());
    }
  }

  bool can_join(const BlockSite& producer) const {
    const BufferId result = producer->target.buffer;
    const auto is_inside = [&](const BlockSite& reader) {
      return reader.is_under(state_of(schedule).node(per_box_));
    };
    if (program().buffer(result).role != BufferRole::kTemporary || is_table(program(), result) ||
        !is_unscheduled(program(), producer) || !has_plain_target(*producer) ||
        !std::ranges::all_of(readers_of(program(), result), is_inside)) {
      return false;
    }
    Schedule trial = schedule;
    const BlockRef block = handle_of(trial, producer->id);
    trial.compute_at(block, per_box_);
    return iterations_of(site_of(trial, block)) <= kMostRepeatsInLoop * iterations_of(producer);
  }

  LoopRef per_box_{};
};

}  // namespace

void vectorize_results(Schedule& schedule, BlockRef block) {
  const RegisterTile before(schedule, block);
  for (const FusedBlock& own : before.fusion) offer_repacked_operands(schedule, own);
  BoxVectorizer(schedule, block).run();
}

}  // namespace tilewright
